import os
import resource
import time

from distributed import Client, LocalCluster

import causalhd as chd
from benchmarks.partitions import FORMULA, Job

HEADER = ["Design", "Method", "Size", "Estimate", "Std. error", "Wall s", "Workers' CPU s", "Peak GB: worker, client"]


def _used():
    """Processor seconds and peak gigabytes of this process."""
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


class Scale(Job):
    def measure(self):
        local = {
            "host": "127.0.0.1",
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        }
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", **local) as two,
            Client(two) as client,
        ):
            before, start = client.run(os.getpid), time.perf_counter()
            result = chd.fit(FORMULA, self.frame(), self.method)
            wall, (seconds, peaks) = time.perf_counter() - start, zip(*client.run(_used).values())
            assert client.run(os.getpid) == before, "A worker was restarted."
        numbers = [f"{result.params['d']:.5f}", f"{result.bse['d']:.5f}", f"{wall:.0f}", f"{sum(seconds):.0f}"]
        return [*numbers, f"{max(peaks):.2f}, {_used()[1]:.2f}"]


ROWS = [Scale("linear", "lasso_aipw", (20_000_000, 60))]
