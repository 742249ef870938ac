import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import lasso_path

import causalhd as chd
from causalhd import CausalError
from causalhd.estimators.one_unit.subsets import best_subset
from tests import reference

FIRST_20 = [f"u{k:02}" for k in range(1, 21)]


def fit(method="fspda", data=None, formula="y ~ d", **options):
    data = reference.data("panel") if data is None else data
    return chd.fit(formula, data, method, unit="unit", time="time", **options)


def prop99(method, **options):
    return chd.fit("cigsale ~ prop99", chd.datasets.load("prop99"), method, unit="state", time="year", **options)


def headline(result):
    return result.params.iloc[0], result.bse.iloc[0]


def test_hcw_matches_pampe():
    expected = reference.case("designs", "hcw_aicc")["expected"]
    result = fit("hcw", donors=FIRST_20, criterion="aicc", max_donors=20)
    assert result.params.iloc[0] == pytest.approx(expected["estimate"])
    assert result.details["r2_pre"] == pytest.approx(expected["r2_pre"])
    assert result.coef.rename({"Intercept": "(Intercept)"}).to_dict() == pytest.approx(expected["coef"])


@pytest.mark.parametrize(("name", "options"), [("fspda", {"lags": 2}), ("arco_fixed_penalty", {"penalty": 0.1})])
def test_published_intervals_match_their_packages(name, options):
    case = reference.case("designs", name)
    result, expected = fit(case["method"], published=True, **options), case["expected"]
    assert headline(result) == pytest.approx((expected["estimate"], expected["std_error"]))
    selected = result.details["selected"]
    assert (selected if name == "fspda" else sorted(selected)) == expected["selected"]


def test_holdout_and_crossfit_match_a_separate_calculation():
    result = fit()
    assert result.details["inference"] == "holdout"
    assert (result.bse.iloc[0], result.df_resid) == pytest.approx((0.2672856, 20.32624))
    assert headline(fit(inference="crossfit")) == pytest.approx((0.8567637, 0.2156303))


def test_prop99():
    assert headline(prop99("fspda", published=True)) == pytest.approx((-16.634, 1.922), abs=1e-3)
    assert headline(prop99("arco", penalty=0.5, published=True)) == pytest.approx((-14.264, 1.617), abs=1e-3)
    assert prop99("hcw", max_donors=4, published=True).params.iloc[0] == pytest.approx(0.40, abs=5e-3)
    result = prop99("fspda")
    assert (*headline(result), result.df_resid) == pytest.approx((-16.9505, 8.2397, 2), abs=1e-4)
    assert (result.treated_unit, result.first_treated) == ("California", 1989)
    wide = chd.datasets.load("prop99").pivot(index="year", columns="state", values="cigsale").assign(Intercept=1)
    assert result.path.counterfactual.to_numpy() == pytest.approx(wide[result.coef.index] @ result.coef)
    assert result.path.gap.loc[1989:].mean() == pytest.approx(-16.9505, abs=1e-4)


def test_arco_takes_the_least_bic_on_scikit_learns_path():
    wide = reference.data("panel").pivot(index="time", columns="unit", values="y").iloc[:60]
    y, x = wide.u00 - wide.u00.mean(), ((wide - wide.mean()) / wide.std(ddof=0))[FIRST_20]
    coefs = lasso_path(x, y, alphas=(x.T @ y).abs().max() / 60 * np.logspace(0, -2, 50), tol=1e-12, max_iter=10**5)[1]
    rss = ((y.to_numpy()[:, None] - x.to_numpy() @ coefs) ** 2).sum(axis=0)
    best = np.argmin(np.log(rss / 60) + (np.abs(coefs) > 1e-12).sum(axis=0) * np.log(np.log(20)) * np.log(60) / 60)
    ours = fit("arco", donors=FIRST_20, published=True).coef.reindex(FIRST_20, fill_value=0)
    assert (ours * wide[FIRST_20].std(ddof=0)).to_numpy() == pytest.approx(coefs[:, best], abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 9), st.integers(8, 30), st.booleans())
def test_branch_and_bound_finds_what_enumeration_does(seed, p, most, n, aliased):
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((n, 2)) @ rng.standard_normal((2, p + 1)) + 0.5 * rng.standard_normal((n, p + 1))
    if aliased and p > 2:
        columns[:, 2] = columns[:, 0] - columns[:, 1]
    columns -= columns.mean(axis=0)
    factors = np.exp(rng.uniform(0.5, 4) * np.arange(min(most, p, n - 4) + 1) / n)

    def criterion(subset):
        x, y = columns[:, list(subset)], columns[:, -1]
        return ((y - x @ np.linalg.lstsq(x, y, rcond=1e-9)[0]) ** 2).sum() * factors[len(subset)]

    subsets = (subset for k in range(1, len(factors)) for subset in itertools.combinations(range(p), k))
    assert criterion(best_subset(np.corrcoef(columns.T), factors)) == pytest.approx(min(map(criterion, subsets)))


