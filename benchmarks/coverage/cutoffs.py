"""`rd` with other kernels, degrees and bandwidths, and with sampling weights."""

import numpy as np

from benchmarks.coverage import Setting, named, sample


def weighted(seed):
    data = sample("discontinuity", p=1, seed=seed)
    data["w"] = np.random.default_rng([seed, 1]).lognormal(0, 0.7, len(data))
    data.attrs["options"] |= {"weights": "w"}
    return data


PLAIN = named("a cutoff, 1,200 rows", "discontinuity", p=1)
OPTIONS = ({}, {"kernel": "uniform"}, {"kernel": "epanechnikov"}, {"degree": 2}, {"each_side": True})
ROWS = [*(PLAIN.cell("rd", **options) for options in OPTIONS), Setting("sampling weights", weighted).cell("rd")]
