"""Data as people save it give the clean answer, or a message that names the cause."""

import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import causalhd as chd
from tests.contract.cases import assert_same
from tests.test_docs import blocks

CLEAN = (
    chd.datasets.load("nsw")
    .assign(race=lambda t: np.select([t.black == 1, t.hisp == 1], ["black", "hispanic"], "other"))
    .drop(columns=["black", "hisp"])
)


def fit(data, **options):
    return chd.fit("re78 ~ treat | . + I(age**2) + age:educ", data, "lasso_aipw", estimand="att", **options)


def read_text(reader, text, **options):
    return reader.read_csv(io.StringIO(text), **options)


def csv(data=CLEAN, **options):
    return data.to_csv(index=False, **options)


@pytest.mark.parametrize("reader", [pd, pl])
def test_csv_and_parquet(reader, tmp_path):
    CLEAN.astype({"age": "int8", "educ": "uint8", "race": "category"}).to_parquet(tmp_path / "data")
    whole = {} if reader is pd else {"infer_schema_length": None}
    blank_rows = csv() + ("," * (CLEAN.shape[1] - 1) + "\r\n") * 3
    trailing = csv().replace("\n", ",\n")
    texts = (read_text(reader, text, **whole) for text in (blank_rows, trailing))
    for data in (reader.read_parquet(tmp_path / "data"), *texts):
        assert_same(fit(data), fit(CLEAN), within=1e-9)


def test_excel(tmp_path):
    CLEAN.to_excel(tmp_path / "data.xlsx", index=False)
    assert_same(fit(pd.read_excel(tmp_path / "data.xlsx")), fit(CLEAN), within=1e-9)


def test_stata_and_spss_with_value_labels_narrow_numbers_and_blank_text(tmp_path):
    saved = CLEAN.astype({"age": "int8", "educ": "int8", "re74": "float32", "re78": "float32"})
    saved.loc[5, "race"] = ""
    labels = {"treat": {0: "control", 1: "trained"}, "marr": {0: "single", 1: "married"}}
    saved.to_stata(tmp_path / "data.dta", write_index=False, value_labels=labels)
    pyreadstat.write_sav(saved, str(tmp_path / "data.sav"), variable_value_labels=labels)
    for data in (pd.read_stata(tmp_path / "data.dta"), pd.read_spss(tmp_path / "data.sav")):
        assert_same(fit(data, treated="trained"), fit(CLEAN.drop(index=5)), within=1e-5)
        with pytest.raises(chd.CausalError, match="treated='trained'"):
            fit(data)


@pytest.mark.parametrize("name", chd.datasets.names())
def test_each_teaching_analysis_survives_each_format(name, tmp_path):
    *setup, call = blocks(chd.datasets.describe(name), "python")[0].replace("chd.fit(", "\0chd.fit(").split("\0")
    clean = chd.datasets.load(name)
    clean = clean.iloc[:: 1 + len(clean) // 3000]  # Excel is slow

    def analysed(data):
        namespace = {"chd": SimpleNamespace(fit=chd.fit, datasets=SimpleNamespace(load=lambda _: data))}
        exec("".join(setup), namespace)
        return eval(call, namespace)

    expected, path = analysed(clean), tmp_path / "data.xlsx"  # only Excel minds the suffix
    formats = [
        (
            partial(clean.to_csv, index=False, encoding="utf-8-sig"),
            pd.read_csv,
            partial(pl.read_csv, infer_schema_length=None),
        ),
        (partial(clean.to_csv, index=False, sep=";", decimal=","), partial(pd.read_csv, sep=";", decimal=",")),
        (clean.to_parquet, pd.read_parquet, pl.read_parquet),
        (
            partial(clean.to_excel, index=False, engine="openpyxl"),
            pd.read_excel,
            partial(pl.read_excel, engine="openpyxl", infer_schema_length=None),
        ),
        (partial(clean.to_stata, write_index=False), pd.read_stata),
        (lambda path: pyreadstat.write_sav(clean, str(path)), pd.read_spss),
    ]
    for write, *readers in formats:
        write(path)
        for read in readers:
            assert_same(analysed(read(path)), expected)


@pytest.mark.parametrize("stray", ["Black", " black ", "black.", "\uff42lack", "<b>black</b>"])
def test_a_stray_spelling_in_a_control_is_named(stray):
    row = CLEAN.index[CLEAN.race == "black"][0]
    assert any(repr(stray) in note for note in fit(spoilt("race", row, stray)).notes)


def spoilt(column, row, value):
    return CLEAN.assign(**{column: CLEAN[column].astype(object).mask(CLEAN.index == row, value)})


YES_NO = CLEAN.assign(treat=CLEAN.treat.map({0: "No", 1: "Yes"}).mask(CLEAN.index == 3, "yes "))
FAULTS = {
    "decimal commas": (csv(decimal=","), "is text.*decimal"),
    "thousands separators": (csv(CLEAN.assign(re74=CLEAN.re74.map("{:,.0f}".format))), "'re74' is text.*thousands"),
    "currency": (csv(CLEAN.assign(re78=CLEAN.re78.map("${:.2f}".format))), "'re78' is text"),
    "a stray mark": (csv(spoilt("educ", 7, "n.a.")), "'educ' is text.*'n.a.'"),
    "a stray mark in the treatment": (csv(spoilt("treat", 7, "?")), "'treat' has the level '\\?'"),
    "two spellings": (csv(YES_NO), "'Yes' and 'yes '"),
    "padded names": (csv(CLEAN.rename(columns={"treat": " treat"})), "Did you mean ' treat'"),
    "a saved index": (CLEAN.to_csv(), "saved row index"),
    "semicolons": (csv(sep=";"), "one column.*separator"),
    "a repeated header": (csv() + csv(), "is text"),
}


@pytest.mark.parametrize("reader", [pd, pl])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_is_ambiguous_is_named(reader, fault):
    text, message = FAULTS[fault]
    with pytest.raises(chd.CausalError, match=message):
        fit(read_text(reader, text, **({} if reader is pd else {"infer_schema_length": None})))
