from functools import partial

import numpy as np

from benchmarks.scale import Growth
from causalhd.datasets import simulate

LINEAR, SELECTION = partial(simulate, "A"), {"method": "double_selection"}


def with_firms(n, p):
    return simulate("A", n, p).assign(firm=np.arange(n) // 40)


ROWS = [
    Growth("`double_selection`, rows", LINEAR, (100_000, 200), (1_000_000, 200), SELECTION),
    Growth("`double_selection`, columns", LINEAR, (1000, 5000), (1000, 50_000), SELECTION),
    Growth(
        "`double_selection`, 5,000 fixed effects",
        with_firms,
        (20_000, 50),
        (200_000, 50),
        SELECTION | {"absorb": "firm"},
    ),
    Growth("`lasso_aipw`", LINEAR, (50_000, 200), (500_000, 200), {"method": "lasso_aipw"}),
    Growth("`auto`, linear data", LINEAR, (100_000, 50), (1_000_000, 50), {}),
    Growth("`auto`, nonlinear data", partial(simulate, "corners"), (100_000, 50), (1_000_000, 50), {}),
]
