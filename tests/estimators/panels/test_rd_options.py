"""Kernels, degrees, weights, a bandwidth for each side, and the checks of the density and the bandwidth."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest

import causalhd as chd
from tests import reference
from tests.refusals import follow

CASES = json.loads((reference.FOLDER / "cutoffs.json").read_text())


@pytest.fixture(scope="module")
def data():
    data = reference.data("rd")
    steps = {"coarse": np.floor(data.r * 100) / 100, "steps": np.floor(data.r * 32) / 32}
    return data.assign(w=1 + np.arange(len(data)) % 4, **steps)


def fit(data, formula="y ~ d", **options):
    return chd.fit(formula, data, "rd", **{"running": "r"} | options)


@pytest.mark.parametrize("case", [case for case in CASES if "formula" in case], ids=lambda case: str(case["options"]))
def test_options_match_rdrobust(data, case):
    result = fit(data, case["formula"], **case["options"])
    assert np.broadcast_to(result.bandwidth, 2) == pytest.approx(case["h"])
    assert (result.params.iloc[0], result.bse.iloc[0]) == pytest.approx((case["estimate"], case["std_error"]))


@pytest.mark.parametrize("case", [case for case in CASES if "given" in case], ids=lambda case: case["running"])
def test_the_density_test_matches_rddensity(data, case):
    test = fit(data, running=case["running"]).density_test(case["given"])
    assert test.h == pytest.approx(case["h"])
    assert [test.left, test.right] == pytest.approx(case["densities"])
    assert (test.statistic, test.pvalue) == pytest.approx((case["statistic"], case["pvalue"]))


def test_the_density_test_finds_sorting_and_allows_for_weights_and_clusters():
    data = chd.datasets.simulate("discontinuity", 8000, 1)
    thinned = data[(data.r < 0) | (data.index % 3 == 0)].assign(w=lambda t: 1 + 2 * t.d)
    assert fit(thinned).density_test().statistic < -4
    assert fit(thinned, weights="w").density_test().pvalue > 0.05
    copies = data.loc[data.index.repeat(4)].reset_index(names="copy")
    expected = fit(data).density_test(0.4).statistic
    assert fit(copies, cluster="copy").density_test(0.4).statistic == pytest.approx(expected, abs=0.05)
    with pytest.raises(chd.CausalError, match="Too few values"):
        fit(data).density_test(1e-5)


@pytest.mark.parametrize("options", [{}, {"each_side": True, "degree": 2, "weights": "w", "cluster": "cluster"}])
def test_the_bandwidth_table_and_plot_pass_through_the_fit(data, options):
    result = fit(data, "y ~ d | x1 + x2 + x3", select=True, **options)
    table = result.by_bandwidth([1e-4, 1, 2])
    assert table.loc[1, "coef":].tolist() == pytest.approx(result.summary_frame().iloc[0].tolist())
    assert np.isnan(table.coef[1e-4]) and table.std_err[2] < table.std_err[1]
    ax = result.plot("bandwidth")
    assert ax.lines[-1].get_ydata() == pytest.approx(result.params.iloc[0])
    plt.close(ax.figure)


def test_the_plot_draws_each_sides_own_polynomial(data):
    result = fit(data, degree=2, h=(0.3, 0.6), kernel="uniform")
    ax, near = result.plot(), data[data.r.between(0, 0.6)]
    x, y = ax.lines[3].get_data()
    assert (ax.lines[1].get_xdata()[-1], x[-1]) == (-0.3, 0.6)
    assert y == pytest.approx(np.polyval(np.polyfit(near.r, near.y, 2), x))
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"degree": 7}, "at most 4"), ({"h": [1, 2, 3]}, "one number, or two"), ({"h": 1, "each_side": True}, "chooses")],
)
def test_bad_options_have_remedies(data, options, message):
    assert follow("y ~ d", data, method="rd", running="r", match=message, **options).method == "rd"
