"""Names and spellings from R and Stata work, or get the right pointer."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.contract.cases import assert_same
from tests.formula.test_formula import matrix
from tests.refusals import follow

rng = np.random.default_rng(0)
F = pd.DataFrame({"x": rng.normal(size=400), "k": rng.integers(0, 4, 400), "d": rng.integers(0, 2, 400)})
F = F.assign(y=F.d + F.x + rng.normal(size=400), g=rng.choice(["a&b", "c^d", "e"], 400), c=rng.integers(0, 40, 400))
F = F.assign(m=F.x.where(F.k > 0), word=F.g.where(F.k > 0), **{"x.1": F.x**2})


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(x > 0 & k > 1)", (F.x > 0) & (F.k > 1)),
        ("I(x > 0 | k == 1 & d == 1)", (F.x > 0) | ((F.k == 1) & (F.d == 1))),
        ("I((x > 0) & ~(k > 1))", (F.x > 0) & (F.k <= 1)),
        ("I(!k > 1 && d)", (F.k <= 1) & (F.d == 1)),
        ("I(k != 1)", F.k != 1),
        ("I(0 < x < 1)", F.x.between(0, 1)),
        ("I(-(x > 0))", -1 * (F.x > 0)),
        ("I(k %in% c(1, 2))", F.k.isin([1, 2])),
        ("I(x * k %in% 1:2)", F.x * F.k.isin([1, 2])),
        ("I(!(g %in% c('a&b', 'c^d')))", F.g == "e"),
        ("I(k not in (1, 2))", ~F.k.isin([1, 2])),
        ("I(2 * c %/% 10 %% 3)", 2 * (F.c // 10 % 3)),
        ("ifelse(x > 0, x, 0)", F.x.clip(0)),
        ("ifelse(is.na(m), mean(m, na.rm = TRUE), m)", F.m.fillna(F.m.mean())),
        ("ifelse(is.na(m), 0, 1)", F.m.notna()),
        ("I(word.fillna('none') == 'none')", F.k == 0),
        ("as.numeric(x > 0)", F.x > 0),
        ("pmax(x, 0)", F.x.clip(0)),
        ("log(x.1, 2)", np.log2(F.x**2)),
        ("splines::ns(x, 1)", F.x),
        ("poly(x, 1, raw=T)", F.x),
        ("inlist(k, 1, 2)", F.k.isin([1, 2])),
        ("c.x#c.x", F.x**2),
    ],
)
def test_expressions(term, expected):
    assert matrix(term, F).squeeze().to_numpy() == pytest.approx(expected.to_numpy(float))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("as.factor(k)", "C(k)"),
        ("i.k", "C(k)"),
        ("i(k)", "C(k)"),
        ("ib2.k", "C(k, Treatment(2))"),
        ("relevel(factor(k), ref = '2')", "C(k, Treatment(2))"),
        ("i.k##c.x", "C(k) * x"),
        ("k#d + c.x##c.x", "C(k):C(d) + x + I(x**2)"),
        ("cut(x, c(-Inf, 0, Inf))", "C(x > 0)"),
        ("bs(x, knots=c(0, 1))", "bs(x, knots=[0, 1])"),
    ],
)
def test_terms(theirs, ours):
    np.testing.assert_array_equal(matrix(theirs, F), matrix(ours, F))


@pytest.mark.parametrize("term", ["ifelse(k == 0, NA, x)", "np.where(k == 0, np.nan, x)"])
def test_a_term_may_declare_values_missing(term):
    assert_same(chd.fit(f"y ~ d | {term}", F), chd.fit("y ~ d | m", F))


def test_a_column_named_like_a_stata_prefix_is_a_column():
    assert matrix("i.k", F.assign(**{"i.k": F.x})).squeeze().tolist() == F.x.tolist()


@pytest.mark.parametrize(("theirs", "ours"), [("ATET", "att"), ("ATTE", "att"), ("ATU", "atc")])
def test_estimands(theirs, ours):
    assert chd.fit("y ~ d | x", F, "aipw", estimand=theirs).run.estimand == ours


def test_the_ato_is_the_overlap_effect_and_no_estimand_is_guessed():
    assert follow("y ~ d | x", F, "regression", estimand="ATO").run.estimand == "overlap"
    with pytest.raises(chd.CausalError, match=r"no estimand 'atm'\. The closest is the ATO"):
        chd.fit("y ~ d | x", F, estimand="ATM")


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("ebal", "calibration"),
        ("nearest", "matching"),
        ("teffects psmatch", "matching"),
        ("teffects ipw", "ipw"),
        ("ra", "regression"),
        ("npcbps", "calibration"),
        ("DoubleMLPLR", "dml"),
        ("AIPW", "aipw"),
        ("something", "auto"),
    ],
)
def test_methods(theirs, ours):
    assert follow("y ~ d | x", F, theirs).method == ours


def test_a_regression_written_without_a_bar():
    assert any("'y ~ d | x + C(k)'" in note for note in chd.fit("y ~ d + x + C(k)", F).notes)
    assert_same(follow("y ~ d + x + C(k)", F, "aipw"), chd.fit("y ~ d | x + C(k)", F, "aipw"))


G = F.assign(
    z=F.d + F.x**3,
    id=[f"p{i}" for i in range(400)],
    when=pd.Timestamp("2020-01-01"),
    code=F.k.astype(str),
    copy=2 * F.d,
    rare=F.x.where(F.c < 5),
    side=np.where(F.y > 0, "up", "down"),
    treated_only=F.x.where(F.d == 1),
    arm=F.d + 1,
    site=F.c % 2 + 2 * F.d,
    income=np.exp(F.x),
    answer=np.where(F.d == 0, "no", np.where(F.k > 0, "yes", "Yes ")),
    empty=np.nan,
)


@pytest.mark.parametrize(
    ("formula", "options", "meant", "meant_options"),
    [
        ("y ~ d | x + x^2", {}, "y ~ d | x + I(x**2)", {}),
        ("y ~ d | x + id", {}, "y ~ d | x", {}),
        ("y ~ d | when", {}, "y ~ d", {}),
        ("y ~ d | x + code", {}, "y ~ d | x + C(k)", {}),
        ("y ~ d | x + copy", {}, "y ~ d | x", {}),
        ("y ~ d | d*x", {}, "y ~ d | x", {}),
        ("y ~ d | x + log(k)", {}, "y ~ d | x + log1p(k)", {}),
        ("y ~ d | x + log(Income)", {}, "y ~ d | x", {}),
        ("y ~ d | s(x)", {}, "y ~ d | ns(x, 4)", {}),
        ("y ~ d | arctan(x)", {}, "y ~ d | np.arctan(x)", {}),
        ("y ~ d | x + treated_only", {"missing": "drop"}, "y ~ d | x", {}),
        ("y ~ d | x + m", {"missing": "raise"}, "y ~ d | x + m", {}),
        ("y ~ answer | x", {}, "y ~ d | x", {}),
        ("y ~ d | x", {"absorb": "c + empty"}, "y ~ d | x", {"absorb": "c"}),
        ("side ~ d | x", {}, "I(y > 0) ~ d | x", {}),
        ("y ~ arm | x", {"estimand": "att"}, "y ~ d | x", {"estimand": "att"}),
        ("y ~ d | x", {"cluster": "~c"}, "y ~ d | x", {"cluster": "c"}),
        ("y ~ d | x", {"vce": "cluster c"}, "y ~ d | x", {"cluster": "c"}),
        ("y ~ d | x", {"fixef": "c"}, "y ~ d | x", {"absorb": "c"}),
        ("y ~ d | x", {"absorb": "c + site"}, "y ~ d | x", {"absorb": "c"}),
        ("y ~ d | x", {"absorb": "id + c"}, "y ~ d | x", {"absorb": "c"}),
        ("y ~ x | c | d ~ z", {}, "y ~ d | x | z", {"absorb": "c"}),
    ],
)
def test_a_refusal_ends_with_the_call_that_was_meant(formula, options, meant, meant_options):
    assert_same(follow(formula, G, **options), chd.fit(meant, G, **meant_options))


def test_remedies_reach_columns_that_the_dot_brought_in():
    data = G[["y", "d", "x", "id", "code"]].reset_index()
    assert_same(follow("y ~ d | .", data), chd.fit("y ~ d | x + C(k)", G))
    assert follow("y ~ d | x + empty", G).nobs == 400


def test_fits_in_threads_leave_the_warning_filters_alone():
    big, before = pd.concat([F] * 30), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: matrix("bs(x, df=4)", big), range(40)))
    assert warnings.filters == before
