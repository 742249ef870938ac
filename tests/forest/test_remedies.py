"""A refusal of a forest's settings ends with a call that works."""

import numpy as np
import pytest

import causalhd as chd
from tests.refusals import follow


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.5},
        {"sample_fraction": 0.8},
        {"sample_fraction": 0.001},
        {"honesty": False, "prune": False},
        {"num_trees": 2},
    ],
    ids=str,
)
def test_settings_are_mended(options):
    data = chd.datasets.simulate("A", 300, 4)
    assert np.isfinite(follow("y ~ d | x1 + x2", data, "causal_forest", **{"num_trees": 200, **options}).bse.d)
