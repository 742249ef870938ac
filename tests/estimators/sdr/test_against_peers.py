import numpy as np
import pytest
from scipy.linalg import subspace_angles

from causalhd.estimators.sdr.mave import Tuning
from causalhd.estimators.sdr.models import Rows, separate_models
from causalhd.estimators.sdr.reduced_rank import sparse_reduced_rank
from causalhd.solvers.sample import Sample
from tests import reference


def standardised(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@pytest.mark.parametrize("name", ["srrr_narrow", "srrr_wide", "srrr_wider"])
def test_reduced_rank_regression_agrees_with_rrpack(name):
    case = reference.case("sdr_forest", name)
    data, names = reference.data(case["data"]), np.array(reference.columns(case["roles"]["controls"]))
    x, settings, expected = data[names].to_numpy(), case["settings"], case["expected"]
    responses = standardised(np.column_stack([data.eval(term) for term in case["roles"]["responses"]]))
    coef = sparse_reduced_rank(Sample(x), responses, settings["rank"], settings["lambda"], settings["tol"])
    sizes = np.linalg.norm(coef, axis=1)
    assert list(names[sizes > 0]) == expected["selected"]
    np.testing.assert_allclose(coef[sizes > 0], expected["coef_selected"], case["rtol"], case["atol"])
    objective = ((responses - standardised(x) @ coef) ** 2).sum() / (2 * len(x)) + settings["lambda"] * sizes.sum()
    assert objective == pytest.approx(expected["objective"], rel=case["rtol"])


@pytest.mark.parametrize("name", ["mave_narrow_linear", "mave_narrow_two_index"])
def test_the_subspace_and_its_dimension_agree_with_mave(name):
    case, data = reference.case("sdr_forest", name), reference.data("narrow")
    x, y = data[reference.columns(case["roles"]["controls"])].to_numpy(), data.y_cont.to_numpy()
    if name.endswith("two_index"):
        noise = y - 0.5 * data.d_cont.to_numpy() - 1.5 * x @ np.arange(1.0, 9) ** -2
        y = (x[:, 0] + x[:, 1]) ** 2 / 2 + 2 * np.sin((x[:, 3] - x[:, 4]) / 1.5) + noise
    rows = Rows(x, standardised(y), np.zeros(len(y)), np.arange(len(y))).take(np.argsort(y))
    (model,) = separate_models(rows, 1, Tuning(max_dim=case["settings"]["max_dim"]))
    assert model.dim == case["expected"]["dimension"]
    assert np.sin(subspace_angles(model.directions, np.array(case["expected"]["basis"])).max()) < case["max_sine"]
