import timeit

import causalhd as chd
from benchmarks import tables, threads


def measure(job, arguments):
    data = chd.datasets.simulate(job.design, *job.size)
    one, two = (
        min(timeit.repeat(lambda n=n: chd.fit("y ~ d | .", data, n_jobs=n, **job.arguments), number=1, repeat=2))
        for n in (1, 2)
    )
    return [f"{one:.3g}", f"{two:.3g}", f"{one / two:.2f}x"]


tables.main(threads, ["Task", "Size", "One thread (s)", "Two threads (s)", "Gain"], measure)
