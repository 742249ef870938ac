import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.call import Call
from causalhd.design.table import Table
from causalhd.studies.placebo import _Placebo


def real(n=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x").assign(c=np.arange(n) // 10)
    data["d"] = np.where(data.x0 + rng.normal(size=n) > 0.5, "drug", "none")
    return data.assign(y=5 * (data.d == "drug") + 3 * data.x0 + data.x1 + rng.normal(size=n))


def test_adjusting_finds_nothing_where_not_adjusting_does():
    data, rows = real(), {}
    before = data.copy()
    for formula in ("y ~ d | . - c", "y ~ d | x2"):
        rows[formula] = chd.placebo_study(formula, data, ["aipw"], replications=100).loc["aipw"]
    pd.testing.assert_frame_equal(data, before)
    assert rows["y ~ d | . - c"].coverage > 0.88
    assert abs(rows["y ~ d | . - c"].bias) < 0.5 * rows["y ~ d | . - c"].sd


def test_a_misspecified_method_is_shown_up():
    data = real().assign(y=lambda t: np.sign(t.x0) + 0.1 * t.x1)
    table = chd.placebo_study("y ~ d | x0 + x1", data, ["regression", "auto"], replications=60, confounding=2)
    assert table.rmse["auto"] < table.rmse["regression"] / 3


def test_without_confounding_it_is_an_experiment():
    table = chd.placebo_study("y ~ d", real(), "regression", replications=400, confounding=0)
    assert table.relative_rmse.iloc[0] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("treatment", ["d", "I(x2 > 1)", "x2", "C(arm)"])
def test_the_treatment_is_redrawn_from_the_controls(treatment):
    data = real().assign(arm=lambda t: t.c % 3)
    data.loc[:9, "y"] = np.nan
    placebo = _Placebo.of(Call.of(f"y ~ {treatment} | x0 + x1", "auto"), Table(data), 0.8)
    (name,), drawn = placebo.redrawn, pd.DataFrame(placebo.draw(0).data)
    pd.testing.assert_frame_equal(drawn.drop(columns=name), data.drop(columns=name))
    assert sorted(drawn[name][10:]) == sorted(data[name][10:])
    assigned = drawn.x2 > 1 if treatment.startswith("I(") else drawn[name].rank()
    assert abs(np.corrcoef(assigned, data.x0)[0, 1]) > 0.15


def test_clusters_that_were_assigned_whole_stay_whole():
    data = real().assign(d=lambda t: t.c % 2)
    placebo = _Placebo.of(Call.of("y ~ d | x0", "auto", cluster="c"), Table(data), 0.8)
    drawn = pd.DataFrame(placebo.draw(0).data)
    assert (drawn.groupby("c").d.nunique() == 1).all()
    assert (drawn.d != data.d).any()


def test_panel_methods_are_refused():
    with pytest.raises(chd.CausalError, match="not what did assumes"):
        chd.placebo_study("y ~ d", real(), "did", unit="c", time="x0")
