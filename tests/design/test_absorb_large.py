"""Fixed effects that are too many to factorise, against the factorisation."""

import pickle

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.design import absorb, absorb_system
from tests.contract.cases import assert_same


def workers(reach, count=600, firms=150, years=4):
    """They move seldom, and at most `reach` firms along a ring."""
    rng = np.random.default_rng(reach)
    moves = rng.integers(-reach, reach + 1, (count, years)) * (rng.random((count, years)) < 0.3)
    firm = ((rng.integers(firms, size=(count, 1)) + moves.cumsum(axis=1)) % firms).ravel()
    worker, year = np.divmod(np.arange(count * years), years)
    level = rng.standard_normal(firms)[firm] + rng.standard_normal(count)[worker]
    x, v, e = rng.standard_normal((3, len(firm)))
    data = pd.DataFrame({"worker": worker, "firm": firm, "year": year, "x": x, "d": level + v, "area": firm // 10})
    return data.assign(y=data.d + x + level + e, w=rng.uniform(0.3, 3, len(x)), size=np.sqrt(firm))


@pytest.mark.parametrize("reach", [1, 75])
@pytest.mark.parametrize(
    "options",
    [
        {"absorb": "worker + firm"},
        {"absorb": "worker + firm + year", "weights": "w"},
        {"absorb": "worker + firm + area + year", "cluster": "worker"},
        {"absorb": "worker + firm[x]"},
    ],
)
def test_iteration_gives_the_exact_estimate_and_nearly_its_error(monkeypatch, reach, options):
    exact = chd.fit("y ~ d | x + size", workers(reach), "ols", **options)
    monkeypatch.setattr(absorb, "_EXACT_ROWS", 0)
    result = chd.fit("y ~ d | x + size", workers(reach), "ols", **options)
    assert isinstance(result.design.absorbed.effects._system, absorb_system.Iterative)
    assert "size" not in result.design.names  # the firms absorb it
    assert result.params.d == pytest.approx(exact.params.d, rel=1e-8)
    assert 0.99 < result.bse.d / exact.bse.d < 1.05  # the leverage is approximate, and errs on the safe side
    if "[" not in options["absorb"]:
        assert result.design.absorbed.rank == exact.design.absorbed.rank
    assert_same(pickle.loads(pickle.dumps(result)).coefficients(), result.coefficients())


def test_a_removal_that_has_not_converged_is_refused(monkeypatch):
    monkeypatch.setattr(absorb, "_EXACT_ROWS", 0)
    monkeypatch.setattr(absorb_system, "_STEPS_PER_LEVEL", 0)
    monkeypatch.setattr(absorb_system, "_EASY_STEPS", 3)
    with pytest.raises(chd.CausalError, match="converge"):
        chd.fit("y ~ d | x", workers(1), "ols", absorb="worker + firm")


@pytest.mark.parametrize("method", ["ols", "auto", "double_selection", "partialling_out", "debiased_lasso", "dml"])
def test_two_factors_of_thousands_of_levels_with_clusters_that_cut_across_both(method):
    data = workers(3000, count=9000, firms=6000).assign(batch=lambda t: np.arange(len(t)) % 101)
    result = chd.fit("y ~ d | x", data, method, absorb="worker + firm", cluster="batch")
    published = chd.fit("y ~ d | x", data, "ols", absorb="worker + firm", cluster="batch", published=True)
    assert result.params.d == pytest.approx(published.params.d, abs=0.2 * published.bse.d)
    assert result.bse.d == pytest.approx(published.bse.d, rel=0.05)
