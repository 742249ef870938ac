from threadpoolctl import threadpool_limits

from benchmarks import tables, wide
from benchmarks.speed import peak_bytes, seconds


def measure(job, arguments):
    data = job.data()
    with threadpool_limits(1):
        job.ours(data)
        peak, ours = peak_bytes(lambda: job.ours(data)) / 2**30, seconds(lambda: job.ours(data))
        times = {name: timed(data) for name, timed in job.beside.items()}
    beside = "; ".join(f"{name} {'not installed' if time is None else f'{time:.3g}'}" for name, time in times.items())
    fastest = min((time for time in times.values() if time is not None), default=float("nan"))
    return [f"{ours:.3g}", f"{peak:.2f}", beside, job.target + ("" if job.met(ours, fastest, peak) else " (missed)")]


tables.main(wide, ["Task", "Size", "Ours (s)", "Peak (GB)", "Beside it (s)", "Target"], measure)
