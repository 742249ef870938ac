import cvxpy as cp
import numpy as np
import pytest

import causalhd as chd
from causalhd.scores.top_up import top_up
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample


@pytest.mark.parametrize(("n", "p"), [(80, 30), (40, 100), (30, 150)])
def test_it_solves_its_program_whichever_side_is_smaller(n, p):
    rng = np.random.default_rng(n)
    x, d = rng.standard_normal((n, p)), rng.standard_normal(n)
    fitted = np.column_stack([np.ones(n), d, x[:, :2]])
    weights = np.linalg.pinv(fitted)[1]
    z = x[:, 2:] - fitted @ np.linalg.lstsq(fitted, x[:, 2:])[0]
    scale, size, b = z.std(axis=0), np.linalg.norm(weights), cp.Variable(p - 2)
    smooth = (cp.sum_squares(z / scale @ b) / n + 0.1 * cp.sum_squares(b)) / 2 - weights @ x[:, 2:] / scale / size @ b
    cp.Problem(cp.Minimize(smooth + 0.6 * cp.norm1(b))).solve(solver="CLARABEL")
    ours = top_up(Sample(x), [Projection(fitted[:, 1:], np.ones(n))], weights)
    assert ours == pytest.approx(weights - size * (z / scale) @ b.value / n, abs=1e-4 * size)
    assert ours @ fitted == pytest.approx([0, 1, 0, 0], abs=1e-10)


def test_it_removes_the_bias_of_confounders_that_selection_misses():
    calls = {str(on): {"method": "double_selection", "published": True, "top_up": on} for on in (False, True)}
    table = chd.monte_carlo("C", calls, n=400, p=60, replications=40, n_jobs=1)
    assert abs(table.bias["True"]) < table.bias["False"] / 2
