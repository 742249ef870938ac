import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

import causalhd as chd
from tests import reference

LOGIT = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
PARAMETRIC = {"outcome_learner": LinearRegression(), "propensity_learner": LOGIT, "clip": 0.01}
LINEAR = {"learner": LinearRegression(), "estimand": "coefficient"}
FORMULA = "y ~ d | x1 + x2 + x3 + x4"


@pytest.mark.parametrize(
    ("name", "part", "options"),
    [
        ("dml_plr_lasso", None, {"learner": Lasso(alpha=0.15, tol=1e-13)}),
        ("dml_interactive", "ate", PARAMETRIC),
        ("dml_interactive", "att", PARAMETRIC | {"estimand": "att"}),
        ("dml_iv", "partially_linear", LINEAR),
        ("dml_iv", "late", PARAMETRIC),
    ],
)
def test_doubleml_s_answers(name, part, options):
    case = reference.case("lasso", name)
    data, expected = reference.data(case["data"]), case["expected"].get(part, case["expected"])
    result = chd.fit(reference.formula(case), data, "dml", folds=np.arange(len(data)) % 5, **options)
    assert (result.params.iloc[0], result.bse.iloc[0]) == pytest.approx((expected["estimate"], expected["std_error"]))


def test_the_pension_ate_agrees_with_doubleml():
    formula = "nettfa ~ e401k | inc + I(inc**2) + age + I(age**2) + marr + male + fsize + pira"
    result = chd.fit(formula, chd.datasets.load("pension"), "dml")
    assert (result.params.iloc[0], result.bse.iloc[0]) == pytest.approx((8.26, 1.41), rel=0.08)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("outcome", "propensity"),
    [
        (SVR(), CalibratedClassifierCV(SVC(), cv=2)),
        (make_pipeline(StandardScaler(), Lasso(0.01)), make_pipeline(StandardScaler(), LogisticRegression())),
        (
            MLPRegressor(hidden_layer_sizes=[4], solver="lbfgs", max_iter=30),
            MLPClassifier([2], solver="lbfgs", max_iter=20),
        ),
        ("cv_lasso", "cv_lasso"),
        ("forest", "lasso"),
    ],
    ids=["support vectors", "pipeline", "neural net", "cv_lasso", "forest"],
)
def test_any_learner_finds_the_effect_whatever_the_workers(outcome, propensity):
    data, before = chd.datasets.simulate("A", 500, 4), repr((outcome, propensity))
    options = {"outcome_learner": outcome, "propensity_learner": propensity, "folds": 3, "repeats": 1}
    one, two = (chd.fit(FORMULA, data, "dml", n_jobs=jobs, **options) for jobs in (1, 2))
    assert abs(one.params.d - 1) < 3 * one.bse.d < 0.6
    assert one.params.d == two.params.d
    assert repr((outcome, propensity)) == before
    assert not hasattr(outcome, "n_features_in_")


def test_weights_reach_a_pipeline_and_out_of_fold_fit_is_reported():
    data = reference.data("narrow").assign(w=lambda t: np.exp(t.x5), fold=lambda t: np.where(t.index % 2, "a", "b"))
    options = LINEAR | {"learner": make_pipeline(StandardScaler(), LinearRegression())}
    result = chd.fit("y ~ d | x1 + x2", data, "dml", weights="w", folds="fold", **options)
    x, left = data[["x1", "x2"]], data[["y", "d"]].astype(float)
    for held in (data.fold == "a", data.fold == "b"):
        left[held] -= LinearRegression().fit(x[~held], data[["y", "d"]][~held], data.w[~held]).predict(x[held])
    assert result.params.d == pytest.approx((data.w * left.y) @ left.d / (data.w @ left.d**2))
    explained = 1 - np.average(left.y**2, weights=data.w) / np.cov(data.y, aweights=data.w, ddof=0)
    assert result.details["nuisance_fit"].value.y == pytest.approx(explained)
    assert f"R-squared {explained:.3f}" in " ".join(result.notes)


def test_clusters_stay_in_one_fold():
    data = reference.data("wide")
    folds = chd.fit(FORMULA, data, "dml", cluster="cluster", repeats=1).details["folds"]
    assert folds.groupby(data.cluster).nunique().max() == 1
    assert folds.nunique() == 5


@pytest.mark.parametrize("estimand", ["ate", "coefficient"])
def test_a_known_propensity_is_not_learnt(estimand):
    data = reference.data("narrow").assign(coin=lambda t: t.index % 2)
    options = {"learner": LinearRegression(), "propensity": 0.5, "repeats": 2, "estimand": estimand}
    result = chd.fit("y ~ coin | x1 + x2", data, "dml", **options)
    assert "coin" not in result.details["nuisance_fit"].index
    assert abs(result.params.coin) < 3 * result.bse.coin


class Broken:
    def __init__(self, value):
        self.value = value

    def fit(self, x, y):
        pass

    def predict(self, x):
        return np.full(len(x), self.value)


class Overconfident(Broken):
    def predict_proba(self, x):
        return np.full((len(x), 2), self.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "laso"}, "Did you mean 'lasso'"),
        ({"learner": LinearRegression}, "needs an instance"),
        ({"learner": RandomForestRegressor()}, "no predict_proba.*propensity_learner="),
        ({"learner": LOGIT}, "is a classifier"),
        ({"propensity_learner": SVC()}, "no probabilities"),
        ({"propensity_learner": DecisionTreeClassifier()}, "only zeros and ones"),
        ({"propensity_learner": Overconfident(1.2)}, r"outside \[0, 1\]"),
        ({"outcome_learner": Broken(np.nan)}, "not finite"),
        ({"outcome_learner": Lasso(alpha=-1)}, "failed on a fold"),
        ({"outcome_learner": KNeighborsRegressor(), "weights": "w"}, "no sample_weight"),
        ({"learner": "cv_lasso", "c": 1.0}, "not in use"),
        ({"estimand": "coefficient", "clip": 0.1}, "no propensity"),
        ({"learner": "forest", "absorb": "cluster"}, "linear learner"),
        ({"folds": "copy"}, "every row of an arm"),
        ({"folds": "one"}, "one label"),
        ({"folds": "half", "repeats": 2}, "same split"),
        ({"folds": "half", "cluster": "cluster"}, "splits a cluster"),
        ({"learner": "forest", "outcome_learner": "lasso", "propensity_learner": "lasso"}, "nothing for learner="),
        ({"propensity": 0.5, "propensity_learner": "forest"}, "nothing for propensity_learner="),
        ({"folds": 1}, "at least 2"),
    ],
)
def test_refusals(options, message):
    data = reference.data("wide").assign(w=lambda t: np.exp(t.x5), copy=lambda t: t.d, one=1, half=lambda t: t.x9 > 0)
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(FORMULA, data, "dml", **{"repeats": 1} | options)
