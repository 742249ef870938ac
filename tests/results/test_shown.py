"""What is printed and drawn agrees with what was estimated."""

import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalhd as chd
from tests import reference

matplotlib.use("agg")
DATA = reference.data("narrow")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def legend(ax):
    return " ".join(text.get_text() for text in ax.get_legend().get_texts())


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_balance_plot_keeps_what_weighting_left_unbalanced():
    rng = np.random.default_rng(0)
    d, common = rng.integers(2, size=1000), rng.normal(size=1000)
    data = pd.DataFrame((common + d)[:, None] + 0.1 * rng.normal(size=(1000, 30))).add_prefix("x")
    data = data.assign(
        d=d, left=rng.normal(size=1000) + 0.6 * d, y=rng.normal(size=1000), e=1 / (1 + np.exp(0.5 - common - d))
    )
    result = chd.fit("y ~ d | .", data, "ipw", propensity="e")
    table = result.balance().abs()
    assert table.before.idxmin() == table.after.idxmax() == "left"
    assert "left" in rows_of(result.plot("balance"))
    assert f"{table.after.left:.2f} standard deviations in left" in " ".join(result.notes)
    fewer = chd.fit("y ~ d | x0", data, "ipw")
    assert "left" in rows_of(chd.compare([fewer, result]).plot("balance", top=1))


def test_an_experiments_chance_imbalance_seldom_draws_a_note():
    def noted(seed):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(300, 11))).add_prefix("x").assign(d=rng.integers(2, size=300))
        return "still differ" in " ".join(chd.fit("x0 ~ d | .", data, "ipw", propensity=0.5).notes)

    assert sum(map(noted, range(60))) <= 7  # 5% of 60, and two and a half standard errors


@pytest.mark.parametrize("method", ["arco", "fspda"])
@pytest.mark.parametrize("inference", ["crossfit", "holdout", "paper"])
def test_the_path_drawn_has_the_headlines_gap(method, inference):
    data = chd.datasets.load("prop99")
    result = chd.fit("cigsale ~ prop99", data, method, unit="state", time="year", inference=inference)
    actual, counterfactual = (line.get_ydata()[19:] for line in result.plot().lines[:2])
    assert np.mean(actual - counterfactual) == pytest.approx(result.params.iloc[0])
    wide = data.pivot(index="year", columns="state", values="cigsale").assign(Intercept=1)
    assert result.path.counterfactual.to_numpy() == pytest.approx(wide[result.coef.index] @ result.coef)
    assert result.placebo().gaps.California.to_numpy() == pytest.approx(result.path.gap)


@pytest.mark.parametrize("formula", ["y ~ d | x1", "y_arm ~ C(arm) | x1"])
def test_a_clustered_test_prints_the_f_that_its_p_value_is_from(formula):
    result = chd.fit(formula, DATA.assign(c=DATA.index % 12), "regression", cluster="c")
    test = result.wald_test((np.eye(len(result.params)), result.params + 2 * result.bse))
    f, top, bottom = map(float, re.match(r"F (\S+) on (\d+) and (\S+) df", str(test)).groups())
    assert stats.f.sf(f, top, bottom) == pytest.approx(test.pvalue, rel=0.01)
    assert str(chd.fit(formula, DATA, "regression").wald_test()).startswith("chi-square")


@pytest.mark.parametrize(
    ("instruments", "named", "not_named"), [("x7", "Anderson", "union"), ("x7 + x8", "union", "Anderson")]
)
def test_a_weak_first_stage_names_its_set_and_prints_its_own_statistic(instruments, named, not_named):
    result = chd.fit(f"y_iv ~ d_iv | x1 | {instruments}", DATA, "lasso_iv")
    text = result.summary().as_csv()
    assert named in text
    assert not_named not in text
    row = result.summary_frame().iloc[0]
    assert row.pvalue == pytest.approx(2 * stats.norm.sf(abs(row.statistic)))


def test_compare_says_whose_each_note_is():
    fits = {
        "all": chd.fit("y ~ d | x1", DATA, "aipw"),
        "fewer": chd.fit("y ~ d | x1", DATA.assign(x1=DATA.x1.mask(DATA.index < 9)), "aipw"),
        "raw": chd.fit("y ~ d", DATA, "aipw"),
    }
    lines = [line.strip('"') for line in chd.compare(fits).summary().as_csv().splitlines()]
    assert f"all, fewer: {fits['all'].notes[0]}" in lines
    for label, result in fits.items():
        assert all(any(line.endswith(note) and label in line.split(": ")[0] for line in lines) for note in result.notes)
    assert 'Rows,"600 (all, raw); 591 (fewer)' in lines
    assert f"\n{fits['all'].notes[0]}" in chd.compare([fits["all"], fits["fewer"]]).summary().as_csv()


def test_clipped_predictions_are_counted():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=600), "d": rng.integers(2, size=600)})
    data["y"] = np.where(data.x > -0.5, data.d, rng.integers(2, size=600))
    result = chd.fit("y ~ d | x", data, "causal_forest", num_trees=200)
    count = int((result.predict().abs() == 1).sum())
    assert count == result.predict().attrs["clipped"] == result.get_prediction().clipped > 0
    for text in (" ".join(result.notes), repr(result.get_prediction())):
        assert f"{count} predicted effects lay beyond" in text
    assert f"{count} clipped" in result.plot("heterogeneity").get_title("left")


def test_every_contrast_is_answered_by_name():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=1500), "arm": rng.integers(3, size=1500)})
    data["y"] = (data.arm == 2) * data.x + rng.normal(size=1500)
    result = chd.fit("y ~ C(arm) | x", data, "causal_forest", num_trees=200)
    flat, varying = names = list(result.params.index)
    rate = result.rank_average_effect()
    assert abs(rate.tvalues[f"{flat}, Qini"]) < 3 < rate.tvalues[f"{varying}, Qini"]
    for verb in (
        result.rank_average_effect,
        result.calibration_test,
        lambda **one: result.best_linear_projection("x", **one),
        lambda **one: result.rank_average_effect({"up": "x", "out": "I(x**2)"}, **one).curve,
    ):
        every = verb().summary_frame()
        for name in names:
            alone = verb(effect=name)
            assert name in alone.title
            own = every.loc[[f"{name}, {label}" for label in alone.params.index]]
            assert own.to_numpy() == pytest.approx(alone.summary_frame().to_numpy())
    for name in names:
        assert result.scores()[name].equals(result.scores(effect=name))
        assert result.get_prediction().summary_frame()[name].equals(result.get_prediction(effect=name).summary_frame())
        assert name in legend(result.plot("heterogeneity"))
        assert name in legend(result.plot("heterogeneity", by="x"))
        assert f"x, {name}" in rows_of(result.plot("balance"))
    assert all(f"arm = {level}, in its own" in legend(result.plot("overlap")) for level in range(3))
