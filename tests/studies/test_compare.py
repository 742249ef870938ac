import pickle

import pytest

import causalhd as chd
from tests import reference

DATA = reference.data("narrow")


def test_each_row_is_the_method_fitted_alone_on_the_same_rows():
    data = DATA.assign(x2=DATA.x2.mask(DATA.index < 9))
    methods = ["aipw", "causal_forest", "lasso_iv", "double_selection"]
    table = chd.compare("y ~ d | x1 + x2", data, methods, num_trees=100, cluster="cluster")
    assert list(table.refusals) == ["lasso_iv"]
    for name, result in table.results.items():
        options = {"num_trees": 100} if name == "causal_forest" else {}
        alone = chd.fit("y ~ d | x1 + x2", data.dropna(), name, cluster="cluster", **options)
        assert [table.params[name], table.bse[name], result.nobs] == [alone.params["d"], alone.bse["d"], 591]
    summary = pickle.loads(pickle.dumps(table)).summary()
    assert type(summary) is type(table["aipw"].summary())
    assert all("needs an instrument" in text for text in (summary.as_csv(), summary.as_html(), summary.as_latex()))


def test_by_default_it_runs_what_suits_the_formula():
    table = chd.compare("y_iv ~ d_iv | x1 + x2 | z", DATA, num_trees=100)
    assert {"auto", "lasso_iv", "lasso_aipw", "dml"} <= set(table.results)
    assert "aipw" not in table.results | table.refusals
    panel = chd.compare("y ~ d", reference.data("panel"), unit="unit", time="time")
    assert {"arco", "fspda"} <= set(panel.results)


def test_results_and_labelled_settings():
    paper = {"method": "lasso_aipw", "published": True}
    table = chd.compare("y_arm ~ C(arm) | x1", DATA, {"plain": {"method": "regression"}, "paper": paper})
    assert list(table.params.index) == ["plain: arm[1 - 0]", "plain: arm[2 - 0]"]
    fits = [chd.fit(formula, DATA, "aipw") for formula in ("y ~ d", "y ~ d | x1")]
    assert chd.compare(fits).params.to_dict() == {"aipw (1)": fits[0].params["d"], "aipw (2)": fits[1].params["d"]}


def test_mistakes_are_errors_and_not_rows():
    for arguments, message in (
        ({"methods": ["aipv"]}, "Did you mean"),
        ({"colour": 1}, "no option 'colour'"),
        ({"methods": ["lasso_iv"]}, "Every method refused"),
        ({"cluster": "typo"}, "no column"),
    ):
        with pytest.raises(chd.CausalError, match=message):
            chd.compare("y ~ d | x1", DATA, **arguments)
