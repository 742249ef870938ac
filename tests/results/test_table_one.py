import csv
import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.stats.weightstats import DescrStatsW

import causalhd as chd
from tests.refusals import pasted

FORMULA = "y ~ d | log(age) + smoker + site + C(stage)"


@pytest.fixture(scope="module")
def cohort():
    rng, n = np.random.default_rng(0), 1200
    data = pd.DataFrame({"age": rng.uniform(30, 80, n), "smoker": rng.integers(0, 2, n)})
    data["site"], data["stage"] = rng.choice(["a", "b", "c"], n), rng.integers(1, 4, n)
    data["d"] = 1 * (rng.random(n) < expit((data.age - 55) / 20 + data.smoker - 0.5))
    data["y"] = data.d + data.age / 10 + rng.normal(size=n)
    data["event"], data["w"] = 1 * (rng.random(n) < 0.15 + 0.2 * data.d), rng.uniform(1, 3, n)
    data.loc[:29, "age"], data.loc[20:39, "site"] = np.nan, None
    return data


def test_the_numbers_are_those_of_pandas_and_statsmodels(cohort):
    result, used = chd.fit(FORMULA, cohort, "ipw"), cohort.dropna()
    table, by_arm = result.table_one(), used.groupby("d").age
    age, pooled = table.frame.loc["age"], np.sqrt(by_arm.var().mean())
    assert age["before"]["mean"].tolist() == pytest.approx(by_arm.mean().tolist())
    assert age["before"]["sd"].tolist() == pytest.approx(by_arm.std().tolist())
    assert age["before", "smd", "d = 1"] == pytest.approx(by_arm.mean().diff()[1] / pooled)
    weighted = [DescrStatsW(own, result.weights[own.index]) for _, own in by_arm]
    assert age["after"]["mean"].tolist() == pytest.approx([own.mean for own in weighted])
    assert age["after", "smd", "d = 1"] == pytest.approx((weighted[1].mean - weighted[0].mean) / pooled)
    shares = pd.crosstab(used.stage, used.d, normalize="columns").loc[2]
    assert table.frame.loc["stage = 2"]["before"]["mean"].tolist() == pytest.approx(shares.tolist())
    assert table.missing.to_dict() == {"age": 30, "smoker": 0, "site": 20, "stage": 0}
    smokers = used.smoker[used.d == 1]
    assert f"{smokers.sum()} ({100 * smokers.mean():.1f})" in table.as_text()


@pytest.mark.parametrize("options", [{"method": "ols", "absorb": "site"}, {"method": "double_selection"}])
def test_a_fit_without_weights_describes_the_arms_under_the_sampling_weights(cohort, options):
    used = cohort.dropna()
    frame = chd.fit("y ~ d | age + smoker", used, weights="w", **options).table_one().frame
    treated = used[used.d == 1]
    assert frame.loc["age"]["before", "mean", "d = 1"] == pytest.approx(np.average(treated.age, weights=treated.w))


def test_gaps_that_a_fit_keeps_are_counted_and_left_out_of_the_means(cohort):
    table = chd.fit("y ~ d | age + smoker", cohort, "causal_forest").table_one()
    assert table.missing["age"] == 30
    assert table.frame.loc["age"]["before"]["mean"].tolist() == pytest.approx(cohort.groupby("d").age.mean().tolist())


def test_several_arms_show_their_largest_gap(cohort):
    table, by_arm = chd.fit("y ~ site | age", cohort).table_one(), cohort.dropna().groupby("site").age
    assert str(table.sections[1][0][5]) == f"{np.ptp(by_arm.mean()) / np.sqrt(by_arm.var().mean()):.3f}"


def test_text_stays_text_in_every_format_and_after_saving(cohort, tmp_path):
    chd.fit(FORMULA, cohort).table_one(labels={"age": "=<b>_&"}).save(tmp_path / "table")
    table = chd.load(tmp_path / "table")
    assert "=&lt;b&gt;_&amp;" in table.as_html()
    assert r"\textgreater{}\_\&" in table.as_latex() and r"n (\%)" in table.as_latex()
    assert [*csv.reader(io.StringIO(table.as_csv()))][3][0] == "'=<b>_&, mean (SD)"


def test_table_refusals(cohort):
    with pytest.raises(chd.CausalError, match="arms"):
        chd.fit("y ~ age | smoker", cohort).table_one()
    with pytest.raises(chd.CausalError, match="'agee'"):
        chd.fit(FORMULA, cohort).table_one(labels={"agee": "Age"})


def counts(treated, untreated, n=1000):
    return pd.DataFrame({"d": np.repeat([1, 0], n), "y": 1 * np.r_[np.arange(n) < treated, np.arange(n) < untreated]})


@pytest.mark.parametrize("data", [counts(390, 100), counts(100, 390), counts(390, 100).assign(y=lambda t: 3 * t.y + 1)])
def test_a_risk_ratio_of_3_9_needs_a_confounder_of_7_26(data):
    found = chd.fit("y ~ d", data).e_value()
    assert found.estimate == pytest.approx(7.263, abs=1e-3)
    # A confounder of that strength with both has the limit as its bounding factor. The error is Katz's.
    error = np.sqrt(1 / 390 + 1 / 100 - 2 / 1000)
    assert found.limit**2 / (2 * found.limit - 1) == pytest.approx(3.9 * np.exp(-1.96 * error), rel=1e-3)


def test_an_interval_that_holds_the_null_needs_no_confounder(tmp_path):
    chd.fit("y ~ d", counts(390, 100)).e_value(null=4).save(tmp_path / "e")
    found = chd.load(tmp_path / "e")
    assert found.limit == 1 < found.estimate and "already" in repr(found)
    none = chd.fit("y ~ d", counts(0, 30)).e_value()
    assert none.estimate == np.inf > none.limit > 1


def test_another_outcome_is_converted_by_its_standard_deviation(cohort):
    result = chd.fit(FORMULA, cohort)
    expected = np.exp(0.91 * result.params.iloc[0] / cohort.dropna().y.std())
    assert result.e_value().frame.risk_ratio.iloc[0] == pytest.approx(expected)


def test_e_value_refusals(cohort):
    with pytest.raises(chd.CausalError, match="each arm's risk") as refusal:
        chd.fit("event ~ d | age", cohort, "ols").e_value()
    assert pasted(str(refusal.value), cohort).estimate > 2
    with pytest.raises(chd.CausalError, match="each arm's risk"):
        chd.fit("event ~ d | age", cohort, "ols", absorb="stage").e_value()
    with pytest.raises(chd.CausalError, match="another assumption"):
        chd.fit("y ~ d | age | smoker", cohort).e_value()


@pytest.mark.parametrize(("term", "words"), [("age", "could bring the estimate"), ("stage", "would bring neither")])
def test_sensitivity_compares_its_benchmark_in_words(cohort, term, words):
    result = chd.fit("y ~ d | age + smoker + stage", cohort.assign(y=cohort.y - 0.7 * cohort.d))
    found = result.sensitivity(benchmark=[term])
    assert words in found.comparison and found.comparison in found.summary().as_csv()
    at_that_strength = result.sensitivity(min(found.benchmark.cf_y, 0.99), found.benchmark.cf_d)
    assert (at_that_strength.lower < 0) == (term == "age")
