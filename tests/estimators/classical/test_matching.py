import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from tests import reference


@pytest.mark.parametrize("name", ["matching_ate", "matching_att_corrected"])
def test_r_s_matching_package(name):
    case = reference.case("lasso", name)
    result, expected = (
        chd.fit(reference.formula(case), reference.data("narrow"), "matching", **case["settings"]),
        case["expected"],
    )
    assert (result.params.d, result.bse.d) == pytest.approx((expected["estimate"], expected["std_error"]))


def by_definition(space, y, d, queried, count):
    """The estimate, and its population and sample errors, from the whole matrix of distances."""
    squares = ((space[:, None] - space) ** 2).sum(axis=2)

    def nearest(allowed, count):
        distance = np.where(allowed, squares, np.inf)
        return distance <= np.sort(distance)[:, [count - 1]] * (1 + 1e-9) + 1e-12

    matched = nearest(d[:, None] != d, count)
    shares = (matched / matched.sum(axis=1, keepdims=True))[queried]
    effects = (2 * d - 1)[queried] * (y[queried] - shares @ y)
    noise = np.array([y[near].var(ddof=1) for near in nearest(d[:, None] == d, 5)])
    uses, squared = shares.sum(axis=0), (shares**2).sum(axis=0)
    population = queried.sum() * effects.var() + noise @ (uses**2 - squared + 2 * uses * queried)
    return effects.mean(), *np.sqrt([population, noise @ (queried + uses) ** 2]) / queried.sum()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 999),
    p=st.sampled_from([1, 2, 5, 12]),
    tied=st.booleans(),
    count=st.integers(1, 5),
    estimand=st.sampled_from(["ate", "att", "atc"]),
    metric=st.sampled_from(["inverse variance", "mahalanobis"]),
)
def test_the_definition_with_and_without_ties(seed, p, tied, count, estimand, metric):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.permutation(120) % 3 for _ in range(p)]) if tied else rng.standard_normal((120, p))
    d, y = (np.arange(120) < 50) * 1, x[:, 0] + rng.standard_normal(120)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y, d=d)
    options = {"estimand": estimand, "neighbors": count, "metric": metric, "bias_correction": False}
    population, sample = (
        chd.fit("y ~ d | .", data, "matching", variance=v, **options) for v in ("population", "sample")
    )
    space = x / x.std(axis=0) if metric == "inverse variance" else np.linalg.qr(x - x.mean(axis=0))[0]
    expected = by_definition(space, y, d, d != {"ate": 2, "att": 0, "atc": 1}[estimand], count)
    assert (population.params.d, population.bse.d, sample.bse.d) == pytest.approx(expected)


def test_matching_on_the_propensity():
    import statsmodels.formula.api as smf

    data = reference.data("narrow")
    result = chd.fit("y ~ d | x1 + x2 + x3", data, "matching", metric="propensity", bias_correction=False)
    index, d = smf.logit("d ~ x1 + x2 + x3", data).fit(disp=0).fittedvalues.to_numpy(), data.d.to_numpy()
    assert result.params.d == pytest.approx(by_definition(index[:, None], data.y.to_numpy(), d, d < 2, 4)[0])
    assert any("propensity is estimated" in note for note in result.notes)


def test_the_correction_removes_any_linear_term():
    data = reference.data("narrow")
    plain, tilted = (
        chd.fit("y ~ d | x1 + x2 + x3", own, "matching") for own in (data, data.assign(y=data.y + 50 * data.x2))
    )
    assert tilted.params.d == pytest.approx(plain.params.d)
    signed = plain.estimate.final_weights * (2 * plain.design.d - 1)
    assert signed @ plain.design.y / plain.nobs == pytest.approx(plain.params.d)


def test_a_crowd_of_ties_takes_little_memory():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"y": rng.standard_normal(40_000), "d": rng.integers(2, size=40_000), "x": np.arange(40_000) % 3}
    )
    chd.fit("y ~ d | x", data[:100], "matching")
    tracemalloc.start()
    result = chd.fit("y ~ d | x", data, "matching")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the tied pairs alone would take 1 GB
    gaps = data.groupby(["x", "d"]).y.mean().unstack().diff(axis=1)[1]
    assert result.params.d == pytest.approx(np.average(gaps, weights=data.x.value_counts().sort_index()))


def test_more_neighbours_than_an_arm_has():
    with pytest.raises(chd.CausalError, match="Lower neighbors="):
        chd.fit("y ~ d | x1", reference.data("narrow"), "matching", neighbors=5000)


def test_the_default_error_counts_the_correction_where_it_extrapolates():
    """With the controls and arms fixed and unit noise, the estimate's true error is the length of its weights."""
    rng = np.random.default_rng(0)
    x, d = rng.standard_normal((400, 3)), np.arange(400) % 2
    data = pd.DataFrame(x + 1.2 * d[:, None]).add_prefix("x").assign(d=d)
    errors = []
    for _ in range(15):
        data["y"] = rng.standard_normal(400)
        fits = [chd.fit("y ~ d | .", data, "matching", estimand="att", published=own) for own in (False, True)]
        errors.append([fit.bse.d for fit in fits])
    truth = np.linalg.norm(fits[0].estimate.final_weights) / 200
    default, published = np.sqrt(np.mean(np.square(errors), axis=0)) / truth
    assert published < 0.9 < 0.95 < default < 1.5


def test_the_jackknife_needs_the_correction():
    with pytest.raises(chd.CausalError, match="needs bias_correction"):
        chd.fit("y ~ d | x1", reference.data("narrow"), "matching", variance="jackknife", bias_correction=False)
