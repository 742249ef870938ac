import csv
import io

import numpy as np
import pytest

import causalhd as chd
from tests import reference
from tests.contract.cases import FIRST_CASES, every


@pytest.fixture(scope="module")
def data():
    return reference.data("firms")


@pytest.fixture(scope="module")
def models(data):
    return [
        chd.fit("y ~ d | x1", data, "ols"),
        chd.fit("y ~ d | x1", data, "ols", absorb="state + year", cluster="state", weights="w"),
        chd.fit("y ~ d + d2 | x1 | z1 + z3", data, "2sls", absorb="year"),
        chd.fit("y ~ d | x1 | x2", data, "2sls"),
    ]


def cells(table):
    """Each row by its label; a row of errors follows its estimates' label with a 'se'."""
    found, above = {}, "header"
    for label, *values in filter(None, csv.reader(io.StringIO(table.as_csv()))):
        found[label or f"{above} se"], above = values, label
    return found


def test_each_cell_is_its_models_own(models, data):
    rows = cells(chd.compare(models).table(decimals=3, controls="x1"))
    assert rows["header se"] == ["(1)", "(2)", "(3)", "(4)"]
    assert rows["d"] == [f"{model.params.d:.3f}" for model in models]
    assert rows["d se"] == [*(f"[{model.bse.d:.3f}]" for model in models[:3]), "[-inf, inf]"]
    assert rows["d2"] == ["", "", f"{models[2].params.d2:.3f}", ""]
    assert rows["x1"][1] == f"{models[1].coefficients().params.x1:.3f}"
    assert rows["state fixed effects"] == ["no", "yes", "no", "no"]
    assert rows["year fixed effects"] == ["no", "yes", "yes", "no"]
    assert rows["Clusters"] == ["", "15", "", ""]
    assert rows["First-stage F"][1:3] == ["", f"{models[2].details['first_stage_f']:.1f}"]
    means = [data.y.mean(), np.average(data.y, weights=data.w), data.y.mean()]
    assert [float(mean) for mean in rows["Mean of outcome"][:3]] == pytest.approx(means, abs=1e-3)


def test_two_way_and_stratified_clusters_are_counted(data):
    schemes = {"cluster": "state + year"}, {"cluster": "firm", "strata": "g"}
    rows = cells(chd.compare([chd.fit("y ~ d", data, "ols", **scheme) for scheme in schemes]).table())
    assert rows["Clusters"] == ["12 x 15", str(len(data.groupby(["firm", "g"])))]
    assert (rows["Std. errors"], rows["Strata"]) == (["by year, state", "by firm"], ["", "g"])


def test_slopes_have_rows_of_their_own(data):
    rows = cells(chd.compare([chd.fit("y ~ d", data, "ols", absorb=a) for a in ("state[x1]", "state[[x1]]")]).table())
    assert (rows["state fixed effects"], rows["state slopes on x1"]) == (["yes", "no"], ["yes", "yes"])


def test_stars_follow_the_p_values_and_are_off_by_default(models):
    comparison = chd.compare({"strong": models[0], "weak": models[3]})
    assert "*" not in comparison.table().as_text()
    assert [cell.count("*") for cell in cells(comparison.table(stars=True))["d"]] == [3, 0]
    assert [cell.count("*") for cell in cells(comparison.table(stars=[0.05, 1e-300]))["d"]] == [1, 0]
    assert "weak in weak" in " ".join(comparison.table().notes)


def test_labels_stay_text(models):
    table = chd.compare(models).table(labels={"d": r"=<b>&\input{x}_%", "(1)": "[first]", "Rows": "N"})
    assert r"=\textless{}b\textgreater{}\&\textbackslash{}input\{x\}\_\% &" in table.as_latex()
    assert "<b>" not in table.as_html() and "&lt;b&gt;" in table.as_html()
    assert "\n'=<b>" in table.as_csv() and "\nN,500," in table.as_csv()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"labels": {"dd": "x"}}, "not in the table"), ({"controls": ["x9"]}, "no|No"), ({"stars": 5}, "stars=")],
)
def test_an_option_that_would_do_nothing_is_refused(models, options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.compare(models).table(**options)


@every(among=FIRST_CASES)
def test_every_method_makes_a_column(case):
    result = case.baseline()
    rows = cells(chd.compare([result]).table(decimals=2))
    assert rows[result.params.index[0]] == [f"{result.params.iloc[0]:.2f}"]
    assert float(rows["Mean of outcome"][0]) == pytest.approx(case.data.y.mean(), abs=1e-3)
