from unittest.mock import patch

import dask
import numpy as np

import causalhd as chd
from benchmarks.partitions import EFFECT, FORMULA, Job
from causalhd.partitions import sample

HEADER = ["Design", "Method", "Size", "Sample", "Replications", "Coverage", "Bias / sd", "Error / sd"]
SAMPLE, REPLICATIONS = 2000, 200


class Coverage(Job):
    def measure(self):
        with dask.config.set(scheduler="synchronous"), patch.object(sample, "MOST_ROWS", SAMPLE):
            frames = (self.frame(self.size[0] // 2, seed) for seed in range(REPLICATIONS))
            fits = (chd.fit(FORMULA, frame, self.method, n_jobs=1, **self.options) for frame in frames)
            estimate, error, low, high = np.array([[f.params["d"], f.bse["d"], *f.conf_int().loc["d"]] for f in fits]).T
        covered, spread = np.mean((low < EFFECT) & (high > EFFECT)), estimate.std(ddof=1)
        shares = [f"{(estimate.mean() - EFFECT) / spread:+.2f}", f"{error.mean() / spread:.2f}"]
        return [f"{SAMPLE:,}", f"{REPLICATIONS}", f"{covered:.1%}", *shares]


ROWS = [
    Coverage("linear", "lasso_aipw", (20_000, 10)),
    Coverage("rare arm", "lasso_aipw", (20_000, 30)),
    Coverage("clustered", "lasso_aipw", (20_000, 10), {"cluster": "firm"}),
    Coverage("nonlinear", "auto", (20_000, 6)),
]
