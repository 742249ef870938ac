"""Seeds, weights and clusters reach every part of a user's estimator, with metadata routing on or off."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE
from sklearn.linear_model import (
    LarsCV,
    LassoCV,
    LogisticRegression,
    LogisticRegressionCV,
    RANSACRegressor,
    Ridge,
    RidgeCV,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import causalhd as chd
from causalhd.learners.crossfit import Split
from causalhd.learners.named import find_learner
from causalhd.solvers.sample import Sample
from tests import reference
from tests.refusals import follow

FORMULA, QUICK = "y ~ d | x1 + x2", {"folds": 2, "repeats": 1}
ALPHAS = {"alpha": [1, 9]}


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield


@pytest.fixture
def data():
    return reference.data("narrow").assign(w=lambda t: np.exp(t.x5), g=lambda t: t.index // 10)


class Forwarding(RegressorMixin, BaseEstimator):
    def fit(self, x, y, **fit_params):
        self.inner_ = Ridge().fit(x, y, **fit_params)
        return self

    def predict(self, x):
        return self.inner_.predict(x)


class Swallowing(Forwarding):
    def fit(self, x, y, **fit_params):
        return super().fit(x, y)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def vote(*members):
    return VotingRegressor([(f"m{k}", member) for k, member in enumerate(members)])


def stack(*members, **options):
    return StackingRegressor([(f"m{k}", member) for k, member in enumerate(members)], **options)


def learnt(estimator, x, y, weights=None, clusters=None):
    before = pickle.dumps(estimator)
    predicted = find_learner(estimator)(Split(Sample(x, weights, clusters), np.arange(len(x)), 0), y, False)
    assert pickle.dumps(estimator) == before
    return predicted


def two_populations():
    """Half the rows have slope 2 and nearly all the weight. The others have slope -2."""
    x, heavy = np.random.default_rng(0).standard_normal((400, 2)), np.arange(400) % 2 == 0
    return x, np.where(heavy, 2, -2) * x[:, 0], np.where(heavy, 1, 1e-6)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "estimator",
    [
        vote(Ridge(), scaled(Ridge())),
        vote(Ridge(), AdaBoostRegressor(Ridge(), n_estimators=1)),
        stack(Ridge(), scaled(LassoCV())),
        scaled(AdaBoostRegressor(Ridge(), n_estimators=1)),
        scaled(RidgeCV()),
        BaggingRegressor(Ridge()),
        TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler()),
        RFE(Ridge(), n_features_to_select=1),
        # Scored without weights, these would choose the penalty that predicts 0.
        GridSearchCV(scaled(Ridge()), {"ridge__alpha": [1, 1e9]}),
        GridSearchCV(Ridge(), {"alpha": [1, 1e9]}, scoring="neg_mean_squared_error"),
        GridSearchCV(Ridge(), {"alpha": [1, 1e9]}, scoring=["r2", "explained_variance"], refit="r2"),
        GridSearchCV(Pipeline([("model", Ridge())]), {"model": [Ridge(1e9), LassoCV()]}),
        Forwarding(),
        scaled(Forwarding()),
        vote(Ridge(), Forwarding()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_weights_reach_every_learner_and_scorer(estimator):
    x, y, weights = two_populations()
    assert learnt(estimator, x, y, weights) == pytest.approx(2 * x[:, 0], abs=0.1)


@pytest.mark.usefixtures("routing")
@pytest.mark.filterwarnings("ignore::FutureWarning")  # LogisticRegressionCV's defaults are about to change
@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(scaled(LogisticRegression())),
        scaled(LogisticRegressionCV(Cs=[1, 9], scoring="neg_log_loss")),
        VotingClassifier([("m", scaled(LogisticRegressionCV(Cs=[1, 9])))], voting="soft"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_weights_reach_classifiers(estimator):
    x, y, weights = two_populations()
    chance = learnt(estimator, x, (y > 0) * 1.0, weights)
    assert np.mean((chance > 0.5) == (x[:, 0] > 0)) > 0.95


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    ("option", "estimator"),
    [
        ("outcome_learner", Swallowing()),
        ("outcome_learner", vote(Ridge(), Swallowing())),
        ("outcome_learner", vote(Ridge(), scaled(KNeighborsRegressor()))),
        ("outcome_learner", stack(scaled(Ridge()), LarsCV())),
        ("outcome_learner", vote(scaled(Ridge()), RANSACRegressor())),
        ("outcome_learner", stack(Ridge(), final_estimator=KNeighborsRegressor())),
        ("outcome_learner", GridSearchCV(Pipeline([("model", Ridge())]), {"model": [KNeighborsRegressor()]})),
        ("propensity_learner", CalibratedClassifierCV(KNeighborsClassifier())),
    ],
)
def test_weights_are_never_dropped(data, option, estimator):
    result = follow(FORMULA, data, "dml", match="cannot be weighted", weights="w", **QUICK, **{option: estimator})
    assert result.params.d == chd.fit(FORMULA, data, "dml", weights="w", **QUICK).params.d


class Watched(GroupKFold):
    """Fails unless the groups are the rows' own, which the first column holds."""

    calls = 0

    def split(self, X, y=None, groups=None):
        Watched.calls += 1
        assert np.array_equal(groups, X[:, 0])
        return super().split(X, y, groups)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        GridSearchCV(Ridge(), ALPHAS, cv=Watched(3)),
        scaled(LassoCV(cv=Watched(3))),
        vote(Ridge(), RidgeCV(cv=Watched(3))),
        stack(Ridge(), Ridge(9), cv=Watched(3)),
        GridSearchCV(scaled(Ridge()), {"ridge__alpha": [1, 9]}, cv=Watched(3)),
        GridSearchCV(LassoCV(cv=Watched(2)), {"fit_intercept": [True, False]}, cv=Watched(3)),
        GridSearchCV(AdaBoostRegressor(Ridge()), {"n_estimators": [1, 2]}, cv=Watched(3)),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_clusters_reach_a_learners_own_folds(estimator, weighted):
    rng = np.random.default_rng(0)
    clusters, signal = rng.integers(12, size=200), rng.standard_normal(200)
    Watched.calls = 0
    weights = rng.uniform(1, 2, 200) if weighted else None
    predicted = learnt(estimator, np.column_stack([clusters, signal]), signal, weights, clusters)
    assert Watched.calls
    assert predicted == pytest.approx(signal, abs=0.2)


