import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd.design.table import Table
from causalhd.formula.matrix import Encoder
from causalhd.formula.terms import parse_terms, variables_of

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.uniform(1, 2, (60, 5)), columns=["y", "a", "b", "c", "e f"]).assign(
    d=np.arange(60) % 2, g=rng.choice(["u", "v", "w"], 60), k=rng.integers(0, 3, 60), z=rng.integers(0, 2, 60)
)


def matrix(text, data=DATA):
    table = Table(data)
    encoder = Encoder(parse_terms(text, table.names))
    values = encoder.matrix({name: table.column(name) for name in variables_of(encoder.terms)}, len(data))
    return pd.DataFrame(values, columns=encoder.names)


atoms = st.sampled_from(["a", "b", "c", "`e f`", "g", "C(k)", "log(a)", "poly(b, 2)", "I(a * c)", "bs(c, df=3)"])
formulas = st.recursive(
    atoms, lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+++:*/"), inner), max_leaves=4
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(formulas, st.sampled_from(["{}", "({} + z)**2", "{} + z - a"]))
def test_columns_equal_those_of_formulaic(inner, outer):
    text = outer.format(inner)
    theirs = formulaic.model_matrix(f"0 + {text}", DATA, ensure_full_rank=False)
    ours = matrix(text)
    assert sorted(ours.columns) == sorted(theirs.columns)
    np.testing.assert_allclose(ours, theirs[ours.columns].to_numpy(float), atol=1e-12)


def test_r_spellings():
    assert matrix("I(k^2 + 1)").iloc[:, 0].tolist() == (DATA.k**2 + 1).tolist()
    assert matrix("factor(k)").to_numpy().tolist() == matrix("C(k)").to_numpy().tolist()
    assert matrix("poly(a, 2, raw=TRUE)").iloc[:, 1].to_numpy() == pytest.approx(DATA.a**2)
    assert matrix("I((a > 0) + (b > 0))").iloc[0, 0] == 2
    assert matrix("exp10(a)").iloc[:, 0].to_numpy() == pytest.approx(10**DATA.a)
    spline = matrix("ns(a, 3)").assign(one=1.0)
    assert np.linalg.matrix_rank(spline) == np.linalg.matrix_rank(spline.assign(line=DATA.a)) == 4


def test_narrow_integers_do_not_overflow():
    data = pd.DataFrame({"u": np.int8([100, 40]), "v": np.uint8([100, 200])})
    assert matrix("I(u**2) + I(u - v) + u:v", data).to_numpy().tolist() == [[1e4, 0, 1e4], [1600, -160, 8000]]


def test_awkward_names():
    data = pd.DataFrame({"C": [0, 1], "educ.1": [1.0, 2], "class": [2, 3], "é x": [4, 9], 1: [5, 6]})
    assert matrix("C(C) + educ.1 + log(`class`) + sqrt(`é x`)", data).iloc[1].tolist() == [0, 1, 2, np.log(3), 3]
    assert list(matrix(".", data)) == ["C", "educ.1", "class", "é x", "1"]


def test_the_dot_leaves_out_every_other_role():
    data = DATA.assign(w=1.0, id=np.arange(60) // 2)
    result = chd.fit("scale(y) ~ d | . - g - k - z", data, "double_selection", weights="w", cluster="id")
    assert sorted(result.design.names) == ["a", "b", "c", "e f"]


def test_a_change_may_be_adjusted_for_its_baseline():
    change, level = (chd.fit(f"{outcome} ~ d | a + b", DATA, "regression") for outcome in ("I(y - a)", "y"))
    assert change.params["d"] == pytest.approx(level.params["d"])


def test_a_sum_of_five_thousand_terms():
    names = [f"x{j}" for j in range(5000)]
    terms = parse_terms(" + ".join(names) + " - " + " - ".join(names[1:2000]), names)
    assert len(terms) == 3001


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ d | . - typo", "no column 'typo'"),
        ("y ~ d |", "Cannot read"),
        ("y ~ d | (a + b", "Cannot read"),
        ("y ~ d | log(a b)", "Cannot read the term"),
        ("y ~ d | lag(a)", "no function lag"),
        ("y ~ d | log(g)", "'g' holds text"),
        ("y ~ d | y + a", "'y' is the outcome"),
        ("y ~ y | a", "both the outcome and the treatment"),
        ("1 ~ d", "one outcome"),
        ("d | a", "no outcome"),
        ("y ~ . | a", "only among the controls"),
        ("y ~ d | a | z | b", "3 is the most"),
        ("y ~ d | 2*a", "constant, not a term"),
        ("y ~ d | (a + b)**1.5", "whole number"),
        ("y ~ C(k, levels=[0, 1])", "leaves out 2"),
    ],
)
def test_refusals_are_plain_text(formula, message):
    with pytest.raises(chd.CausalError, match=message) as caught:
        chd.fit(formula, DATA, "double_selection")
    assert "\x1b" not in str(caught.value)


def test_new_data_reuse_the_fitted_transforms():
    design = chd.fit("y ~ d | poly(a, 2) + g + scale(b)", DATA, "double_selection").design
    new = DATA.iloc[design.rows[:4]].assign(b=lambda t: t.b.mask(np.arange(4) == 3))
    x, index = design.controls.encode(new[new.columns[::-1]])
    assert x[:3] == pytest.approx(design.x[:3])
    assert np.isnan(x).sum(axis=1).tolist() == [0, 0, 0, 1]
    assert index.equals(new.index)
    with pytest.raises(chd.CausalError, match="level 'new'"):
        design.controls.encode(new.assign(g="new"))
