import re

import numpy as np
import pytest

import causalhd as chd

SHAPES = {
    "nsw": (445, 10),
    "nsw_cps": (16177, 10),
    "pension": (9275, 9),
    "nhefs": (1566, 26),
    "growth": (72, 43),
    "birthweight": (4642, 21),
    "prop99": (1209, 4),
    "castle": (550, 13),
    "elections": (13566, 9),
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_dataset_is_whole_and_described(name):
    data, text = chd.datasets.load(name), chd.datasets.describe(name)
    assert data.shape == SHAPES[name]
    assert data.notna().all(axis=None)
    assert [column for column in data if f"`{column}`" not in text] == []
    assert re.search(r"Cite: .*\(\d{4}\)", text)


@pytest.mark.parametrize(("design", "features"), [("A", {}), *(("untidy", {"number": k}) for k in range(3))])
def test_the_stated_truth_is_what_a_large_sample_shows(design, features):
    data = chd.datasets.simulate(design, n=100_000, p=4, **features)
    for estimand in ("ate", "att", "atc"):
        result = chd.fit(data.attrs["formula"], data, "regression", estimand=estimand)
        assert abs(result.params["d"] - data.attrs["truth"][estimand]) < 4 * result.bse["d"]


def test_monte_carlo_counts_misses_and_refusals():
    def biased(seed, n):
        data = chd.datasets.simulate("C", n, 3, seed)
        return data.assign(y=data.y + 5 * data.d)

    assert chd.monte_carlo(biased, ["regression"], n=100, replications=5).coverage["regression"] == 0
    serial, threaded = (
        chd.monte_carlo("A", ["aipw", "lasso_aipw"], n=100, p=60, replications=6, n_jobs=jobs) for jobs in (1, 2)
    )
    assert serial.equals(threaded)
    assert serial.refusals["aipw"] == 1
    assert np.isfinite(serial.rmse["lasso_aipw"])
    with pytest.raises(chd.CausalError, match="Did you mean 'aipw'"):
        chd.monte_carlo("A", ["aipv"])
