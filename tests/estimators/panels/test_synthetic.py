import pickle

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.refusals import follow

STATES = {"unit": "state", "time": "year"}
METHODS = pytest.mark.parametrize("method", ["synth", "synthdid"])


def prop99(first=1970):
    return chd.datasets.load("prop99").query("year >= @first")


def fit(method, data=None, **options):
    return chd.fit("cigsale ~ prop99", prop99() if data is None else data, method, **STATES, **options)


def also_treating(data, **starts):
    return data.assign(prop99=data.prop99.mask(data.year >= data.state.astype(str).map(starts), 1))


def test_proposition_99():
    assert fit("synthdid").params.iloc[0] == pytest.approx(-15.6, abs=0.05)
    assert fit("synth").params.iloc[0] == pytest.approx(-19.6, abs=0.15)
    assert fit("synth").weights.index[:3].tolist() == ["Utah", "Montana", "Nevada"]


def least_squares_weights(columns, target, ridge, intercept):
    weights, level = cp.Variable(columns.shape[1], nonneg=True), cp.Variable() if intercept else 0
    loss = cp.sum_squares(columns @ weights + level - target) + ridge * cp.sum_squares(weights)
    cp.Problem(cp.Minimize(loss), [cp.sum(weights) == 1]).solve(cp.CLARABEL)
    return weights.value


@pytest.mark.parametrize("first", [1970, 1981])
@pytest.mark.parametrize("others", [{}, {"Utah": 1989, "Ohio": 1989}])
def test_the_weights_solve_the_papers_programs(first, others):
    data, treated = also_treating(prop99(first), **others), ["California", *others]
    y = data.pivot(index="year", columns="state", values="cigsale")
    target, donors = y[treated].mean(axis=1), y.drop(columns=treated)
    before, after = donors.loc[:1988].to_numpy(), donors.loc[1989:].to_numpy()
    synth, sdid = fit("synth", data, draws=2), fit("synthdid", data, draws=2)

    best = least_squares_weights(before, target.loc[:1988].to_numpy(), 0, False)
    assert synth.path.counterfactual.loc[:1988].to_numpy() == pytest.approx(before @ best, abs=0.01)

    ridge = np.sqrt(len(treated) * len(after)) * np.diff(before, axis=0).var(ddof=1) * len(before)
    units = least_squares_weights(before, target.loc[:1988].to_numpy(), ridge, True)
    periods = least_squares_weights(before.T, after.mean(axis=0), 0, True)
    assert sdid.weights[donors.columns].to_numpy() == pytest.approx(units, abs=1e-4)
    assert sdid.time_weights.to_numpy() == pytest.approx(periods, abs=1e-4)
    gap = target - donors @ units
    assert sdid.params.iloc[0] == pytest.approx(gap.loc[1989:].mean() - gap.loc[:1988] @ periods, abs=1e-3)


def test_the_error_is_the_spread_of_the_donors_own_estimates():
    data = prop99(1981).query("state < 'L'")
    rest = data.query("state != 'California'")
    effects = [
        fit("synthdid", also_treating(rest, **{state: 1989}), draws=2).params.iloc[0] for state in set(rest.state)
    ]
    result = fit("synthdid", data)
    assert result.bse.iloc[0] == pytest.approx(np.std(effects, ddof=1))
    assert sorted(result.placebo().gaps.loc[1989:].mean().iloc[1:]) == pytest.approx(sorted(effects))


@METHODS
def test_several_starts_average_each_cohorts_own_fit(method):
    data = also_treating(prop99(), Utah=1995)
    result = pickle.loads(pickle.dumps(fit(method, data, draws=20)))
    each = [fit(method, data[data.state != other], draws=2) for other in ("Utah", "California")]
    assert result.params.iloc[0] == pytest.approx(np.average([own.params.iloc[0] for own in each], weights=[12, 6]))
    pd.testing.assert_frame_equal(result.path.loc[1995], each[1].path)
    assert result.weights.sum().to_dict() == pytest.approx({1989: 1, 1995: 1})
    assert len(result.placebo().ratios) == 21
    assert len(result.plot().lines) == 4
    plt.close("all")


def test_many_treated_units_show_their_own_noise():
    data = chd.datasets.load("castle")
    noisy = data.assign(l_homicide=data.l_homicide + data.law * (data.sid % 2 - 0.5) * 4)
    quiet, loud = (chd.fit("l_homicide ~ law", own, "synthdid", unit="sid", time="year") for own in (data, noisy))
    assert quiet.details["inference"] == "jackknife"
    assert loud.bse.iloc[0] > 5 * quiet.bse.iloc[0]


def test_a_level_beyond_the_donors_is_no_effect():
    data = prop99()
    result = fit("synth", data.assign(cigsale=data.cigsale + 1000 * (data.state == "California")))
    assert result.pvalues.iloc[0] > 0.2
    assert "miss the level" in " ".join(result.notes)


def test_auto_chooses_by_shape():
    shapes = prop99(), prop99(1981), also_treating(prop99(), Utah=1989)
    assert [fit("auto", data).method for data in shapes] == ["fspda", "synthdid", "did"]


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("fspda", {}),
        ("did", {}),
        ("auto", {"weights": "year"}),
        ("synth", {"inference": "jackknife"}),
        ("synth", {"donors": ["Utah"]}),
        ("synth", {"donors": ["Utah", "Ohio", "California"]}),
        ("synthdid", {"draws": 1}),
    ],
)
def test_refusals_end_with_a_call(method, options):
    assert follow("cigsale ~ prop99", prop99(1981), method, **STATES, **options).method.startswith("synth")
