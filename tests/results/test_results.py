import csv
import io
import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col

import causalhd as chd
from tests import reference

DATA = reference.data("narrow")


def as_least_squares(**options):
    return chd.fit("y ~ d + x5 + x8", DATA, "double_selection", keep="x1 + x2", **options)


def test_tests_and_intervals_are_those_of_statsmodels():
    ours = as_least_squares(cluster="cluster", small_sample=False)
    model = smf.ols("y ~ d + x5 + x8 + x1 + x2", DATA)
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": DATA.cluster}, use_t=True)
    names = list(ours.params.index)
    assert ours.pvalues.to_numpy() == pytest.approx(theirs.pvalues[names].to_numpy())
    assert ours.conf_int(0.1).to_numpy() == pytest.approx(theirs.conf_int(0.1).loc[names].to_numpy())
    assert ours.t_test("d - 2*x5 = 1").pvalue == pytest.approx(theirs.t_test("d - 2*x5 = 1").pvalue)
    assert ours.t_test("d = -1e-3").effect == pytest.approx(ours.params["d"] + 0.001)
    both = "x5 = 0, x8 = 0.1"
    assert ours.wald_test(both).statistic == pytest.approx(2 * theirs.wald_test(both, scalar=True).statistic)
    assert re.search(r"\nd +[\d.]+ +[\d.]+ *\n", summary_col([ours, theirs], include_r2=False).as_text())


def test_joint_bands_and_romano_wolf_on_nearly_independent_estimates():
    result = as_least_squares()
    critical = (result.conf_int(joint=True)[1] - result.params) / result.bse
    assert critical.to_numpy() == pytest.approx(stats.norm.isf((1 - 0.95 ** (1 / 3)) / 2), abs=0.04)
    pair = result.t_test("d = 0.8, x5 = 0.1")
    stepdown = np.maximum.accumulate(1 - (1 - np.sort(pair.pvalues)) ** [2, 1])
    assert np.sort(pair.adjusted_pvalues()) == pytest.approx(stepdown, abs=0.01)
    twice = result.t_test("d = 0, 2*d = 0").conf_int(joint=True)
    assert twice.iloc[0, 0] == pytest.approx(result.conf_int().iloc[0, 0], abs=0.04 * result.bse["d"])


def test_ratios_without_controls_are_those_of_the_two_by_two_table():
    result = chd.fit("y_bin ~ d", DATA, "regression", published=True)
    events, sizes = DATA.groupby("d").y_bin.sum().to_numpy(), DATA.groupby("d").size().to_numpy()
    assert result.arm_means().params.to_numpy() == pytest.approx(events / sizes)
    for kind, rest, sign in (("risk", sizes, -1), ("odds", sizes - events, 1)):
        ratio, error = (events / rest)[1] / (events / rest)[0], np.sqrt((1 / events + sign / rest).sum())
        limits = ratio * np.exp(np.array([-1, 1]) * stats.norm.isf(0.025) * error)
        assert result.ratio(kind).params.iloc[0] == pytest.approx(ratio)
        assert result.ratio(kind).conf_int().to_numpy()[0] == pytest.approx(limits)
    with pytest.raises(chd.CausalError, match="0/1 outcome"):
        chd.fit("y ~ d", DATA, "regression").ratio("odds")


def test_users_text_stays_text_in_every_format():
    name = '=<b>&\\input{x}_%^~, "q"' + "long" * 20
    data = DATA.assign(**{name: DATA.d, name + "!": DATA.x1})
    summary = chd.fit(f"y ~ `{name}` | `{name}!`", data, "double_selection").summary()
    assert isinstance(summary, Summary)
    assert max(map(len, summary.as_text().splitlines())) <= 80
    assert "<b>" not in summary.as_html()
    assert "&lt;b&gt;&amp;" in summary.as_html()
    assert r"\input" not in summary.as_latex()
    assert r"\&\textbackslash{}input\{x\}\_\%" in summary.as_latex()
    rows = list(csv.reader(io.StringIO(summary.as_csv())))
    assert [len(row) for row in rows if row[:1] == ["'" + name]] == [7]


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e12])
def test_small_and_large_numbers_keep_their_digits(scale):
    result = chd.fit("y ~ d | x1", DATA.assign(y=scale * DATA.y), "regression")
    cells = next(line for line in str(result.summary()).splitlines() if line.startswith("d ")).split()
    assert [float(cell) for cell in cells[1:3]] == pytest.approx(
        [result.params["d"], result.bse["d"]], rel=0.005, abs=0
    )