def test_group_folds_need_clusters(data):
    options = {"outcome_learner": GridSearchCV(Ridge(), ALPHAS, cv=GroupKFold(3)), **QUICK}
    assert np.isfinite(chd.fit(FORMULA, data, "dml", cluster="g", **options).bse.d)
    follow(FORMULA, data, "dml", match="Name them with cluster=", **options)


@pytest.mark.parametrize(
    "estimator",
    [
        LassoCV(cv=ShuffleSplit(1, train_size=10)),
        scaled(stack(Ridge(), Ridge(99), cv=KFold(2, shuffle=True))),
        GridSearchCV(Pipeline([("model", Ridge())]), {"model": [RandomForestRegressor(2)]}, cv=2),
    ],
    ids=["a splitter", "a splitter inside", "a candidate"],
)
def test_every_part_is_seeded(data, estimator):
    x, y = data[["x1", "x2"]].to_numpy(), data.y.to_numpy()
    assert len({learnt(estimator, x, y).tobytes() for _ in range(4)}) == 1


def test_threads_have_the_callers_configuration_and_leave_the_warning_filters(data):
    by_name = make_pipeline(StandardScaler(), ColumnTransformer([("one", "passthrough", ["x0"])]), Ridge())
    options = {"outcome_learner": vote(by_name, RandomForestRegressor(10)), "folds": 5, "repeats": 2}
    before = list(warnings.filters)
    with config_context(transform_output="pandas"):
        one, many = (chd.fit(FORMULA, data, "dml", n_jobs=jobs, **options) for jobs in (1, 4))
    assert one.params.d == many.params.d
    assert warnings.filters == before


@pytest.mark.parametrize("learner", [Ridge(), LogisticRegression(), Ridge, "laso"], ids=str)
def test_an_unsuited_learner_ends_with_a_call(data, learner):
    assert np.isfinite(follow(FORMULA, data, "dml", learner=learner, **QUICK).bse.d)
