"""Fits of a Dask frame: terms are chosen on a sample, then refitted and scored on every row.

`survey` counts the rows, `sample` draws some, and `choice` fits those in memory. `regressors` evaluates what that fit
chose on other rows, `models` refits it, `scores` sums the score, and `variance` forms its sandwich.
"""

import sys
from typing import Any

PARTITIONED = ("auto", "ols", "double_selection", "lasso_aipw")  # the methods that take a large frame


def is_partitioned(data: Any) -> bool:
    """Whoever made a Dask frame has imported Dask, so we need not."""
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)
