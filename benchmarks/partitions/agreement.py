import time

import dask

import causalhd as chd
from benchmarks.partitions import FORMULA, Job

HEADER = ["Design", "Method", "Size", "Estimate", "Gap (std. errors)", "Ratio of errors", "CPU s", "In memory"]


class Agreement(Job):
    def measure(self):
        frame, results, seconds = self.frame(), [], []
        with dask.config.set(scheduler="synchronous"):
            for data in (frame, frame.compute()):
                start = time.process_time()
                results.append(chd.fit(FORMULA, data, self.method, n_jobs=1))
                seconds.append(f"{time.process_time() - start:.0f}")
        (ours, error), (whole, its_error) = ((own.params["d"], own.bse["d"]) for own in results)
        return [f"{ours:.4f}", f"{abs(ours - whole) / its_error:.3f}", f"{error / its_error:.3f}", *seconds]


ROWS = [
    Agreement(design, method, (2_000_000, controls))
    for design, controls in (("linear", 60), ("nonlinear", 20))
    for method in ("ols", "double_selection", "lasso_aipw", "auto")
]
