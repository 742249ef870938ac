import subprocess
import sys

import pytest

import causalhd as chd
from causalhd.registry import REGISTRY
from tests import reference

DATA = reference.data("narrow")


def test_mistakes_name_the_nearest_choice():
    for options, message in (
        ({"method": "lasso_aipv"}, "Did you mean 'lasso_aipw'"),
        ({"method": "lasso_aipw", "topup": False}, "Did you mean 'top_up'"),
        ({"method": "lasso_aipw", "clusters": "cluster"}, "Did you mean 'cluster'"),
        ({"method": "lasso_aipw", "refit": "unoin"}, "Did you mean 'union'"),
        ({"method": "double_selection", "estimand": "ate"}, "These would work: .*lasso_aipw"),
    ):
        with pytest.raises(chd.CausalError, match=message):
            chd.fit("y ~ d | x1", DATA, **options)


@pytest.mark.parametrize("name", chd.methods().index)
def test_every_method_documents_itself(name):
    method, text = REGISTRY[name], chd.methods(name)
    assert method.use_when
    assert method.citation
    assert all(f"{option}:" in text for option in method.options if option in method.parameters)
    assert set(method.published) <= set(method.options)


def test_an_explicit_option_overrides_the_published_one():
    formula = reference.formula(reference.case("lasso", "double_selection_wide"))
    restored = {"c": 0.8, "top_up": True, "variance": "hc3", "small_sample": True}
    result = chd.fit(formula, reference.data("wide"), "double_selection", published=True, **restored)
    assert result.summary_frame().equals(chd.fit(formula, reference.data("wide"), "double_selection").summary_frame())
    assert "published, c=0.8" in str(result.summary())


def test_a_new_process_loads_no_heavy_library_and_gives_the_same_bits():
    call = 'chd.fit("growth ~ GDP60 | . - country", chd.datasets.load("growth"), "double_selection").params.iloc[0]'
    heavy = "{'cvxpy', 'matplotlib', 'statsmodels', 'sklearn', 'scipy.stats'}"
    script = f"import sys, causalhd as chd; print(float({call}).hex(), *sys.modules.keys() & {heavy})"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [float(eval(call)).hex()]
