import time
import tracemalloc

import causalhd as chd
from benchmarks import scale, tables


def run(row, size):
    """CPU seconds, and the peak of new memory over the design's bytes."""
    data = row.data(*size)
    tracemalloc.start()
    start = time.process_time()
    result = chd.fit("y ~ d | .", data, n_jobs=1, **row.arguments)
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / result.design.x.nbytes


def measure(row, arguments):
    run(row, row.small)
    (before, _), (after, memory) = run(row, row.small), run(row, row.large)
    return [f"{after:.3g}", f"{after / before:.1f}x", f"{memory:.1f}x"]


tables.main(scale, ["Task", "Size", "Time (s)", "Time over a tenth the size", "Peak memory over the design"], measure)
