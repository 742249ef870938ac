import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd.learners.group_lasso import assignment_group_lasso, multinomial_logit, outcome_group_lasso
from causalhd.learners.plug_in import PlugIn
from causalhd.solvers.by_arm import ArmLeastSquares, Multinomial
from causalhd.solvers.engine import minimise
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample
from tests import reference

EXPECTED = reference.case("lasso", "farrell_fixed")["expected"]
BIRTHWEIGHT = "bweight ~ C(msmoke) | mmarried + mage + I(mage**2) + medu + mrace + fbaby + alcohol + prenatal1"


def test_fixed_penalties():
    formula = f"y_arm ~ C(arm) | {' + '.join(reference.columns('x1..x100'))}"
    penalties = {"outcome_penalty": 0.11, "treatment_penalty": 0.06}
    result = chd.fit(formula, reference.data("wide"), "farrell", published=True, **penalties)
    for name in ("outcome_selected", "treatment_selected"):
        assert result.details[name] == EXPECTED[name]
    assert result.arm_means().params.tolist() == pytest.approx(EXPECTED["arm_means"], rel=1e-5)
    assert result.params.tolist() == pytest.approx(EXPECTED["estimate"], rel=1e-5)
    assert result.bse.tolist() == pytest.approx(EXPECTED["std_error"], rel=1e-5)


def test_penalised_coefficients():
    data = reference.data("wide")
    x, arm, kept = data[reference.columns("x1..x100")].to_numpy(), data.arm.to_numpy(), np.zeros(100, dtype=bool)
    sample = Sample((x - x.mean(axis=0)) / x.std(axis=0))
    arms = [sample.within(arm == k) for k in range(3)]
    outcome = outcome_group_lasso(sample, arms, data.y_arm.to_numpy(), PlugIn(), kept, 0.11)
    treatment = assignment_group_lasso(sample, arm, PlugIn(), kept, 0.06)
    assert outcome.coef[0] / x[:, 0].std() == pytest.approx(EXPECTED["outcome_coef_x1"], rel=1e-5)
    assert treatment.coef[0] / x[:, 0].std() == pytest.approx(EXPECTED["treatment_coef_x1"], rel=1e-5)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 4), st.floats(0.01, 0.2))
def test_the_loaded_group_lasso_solves_its_program(seed, count, level):
    rng = np.random.default_rng(seed)
    x, arm, weights = rng.standard_normal((60, 8)), np.arange(60) % count, rng.uniform(0.5, 2, 60)
    y, loadings, sample = x[:, 0] * arm + rng.standard_normal(60), rng.uniform(0.5, 2, (8, count)), Sample(x, weights)
    problem = ArmLeastSquares([sample.within(arm == k) for k in range(count)], np.bincount(arm, sample.shares), y)
    problem.load(loadings)
    minimise(problem, Penalty(np.full(8, level)))
    a, b = cp.Variable(count), cp.Variable((8, count))
    loss = sum((sample.shares * (arm == k)) @ cp.square(y - a[k] - x @ b[:, k]) for k in range(count)) / 2
    cp.Problem(cp.Minimize(loss + level * cp.sum(cp.norm(cp.multiply(loadings, b), axis=1)))).solve("CLARABEL")
    assert problem.slopes == pytest.approx(b.value, abs=1e-3)


def test_separated_arms_have_no_multinomial_logit():
    x = np.linspace(-1, 1, 90)[:, None]
    with pytest.raises(Unbounded):
        multinomial_logit(Sample(x), np.arange(90) // 30, np.arange(1))


def test_effects_on_one_arm_follow_the_formula():
    from statsmodels.discrete.discrete_model import MNLogit

    data = reference.data("wide")
    options = {"keep": "x1 + x2", "estimand": "att", "treated": 2, "published": True}
    result = chd.fit("y_arm ~ C(arm) | x1 + x2", data, "farrell", **options)
    x, y, arm = np.column_stack([np.ones(len(data)), data.x1, data.x2]), data.y_arm.to_numpy(), data.arm.to_numpy()
    chance, means = MNLogit(arm, x).fit(disp=0).predict(), []
    for k in range(3):
        g = x @ np.linalg.lstsq(x[arm == k], y[arm == k])[0]
        means.append(((arm == 2) * g + chance[:, 2] / chance[:, k] * (arm == k) * (y - g)).sum() / (arm == 2).sum())
    assert result.arm_means().params.tolist() == pytest.approx(means)
    assert result.details["propensity"].to_numpy() == pytest.approx(chance)


@pytest.mark.parametrize("method", ["farrell", "dml"])
def test_birthweight_agrees_with_doubleml(method):
    result = chd.fit(BIRTHWEIGHT, chd.datasets.load("birthweight"), method, winsorize=False)  # as the peer has it
    assert (np.abs(result.params - [-186, -244, -249]) < 0.35 * result.bse).all()
    assert result.bse.tolist() == pytest.approx([46, 41, 36], rel=0.2)
    assert result.arm_means().params.iloc[0] == pytest.approx(3407, abs=3)


def test_a_known_propensity_has_no_penalty():
    with pytest.raises(chd.CausalError, match="no treatment model"):
        chd.fit("y ~ d | x1", reference.data("narrow"), "farrell", propensity=0.5, treatment_penalty=0.1)


def test_a_ridge_settles_separated_arms():
    from sklearn.linear_model import LogisticRegression

    x, arm = np.linspace(-1, 1, 90)[:, None], np.arange(90) // 30
    expected = LogisticRegression(C=0.5, tol=1e-10).fit(x, arm).predict_proba(x)
    problem = Multinomial(Sample(x), arm)
    minimise(problem, Penalty(np.zeros(1), ridge=2 / len(x)))
    probability = problem.probability.T
    assert probability == pytest.approx(expected, abs=1e-5)
