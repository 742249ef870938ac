"""What a fit of partitions answers, and what it refuses."""

import dask.dataframe as dd
import numpy as np
import pytest

import causalhd as chd
from tests.partitions.frames import ROWS, assert_close, cut, of_pieces, table
from tests.refusals import follow, pasted

FORMULA = "y ~ d | a + b + g"


def test_a_small_frame_is_fitted_in_memory():
    data = table().iloc[:1500]
    ours, theirs = chd.fit(FORMULA, cut(data), "aipw", trim=0.1), chd.fit(FORMULA, data, "aipw", trim=0.1)
    assert repr(ours) == repr(theirs) and ours.params.equals(theirs.params) and ours.weights.equals(theirs.weights)
    assert repr(chd.compare(FORMULA, cut(data), ["ipw"])) == repr(chd.compare(FORMULA, data, ["ipw"]))


def test_the_summary_and_the_tables_describe_all_the_rows(tmp_path):
    data, options = table(), {"cluster": "home", "weights": "w"}
    formula, methods = "event ~ d | a + b + g", ["ols", "lasso_aipw"]
    ours, theirs = (chd.compare(formula, own, methods, **options) for own in (cut(data), data))
    assert ours.table(decimals=3).as_text() == theirs.table(decimals=3).as_text()
    for method in methods:
        facts, expected = ours[method]._facts(), theirs[method]._facts()
        assert all(facts[name] == expected[name] for name in ("Rows", "Rows by arm", "Sampling weights", "Controls"))
    result = ours["lasso_aipw"]
    assert_close(result.ratio("odds"), theirs["lasso_aipw"].ratio("odds"), within=0.01, errors=0.01)
    result.save(tmp_path / "saved")
    loaded = chd.load(tmp_path / "saved")
    assert repr(loaded) == repr(result) and loaded.nobs == ROWS and repr(loaded.ratio()) == repr(result.ratio())
    assert (tmp_path / "saved").stat().st_size < 10_000  # it holds no rows
    assert chd.compare([loaded, theirs["ols"]]).summary_frame()["nobs"].tolist() == [ROWS, ROWS]


@pytest.mark.parametrize(
    "verb", ["balance()", "weights", "group_effects('g')", "predict()", "sensitivity()", "table_one()", "resid"]
)
def test_a_verb_that_needs_rows_says_so(verb):
    result = chd.fit(FORMULA, cut(table()), "ols")
    with pytest.raises(chd.CausalError, match=r"needs the rows.*data\.compute\(\), method='ols'"):
        eval(f"result.{verb}", {"result": result})


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"method": "dml"}),
        (FORMULA, {"trim": "auto"}),
        (FORMULA, {"missing": "impute"}),
        (FORMULA, {"missing": "dorp"}),
        (FORMULA, {"propensity": 0.5}),
        (FORMULA, {"method": "ols", "variance": "hc1"}),
        (FORMULA, {"method": "lasso_aipw", "published": True}),
        (FORMULA, {"cluster": "stat"}),
        (FORMULA, {"strata": "home"}),
        ("y ~ dose | a", {"clip": 0.1}),
        ("y + event ~ d | a", {}),
        ("y ~ d | a + I(2 * d)", {}),
    ],
)
def test_what_is_not_supported_ends_with_a_call_on_the_partitions(formula, options):
    assert "sample_rows" in follow(formula, cut(table()), **options).details


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ dose | a | b", {}), ("y ~ d | a", {"absorb": "state"}), ("y ~ d | a", {"estimand": "qte"})],
)
def test_what_only_memory_can_do_ends_with_a_call_that_collects_the_rows(formula, options):
    method = "lasso_aipw" if "estimand" in options else "auto"
    assert follow(formula, cut(table()), method, match="memory", **options).design.n == ROWS


@pytest.mark.parametrize(
    "formula",
    [
        "scale(y) ~ d | a",
        "y ~ I(dose > dose.median()) | a",
        "y ~ d | rank(a)",
        "y ~ d | I(a.groupby(state).transform('mean'))",
        "y ~ d | C(floor(1000 * a * (a > 3)))",
    ],
)
def test_a_term_that_a_sample_would_get_wrong_is_refused(formula):
    with pytest.raises(chd.CausalError, match=r"[Cc]ompute (it|the term) as a column"):
        chd.fit(formula, cut(table()), "ols")


def test_a_region_that_an_arm_lacks_is_refused_as_in_memory():
    data = table()
    data.loc[data.b > 1, "d"] = 0
    with pytest.raises(chd.CausalError, match="Where b >= "):
        chd.fit(FORMULA, data, "lasso_aipw")
    result = follow(FORMULA, cut(data), "lasso_aipw", match="In a sample of .* Where b >= ")
    assert result.estimand == "att" and result.nobs == ROWS


def test_a_level_that_an_arm_lacks_is_judged_on_all_the_rows():
    data = table()
    data.loc[:19, ["g", "d"]] = "rare", 1
    with pytest.raises(chd.CausalError, match="g = rare"):
        chd.fit(FORMULA, data, "lasso_aipw")
    assert follow(FORMULA, cut(data), "lasso_aipw", match=r"g = rare \(20 rows\) never occurs").estimand == "atc"
    ours, theirs = (chd.fit(FORMULA, own, "lasso_aipw") for own in (cut(data.iloc[17:]), data.iloc[17:]))
    assert "Overlap: g = rare (3 rows) never occurs in the arm d = 0." in set(ours.notes) & set(theirs.notes)
    assert_close(ours, theirs, within=0.05, errors=0.01)


def test_bad_values_are_refused_wherever_they_lie():
    def refusal(data, formula=FORMULA, **options):
        with pytest.raises(chd.CausalError) as error:
            chd.fit(formula, data, "ols", **options)
        return str(error.value)

    data = table()
    last = data.index == ROWS - 1
    assert "'a' has infinite" in refusal(cut(data.assign(a=data.a.mask(last, np.inf))))
    assert "negative" in refusal(cut(data.assign(w=data.w.mask(last, -1))), weights="w")
    assert "1 of 12,000 rows" in refusal(cut(data.assign(b=data.b.mask(last))), missing="raise")
    assert "numbers in some partitions" in refusal(of_pieces([data, data.astype({"a": str}).iloc[:10]]))
    as_text, unknown = data.astype({"state": str}), data.assign(state="NA")
    assert "numbers in some partitions" in refusal(of_pieces([data, as_text]), cluster="state")
    assert "'NA'" in refusal(of_pieces([unknown, as_text.replace({"state": {"0": "NA"}})]), cluster="state")
    assert "saved row index" in refusal(cut(data[["y", "d", "a"]].reset_index()), "y ~ d | .")
    assert "other rows each time" in refusal(cut(data).map_partitions(_jittered))
    for broken in (data.assign(b=data.b.mask(data.a > -1)), data.assign(g=data.index.astype(str) + "x")):
        assert pasted(refusal(cut(broken)), cut(broken)).nobs > 0


def _jittered(part):
    return part.assign(a=part.a + np.random.default_rng().normal(size=len(part)))


def test_a_dose_that_is_rarely_neither_0_nor_1_is_no_pair_of_arms():
    data = table().astype({"d": float, "event": float})
    data.loc[5, "d"] = data.loc[6, "event"] = 0.5
    ours = chd.fit("event ~ d | a", dd.from_pandas(data, 3), "double_selection")
    assert_close(ours, chd.fit("event ~ d | a", data, "double_selection"), within=1e-6, errors=1e-6)
