from benchmarks import partitions, tables

if __name__ == "__main__":  # a worker imports this file too
    tables.main(partitions, None, lambda job, arguments: job.measure(), keys=3)
