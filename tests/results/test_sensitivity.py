import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, LogisticRegression

import causalhd as chd
from tests import reference

DATA = reference.data("narrow")


@pytest.mark.parametrize("name", ["sensitivity_plr", "sensitivity_irm"])
def test_against_doubleml(name):
    case = reference.case("designs", name)
    treatment = (
        LinearRegression() if "plr" in name else LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cholesky")
    )
    learners = {"outcome_learner": LinearRegression(), "propensity_learner": treatment}
    options = {"folds": np.arange(600) % 5, "published": True} | ({} if "plr" in name else {"clip": 0.01})
    found = chd.fit(reference.formula(case), DATA, "dml", **learners, **options).sensitivity(cf_y=0.05, cf_d=0.05)
    tolerances = {"robustness_value": 1e-5, "robustness_value_ci": 1e-2}  # as the case's note explains
    for key, value in case["expected"].items():
        assert getattr(found, key) == pytest.approx(value, rel=tolerances.get(key, case["rtol"])), key


def test_a_confounder_as_strong_as_its_benchmark_gives_exactly_its_bias():
    full = chd.fit("y_cont ~ d_cont", DATA, "double_selection", keep="x1 + x2")
    short = chd.fit("y_cont ~ d_cont", DATA, "double_selection", keep="x1")
    mark = full.sensitivity(benchmark=["x2"]).benchmark
    assert mark.estimate_without == pytest.approx(short.params.iloc[0])
    assert mark.rho == pytest.approx(1)
    hidden = short.sensitivity(cf_y=mark.cf_y / (1 + mark.cf_y), cf_d=mark.cf_d / (1 + mark.cf_d))
    assert hidden.lower == pytest.approx(full.params.iloc[0])


@pytest.mark.parametrize("options", [{}, {"estimand": "att"}, {"cluster": "cluster"}, {"weights": "w"}])
def test_the_robustness_values_bring_the_bounds_to_the_null(options):
    result = chd.fit("y ~ d | x1 + x2", DATA.assign(w=1 + DATA.x3.abs()), **options)
    found = result.sensitivity(null=0.2, rho=0.8)
    for share, bound in ((found.robustness_value, "lower"), (found.robustness_value_ci, "ci_lower")):
        assert getattr(result.sensitivity(share, share, 0.8), bound) == pytest.approx(0.2)
    assert result.sensitivity(0, 0).lower_std_error == pytest.approx(result.bse["d"])
    assert result.sensitivity(null=result.params["d"] + 0.01).robustness_value_ci == 0


@pytest.mark.parametrize("estimand", ["att", "atc"])
def test_the_representer_of_an_effect_on_one_arm(estimand):
    """In an experiment it is the ATE's, whose second moment is 1 / (p (1 - p))."""
    share = DATA.d.mean()
    assert chd.fit("y ~ d", DATA, "aipw", estimand=estimand).sensitivity().nu2 == pytest.approx(
        1 / (share * (1 - share))
    )


def test_refusals():
    with pytest.raises(chd.CausalError, match="no sensitivity analysis"):
        chd.fit("y_iv ~ d_iv | x1 | z", DATA).sensitivity()
    result = chd.fit("y ~ d | x1 + x2", DATA)
    with pytest.raises(chd.CausalError, match="cf_d= must be"):
        result.sensitivity(cf_d=1)
    with pytest.raises(chd.CausalError, match="'x9' is not one"):
        result.sensitivity(benchmark=["x9"])


@pytest.mark.parametrize("null", [0, 0.5])
def test_the_plot_draws_and_labels_the_null_once(null):
    ax = chd.fit("y ~ d | x1", reference.data("narrow"), "aipw").plot("sensitivity", Figure().subplots(), null=null)
    assert sum(np.isclose(lines.levels, null).sum() for lines in ax.collections) == 1
    assert [text.get_text() for text in ax.texts].count(f"{null:g}") == 1
