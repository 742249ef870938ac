import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd.learners.nodewise import Nodewise
from causalhd.solvers.sample import Sample
from tests import reference


def published(name, **options):
    case = reference.case("lasso", name)
    options |= {k: v for k, v in case["settings"].items() if k not in ("columns", "variance")}
    return chd.fit(reference.formula(case), reference.data(case["data"]), "debiased_lasso", **options), case["expected"]


@pytest.mark.parametrize("name", ["debiased_nodewise", "debiased_jm"])
def test_published_forms(name):
    result, expected = published(name)
    assert result.params.iloc[0] == pytest.approx(expected["estimate"], rel=1e-6)
    assert result.bse.iloc[0] == pytest.approx(expected["std_error"], rel=1e-6)
    assert result.details["tuning"].initial_estimate.iloc[0] == pytest.approx(0.5006228958251, rel=1e-6)


def test_javanmard_and_montanari_s_own_scaling():
    result, expected = published("debiased_jm", normalize=False)
    assert result.params.iloc[0] == pytest.approx(expected["estimate_published_form"], rel=1e-6)


def standardised(seed, n, p):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    return (x - x.mean(axis=0)) / x.std(axis=0)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 70), st.floats(0.01, 0.6))
def test_the_constrained_direction_solves_its_program(seed, p, wanted):
    x = standardised(seed, 40, p)
    direction = Nodewise(Sample(x), 0, np.zeros(p, dtype=bool))
    mu, z = direction.constrained(wanted), cp.Variable(40)
    cp.Problem(cp.Minimize(cp.sum_squares(z)), [cp.abs(x.T @ z / 40 - np.eye(p)[0]) <= mu]).solve("CLARABEL")
    assert direction.residual * (1 - mu) / direction.moment == pytest.approx(z.value, abs=2e-3)
    assert mu >= wanted


def test_zhang_and_zhang_trade_a_quarter_more_variance_for_less_bias():
    x = standardised(1, 100, 200)
    direction, found = Nodewise(Sample(x), 0, np.zeros(200, dtype=bool)), []
    for step in (lambda: direction.scaled(0.3), direction.relax):
        step()
        z = direction.residual
        found.append((z @ z / (z @ x[:, 0]) ** 2, np.abs(z @ x[:, 1:]).max() / np.linalg.norm(z)))
        assert direction.bias_factor == pytest.approx(found[-1][1])
    assert 1.1 < found[1][0] / found[0][0] <= 1.25
    assert found[1][1] < found[0][1]


@pytest.mark.parametrize("direction", ["zhang_zhang", "nodewise", "jm"])
@pytest.mark.parametrize(("variance", "kind"), [("robust", "HC3"), ("homoskedastic", "nonrobust")])
def test_with_every_control_kept_it_is_least_squares(direction, variance, kind):
    import statsmodels.formula.api as smf

    data = reference.data("narrow")
    result = chd.fit("y ~ d | x1 + x2", data, "debiased_lasso", keep="x1 + x2", direction=direction, variance=variance)
    ols = smf.ols("y ~ d + x1 + x2", data).fit(cov_type=kind)
    assert (result.params.d, result.bse.d) == pytest.approx((ols.params.d, ols.bse.d))


def test_many_coefficients_have_a_joint_band():
    data = chd.datasets.simulate("A", treatment="continuous")
    result = chd.fit(f"y ~ d + {' + '.join(f'x{j}' for j in range(1, 13))} | .", data, "debiased_lasso")
    truth, band = np.append(0.5, 1.5 / np.arange(1, 13) ** 2), result.conf_int(joint=True)
    assert ((band[0] < truth) & (truth < band[1])).all()
    assert ((band[1] - result.params) / result.bse).between(2.7, 2.95).all()  # Bonferroni's is 2.89


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mu": 0.1}, "belong to direction='jm'"),
        ({"normalize": False}, "belong to direction='jm'"),
        ({"direction": "jm", "nodewise_penalty": 0.1}, "tuned by mu"),
        ({"direction": "jm", "mu": 1}, "between 0 and 1"),
        ({"refit": False, "top_up": True}, "needs the refit"),
        ({"variance": "homoskedastic", "cluster": "cluster"}, "independent rows"),
    ],
)
def test_options_that_conflict(options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit("y ~ d | x1 + x2", reference.data("wide"), "debiased_lasso", **options)


@pytest.mark.parametrize("role", ["y", "d"])
@pytest.mark.parametrize("options", [{}, {"published": True}, {"direction": "jm"}])
def test_a_role_reproduced_among_many_controls(role, options):
    data = chd.datasets.simulate("B", treatment="continuous")
    with pytest.raises(chd.CausalError, match="exact linear function"):
        chd.fit("y ~ d | .", data.assign(**{role: data.x1 - data.x7}), "debiased_lasso", **options)


def test_an_interpolating_lasso_is_refused():
    with pytest.raises(chd.CausalError, match="larger initial_penalty="):
        chd.fit("y ~ d | .", chd.datasets.simulate("E"), "debiased_lasso", initial_penalty=1e-3, refit=False)