def test_a_placebo_is_the_fit_with_that_donor_treated():
    data = reference.data("panel")
    placebo = pickle.loads(pickle.dumps(fit(donors=FIRST_20))).placebo()
    moved = data.assign(d=(data.unit == "u07") & (data.time > 60))
    gaps = fit(data=moved, donors=[unit for unit in FIRST_20 if unit != "u07"]).path.gap
    assert placebo.gaps.u07.to_numpy() == pytest.approx(gaps)
    assert placebo.ratios.u07 == pytest.approx(np.sqrt((gaps.loc[61:] ** 2).mean() / (gaps.loc[:60] ** 2).mean()))
    assert placebo.pvalue == (placebo.ratios >= placebo.ratios.u00).mean()
    assert f"{placebo.rank} of 21" in repr(placebo)


def test_placebo_p_values_are_uniform_without_an_effect():
    samples = (chd.datasets.simulate("one_unit", 20, 9, seed, after=8) for seed in range(60))
    pvalues = [fit(data=data.assign(y=data.y - data.d), published=True).placebo().pvalue for data in samples]
    assert np.mean(pvalues) == pytest.approx(0.55, abs=3 * 0.287 / np.sqrt(60))


@pytest.mark.parametrize("method", ["hcw", "arco", "fspda"])
def test_labels_of_units_and_periods_do_not_matter(method):
    data = chd.datasets.simulate("one_unit", 24, 8, after=6)
    months = data.time.map(lambda t: f"{2001 + t // 12}m{t % 12 + 1}")
    renamed = data.assign(unit="id" + (9 - data.unit).astype(str), time=months).sample(frac=1, random_state=0)
    assert headline(fit(method, renamed)) == pytest.approx(headline(fit(method, data)))


def test_unusable_donors_are_dropped_with_a_note():
    data = reference.data("panel")
    data["y"] = data.y.mask((data.unit == "u52") & (data.time == 70)).mask((data.unit == "u23") & (data.time <= 60), 1)
    result = fit(data=data)
    assert headline(result) == pytest.approx(headline(fit(data=data[~data.unit.isin(["u52", "u23"])])))
    assert "missing periods: u52" in " ".join(result.notes)
    assert "constant before treatment: u23" in " ".join(result.notes)


def at(data, unit, time):
    return (data.unit == unit) & (data.time == time)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: pd.concat([t, t[at(t, "u09", 3) | at(t, "u04", 7)]]), "'u04' has more than one row for time 7"),
        (lambda t: t.assign(d=t.d.mask(at(t, "u00", 70), 0)), "switches off for unit 'u00'.*61 and not in 70"),
        (lambda t: t.assign(d=t.d.mask(at(t, "u05", 80), 1)), "2 units are treated.*'did'"),
        (lambda t: t[~at(t, "u00", 12)], "'u00' has no outcome for time 12"),
        (lambda t: t[t.time > 51], "9 periods before"),
        (lambda t: t[t.unit == "u00"], "No donor"),
        (lambda t: t.assign(y=t.y.mask((t.unit == "u00") & (t.d == 0), 2)), "constant for unit 'u00'"),
        (lambda t: t.assign(unit=t.unit.mask(at(t, "u01", 1), "U01 ")), "one spelling"),
        (lambda t: t.assign(d=t.d + 1), "treated='2'"),
        (lambda t: pd.concat([t, t[t.unit == "u00"].assign(unit="copy", d=0)]), "exact linear function of copy"),
    ],
)
def test_bad_panels(spoil, message):
    with pytest.raises(CausalError, match=message):
        fit(data=spoil(reference.data("panel")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ d | x", "data": reference.data("panel").eval("x = time")}, "no controls"),
        ({"donors": ["u01", "u2"]}, "'u2'.*Did you mean"),
        ({"donors": ["u00", "u01"]}, "the treated unit 'u00'"),
        ({"donors": []}, "No donor"),
        ({"lags": 2}, "inference='paper'"),
        ({"lags": 20, "published": True}, "less than"),
        ({"method": "hcw"}, "fspda.*donors=.*at most 4"),
        ({"method": "hcw", "max_donors": 5}, "at most 4"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(CausalError, match=message):
        fit(**options)


def test_one_treated_period_has_no_published_interval():
    data = reference.data("panel").query("time <= 61")
    assert fit(data=data).bse.iloc[0] > fit().bse.iloc[0]
    with pytest.raises(CausalError, match="two treated periods"):
        fit(data=data, published=True)


def test_a_short_history_needs_less_persistence_for_the_cross_fitted_interval():
    def kinds(periods):
        draws = (chd.datasets.simulate("one_unit", periods, 10, seed, factor_persistence=1) for seed in range(30))
        return [chd.fit("y ~ d", t, "arco", unit="unit", time="time").details["inference"] for t in draws]

    assert kinds(15).count("crossfit") >= 27  # with the thresholds of long histories, about 22


def test_trends_hidden_by_noise_get_the_cross_fitted_interval():
    rng = np.random.default_rng(0)
    unit, time = np.divmod(np.arange(800), 40)
    flat = pd.DataFrame({"u": unit, "t": time, "d": (unit == 0) & (time >= 28), "y": rng.normal(0, 1.7, 800)})
    fits = [chd.fit("y ~ d", data, "fspda", unit="u", time="t") for data in (flat, flat.eval("y = y + 0.1 * t"))]
    assert [result.details["inference"] for result in fits] == ["holdout", "crossfit"]
