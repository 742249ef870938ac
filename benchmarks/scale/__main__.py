import causalhd as chd
from benchmarks import scale, tables
from benchmarks.speed import peak_bytes, seconds


def call_on(row, size):
    data = row.data(*size)
    about, data.attrs = data.attrs, {}
    return lambda: chd.fit(about["formula"], data, n_jobs=1, **about["options"], **row.arguments)


def measure(row, arguments):
    small = call_on(row, row.small)
    design = small().design.x.nbytes * (row.large[0] * row.large[1]) / (row.small[0] * row.small[1])
    before, large = seconds(small), call_on(row, row.large)
    memory, after = peak_bytes(large), seconds(large)
    growth, room = after / before, memory / design
    return [f"{after:.3g}", f"{growth:.1f}x" + " (missed)" * (growth > 13), f"{room:.1f}x" + " (missed)" * (room > 2)]


tables.main(scale, ["Task", "Size", "Time (s)", "Time over a tenth the size", "Peak memory over the design"], measure)
