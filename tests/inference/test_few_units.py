import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

import causalhd as chd


def trial(treated, clusters, seed=0):
    rng, c = np.random.default_rng(seed), np.repeat(np.arange(clusters), 30)
    return pd.DataFrame({"c": c, "d": (c < treated) * 1, "y": rng.normal(size=clusters)[c] + rng.normal(size=len(c))})


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 8), st.integers(2, 12))
def test_equal_clusters_give_the_unpooled_error_of_their_means(treated, untreated):
    data = trial(treated, treated + untreated)
    result, means = chd.fit("y ~ d", data, cluster="c"), data.groupby(["d", "c"]).y.mean()
    assert result.bse.d == pytest.approx(np.hypot(means[0].sem(), means[1].sem()), rel=0.01)
    sizes = np.array([treated, untreated])
    assert result.df_resid == pytest.approx((1 / sizes).sum() ** 2 / (1 / sizes**2 / (sizes - 1)).sum())


@pytest.mark.parametrize("options", [{"absorb": "pair"}, {"keep": "C(pair)"}])
def test_paired_clusters_give_the_paired_t_test(options):
    data = trial(10, 20).eval("pair = c % 10")
    result = chd.fit("y ~ d", data, "double_selection", cluster="c", **options)
    means = data.groupby(["d", "pair"]).y.mean()
    assert result.tvalues.d == pytest.approx(stats.ttest_rel(means[1], means[0]).statistic, rel=0.02)
    assert result.df_resid == pytest.approx(9)


def test_a_dose_in_one_cluster_has_no_interval():
    data = trial(1, 40).assign(d=lambda t: t.d * np.linspace(1, 30, len(t)))
    with pytest.raises(chd.CausalError, match="No interval exists"):
        chd.fit("y ~ d", data, cluster="c")


def counts(events, rows=(15_000, 15_000)):
    return {"y": np.concatenate([np.arange(n) < k for k, n in zip(events, rows)]), "d": np.repeat([0, 1], rows)}


@pytest.mark.parametrize(("events", "rows"), [((30, 1), (15_000, 15_000)), ((12, 3), (900, 200))])
@pytest.mark.parametrize(("kind", "compare"), [("risk", "ratio"), ("odds", "odds-ratio")])
def test_rare_events_get_score_intervals(events, rows, kind, compare):
    result, arms = chd.fit("y ~ d", counts(events, rows)), (events[1], rows[1], events[0], rows[0])
    expected = confint_proportions_2indep(*arms, method="score", compare=compare, correction=False)
    assert result.ratio(kind).conf_int().loc["d"].tolist() == pytest.approx(expected, rel=1e-3)
    lower, upper = confint_proportions_2indep(*arms, method="newcomb")
    ours = result.conf_int().loc["d"]
    assert ours[0] <= lower + 1e-5 and ours[1] >= upper - 1e-5
    assert ours[1] - ours[0] < 1.2 * (upper - lower)


def test_an_arm_with_no_events_keeps_its_uncertainty(tmp_path):
    result = chd.fit("y ~ d", counts((20, 0), (2000, 50)))
    assert 1 <= result.arm_means().conf_int().iloc[1, 1] / proportion_confint(0, 50, method="wilson")[1] < 1.1
    assert result.pvalues.d > 0.3  # Wald's is 1e-5
    result.ratio().save(tmp_path / "ratio")
    lower, upper = chd.load(tmp_path / "ratio").conf_int().loc["d"]
    assert lower == 0 and 1 < upper < 10


@pytest.mark.parametrize("times", [1, 2])
def test_a_skewed_outcome_in_a_small_arm_is_covered(times):
    rng, d = np.random.default_rng(0), np.arange(600) < 40
    samples = ({"d": d, "y": rng.lognormal(-1.125, 1.5, 600) * np.where(d, times, 1)} for _ in range(200))
    lower, upper = np.array([chd.fit("y ~ d", sample).conf_int().iloc[0] for sample in samples]).T
    assert np.mean((lower <= times - 1) & (times - 1 <= upper)) >= 0.93


def test_the_test_and_the_interval_agree_under_skew():
    rng, d = np.random.default_rng(0), np.arange(600) < 40
    result = chd.fit("y ~ d", {"d": d, "y": rng.lognormal(0, 1.5, 600)})
    lower, upper = result.conf_int().loc["d"]
    assert upper - result.params.d > 1.2 * (result.params.d - lower)
    for limit in (lower, upper):
        assert result.t_test(([[1]], [limit])).pvalue == pytest.approx(0.05)
        assert result.t_test(([[-2]], [-2 * limit])).pvalue == pytest.approx(0.05)


def test_thousands_of_paired_clusters_give_the_paired_t_test():
    data = trial(1500, 3000).eval("pair = c % 1500").iloc[::6]
    result, means = chd.fit("y ~ d", data, "ols", cluster="c", absorb="pair"), data.groupby(["d", "pair"]).y.mean()
    assert result.tvalues.d == pytest.approx(stats.ttest_rel(means[1], means[0]).statistic, rel=0.06)
