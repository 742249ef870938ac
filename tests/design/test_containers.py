"""The same values give the same answer, whatever holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import causalhd as chd
from tests.contract.cases import assert_same

rng = np.random.default_rng(0)
F = pd.DataFrame({"x": rng.normal(size=360), "k": rng.integers(0, 3, 360), "d": rng.integers(0, 2, 360)})
F = F.assign(y=F.d + F.x + F.k + rng.normal(size=360), t=np.arange(360) % 6)
IDS = [None if row < 60 else row // 6 for row in range(360)]
FLOATS = np.array(IDS, dtype=float)
TEXT = [None if v is None else f"u{v}" for v in IDS]
LONG = [None if v is None else 2**60 + v for v in IDS]
ID_COLUMNS = {
    "nan in a nullable float": pd.arrays.FloatingArray(FLOATS, np.zeros(360, bool)),
    "nan in an Arrow float": pd.arrays.ArrowExtensionArray(pa.array(FLOATS)),
    "printed nan": [str(v) for v in FLOATS],
    "printed None": [str(v) for v in TEXT],
    "printed category": pd.Categorical([str(v) for v in FLOATS]),
    "blank": [v or " " for v in TEXT],
    "long list": LONG,
    "long nullable": pd.array(LONG, dtype="Int64"),
    "masked": np.ma.masked_invalid(FLOATS),
    "polars 128": pl.Series([v and v * 2**20 + 2**100 for v in IDS], dtype=pl.Int128),
    "polars categorical": pl.Series(TEXT, dtype=pl.Categorical),
    "polars enum": pl.Series(TEXT, dtype=pl.Enum([f"u{v}" for v in range(70)])),
    "dictionary": pa.array(TEXT).dictionary_encode(),
    "dictionary with a null": pa.array(TEXT).dictionary_encode(null_encoding="encode"),
    "dictionary in pandas": pd.arrays.ArrowExtensionArray(pa.array(LONG).dictionary_encode()),
}


def with_columns(**columns):
    return {name: values.to_numpy() for name, values in F.items()} | columns


@pytest.mark.parametrize("kind", ID_COLUMNS)
def test_missing_ids_are_missing_and_the_others_stay_apart(kind):
    treated = (np.arange(360) // 6 % 2) * (F.t > 2).to_numpy()
    for formula, method, options in [
        ("y ~ d | x", "double_selection", {"cluster": "id"}),
        ("y ~ d | x", "double_selection", {"absorb": "id"}),
        ("y ~ d | x", "dml", {"folds": "id", "repeats": 1}),
        ("y ~ on", "did", {"unit": "id", "time": "t"}),
    ]:
        result, expected = (
            chd.fit(formula, with_columns(id=ids, on=treated), method, **options) for ids in (ID_COLUMNS[kind], FLOATS)
        )
        assert result.nobs == 300
        assert_same(result, expected)


def test_names_that_resemble_a_missing_value_are_names():
    ids = np.array(["NA", "None", "Nan", *"abcdefghij"])[np.arange(360) % 13]
    assert chd.fit("y ~ d | x", F.assign(id=ids), cluster="id").nobs == 360


def test_groups_by_long_codes_and_by_printed_gaps():
    result = chd.fit("y ~ d | x", F)
    assert_same(result.group_effects(F.k + 2**60), result.group_effects(F.k))
    assert_same(result.group_effects(F.k.where(F.k > 0).map(str)), result.group_effects(F.k.where(F.k > 0)))


@pytest.mark.parametrize("formula", ["y ~ d | x + C(k)", "y ~ d | x + k", "y ~ C(k) | x", "y ~ k | x + C(d)"])
@pytest.mark.parametrize("origin", [2**60 + 10, -(2**62), 2**100])
def test_long_integers_keep_their_last_digits(formula, origin):
    long = {name: pl.Series([origin + v for v in F[name].tolist()], dtype=pl.Int128) for name in ("k", "d")}
    assert_same(chd.fit(formula, with_columns(**long)), chd.fit(formula, F))


def test_long_integers_in_expressions_labels_and_new_rows():
    data = F.assign(k=F.k + 2**60, d=F.d + 2**60)
    result = chd.fit(f"y ~ d | I(k == {2**60 + 1}) + I(k % 4) + k:x + log(k)", data, "aipw", treated=2**60)
    assert result.params.index[0] == f"d[{2**60} - {2**60 + 1}]"
    assert_same(result, chd.fit("y ~ d | I(k == 1) + k + k:x", F, "aipw", treated=0))
    design = result.design
    assert design.controls.encode(data.iloc[design.rows[:1]])[0] == pytest.approx(design.x[:1])


def test_series_in_a_dict_are_matched_by_label():
    data = {"y": F.y.sort_values(), "d": F.d, "x": F.x.iloc[10:]}
    assert_same(chd.fit("y ~ d | x", data), chd.fit("y ~ d | x", F.iloc[10:]))
    with pytest.raises(chd.CausalError, match="'d' has none"):
        chd.fit("y ~ d | x", data | {"d": F.d.to_numpy()})


def test_the_order_of_levels_is_the_declared_one_or_the_alphabet_s():
    arms = np.array(["placebo", "drug"])[np.sort(F.d)].tolist()
    declared = pa.Table.from_pandas(F.assign(d=pd.Categorical(arms, ["placebo", "drug"])))
    for data, label in [
        (with_columns(d=pl.Series(arms, dtype=pl.Enum(["placebo", "drug"]))), "d[drug - placebo]"),
        (declared, "d[drug - placebo]"),
        (with_columns(d=pl.Series(arms, dtype=pl.Categorical)), "d[placebo - drug]"),
        (with_columns(d=pa.array(arms).dictionary_encode()), "d[placebo - drug]"),
    ]:
        assert chd.fit("y ~ d | x", data).params.index[0] == label


def test_polars_categories_order_periods_and_need_no_c():
    months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]
    data = with_columns(u=np.arange(360) // 6, d=(np.arange(360) // 6 % 2) * (F.t > 2).to_numpy())
    named = data | {"t": pl.Series([months[t] for t in F.t], dtype=pl.Enum(months))}
    assert_same(*(chd.fit("y ~ d", pl.DataFrame(given), "did", unit="u", time="t") for given in (named, data)))
    codes = pl.Series(F.k.astype(str).tolist(), dtype=pl.Categorical)
    assert_same(chd.fit("y ~ d | k", with_columns(k=codes)), chd.fit("y ~ d | C(k)", F))


@pytest.mark.parametrize(("no", "yes"), [("No", "Yes"), ("n", "y"), ("FALSE", "TRUE"), (0, 1)])
def test_an_outcome_of_yes_and_no(no, yes):
    answers = pd.Categorical(np.where(F.y > 1, yes, no), [yes, no])
    assert_same(chd.fit("y ~ d | x", F.assign(y=answers)), chd.fit("I(y > 1) ~ d | x", F))
