import numpy as np
import pytest

from causalhd.inference.jackknife import left_out
from causalhd.solvers.projection import Projection


@pytest.mark.parametrize("size", [1, 2, 12])
def test_deleted_residuals_are_those_of_refitting_without_the_cluster(size):
    rng = np.random.default_rng(0)
    x, y, weights = rng.standard_normal((90, 3)), rng.standard_normal(90), rng.uniform(0.5, 2, 90)
    clusters = rng.permutation(90) // size
    projection = Projection(x, weights)
    deleted = left_out(projection, projection.residual(y), clusters if size > 1 else None)
    full, root = np.column_stack([np.ones(90), x]), np.sqrt(weights)
    for cluster in np.unique(clusters):
        out = clusters == cluster
        coef = np.linalg.lstsq((full * root[:, None])[~out], (y * root)[~out])[0]
        assert deleted[out] == pytest.approx((y - full @ coef)[out])


def test_aliased_and_ill_conditioned_columns():
    rng = np.random.default_rng(1)
    year, y = rng.uniform(1900, 2020, 200), rng.standard_normal(200)
    raw = np.column_stack([year, year**2, year**3, 2 * year + 1, np.full(200, 7.0)])
    projection = Projection(raw, np.ones(200))
    assert projection.rank == 4
    assert projection.fitted(y) == pytest.approx(np.polynomial.Polynomial.fit(year, y, 3)(year), abs=1e-8)
