import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalhd as chd
from causalhd.inference.reassignment import Experiment
from causalhd.results.randomization import _without_controls
from tests.contract.cases import staggered


def trial(d, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(len(d))
    return pd.DataFrame({"d": d, "x": x, "y": x + rng.exponential(size=len(d))})


def run(formula, data, draws=4999, **options):
    return chd.fit(formula, data, "double_selection", **options).randomization_test(draws)


def test_it_is_the_permutation_test_of_welchs_t():
    data = trial([0] * 11 + [1] * 10)
    arms = data.y[data.d == 1], data.y[data.d == 0]
    exact = stats.permutation_test(
        arms,
        lambda a, b, axis: np.abs(stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic),
        n_resamples=np.inf,
        alternative="greater",
    )
    test, drawn = run("y ~ d", data, 400_000), run("y ~ d", data)
    assert test.enumerated and test.assignments == 352_716 and not drawn.enumerated
    assert test.statistic == pytest.approx(stats.ttest_ind(*arms, equal_var=False).statistic)
    assert test.pvalue == pytest.approx(exact.pvalue, abs=1e-5)
    assert drawn.pvalue == pytest.approx(exact.pvalue, abs=0.025)  # 3.5 standard errors at the most


@pytest.mark.parametrize("blocks", ["strata", "absorb"])
def test_pairs_get_the_sign_flipping_test(blocks):
    data = trial([0] * 3 + [1] * 3).loc[np.arange(66) % 6].assign(pair=np.arange(66) // 6, unit=np.arange(66) // 3)
    data["y"] = np.random.default_rng(0).exponential(size=66)
    gaps = np.diff(data.groupby("unit").y.mean())[::2]
    flipped = np.array(list(itertools.product([-1, 1], repeat=11))) @ gaps
    test = run("y ~ d", data, cluster="unit", **{blocks: "pair"})
    assert test.assignments == 2**11 and test.pvalue == np.mean(np.abs(flipped) >= abs(gaps.sum()) - 1e-9)


def test_it_equals_refitting_under_every_assignment_of_clusters_within_strata():
    school = np.repeat(np.arange(9), [8, 12, 9, 10, 14, 8, 9, 11, 10])
    data = trial(school).assign(school=school, s=(school >= 4) * 1, w=1 + np.arange(len(school)) % 3)
    options = {"cluster": "school", "strata": "s", "weights": "w"}
    treated = itertools.product(itertools.combinations(range(4), 2), itertools.combinations(range(4, 9), 2))
    tests = [run("y ~ d | x", data.assign(d=np.isin(school, a + b) * 1), **options) for a, b in treated]
    sizes = np.abs([test.statistic for test in tests])
    assert [test.pvalue for test in tests] == pytest.approx([np.mean(sizes >= size - 1e-9) for size in sizes])
    assert "9 whole clusters of school" in tests[0].notes[0] and "strata of s" in tests[0].notes[0]


def test_drawn_assignments_are_the_possible_ones_equally_often():
    experiment = Experiment(np.array([0, 1, 2, 0, 1, 1, 0, 2]), np.array([0, 1, 0, 1, 0, 2, 2, 2]))
    every = np.vstack(list(experiment.every()))
    batches = list(experiment.drawn(20_000, np.random.default_rng(0)))
    drawn, counts = np.unique(np.vstack(batches), axis=0, return_counts=True)
    assert len(every) == 72 and np.array_equal(np.unique(every, axis=0), drawn)
    assert stats.chisquare(counts).pvalue > 0.001
    assert experiment.has_at_most(72) and not experiment.has_at_most(71)


def test_many_controls_are_selected_without_the_treatment():
    data = trial([0, 1] * 30).join(pd.DataFrame(np.random.default_rng(1).standard_normal((60, 40))).add_prefix("v"))
    data["y"] += 3 * data.x
    fits = [chd.fit("y ~ d | .", data.assign(d=d), "double_selection") for d in (data.d, (np.arange(60) % 3 == 0) * 1)]
    first, second = (fit.design.on_index(_without_controls(fit.design)[0]) for fit in fits)
    assert np.allclose(first, second) and first.var() < data.y.var() / 5


def test_known_chances_are_blocks():
    data = trial([0, 0, 0, 1] * 10 + [0, 1, 1, 1] * 10).assign(p=np.repeat([0.25, 0.75], 40))
    data["y"] += 20 * data.p
    test = chd.fit("y ~ d", data, propensity="p").randomization_test()
    assert test.statistic == pytest.approx(run("y ~ d", data, strata="p").statistic) and test.pvalue > 0.05
    with pytest.raises(chd.CausalError, match="only 0 of 80"):
        chd.fit("y ~ d", data.assign(p=np.linspace(0.3, 0.7, 80)), propensity="p").randomization_test()


def test_several_arms_are_tested_together_whichever_is_the_reference():
    data = trial(list("abc") * 30)
    data["y"] += 1.5 * (data.d == "c")
    test = run("y ~ d | x", data)
    assert test.pvalue < 0.002
    assert run("y ~ d | x", data.replace({"d": {"a": "z"}})).statistic == pytest.approx(test.statistic)


def test_an_instrument_is_what_is_reassigned():
    data = trial([0, 1] * 100).assign(took=lambda data: data.d * (np.arange(200) % 5 > 0))
    test = chd.fit("y ~ took | x | d", data).randomization_test()
    assert test.statistic == pytest.approx(run("y ~ d | x", data).statistic) and "instrument" in str(test)


def test_it_is_seeded_blind_to_row_order_and_saved():
    data = trial([0, 1] * 40)
    result = chd.fit("y ~ d | x", data)
    test = result.randomization_test()
    assert chd.fit("y ~ d | x", data[::-1]).randomization_test().pvalue == test.pvalue
    assert result.randomization_test(seed=1).pvalue != test.pvalue
    assert pickle.loads(pickle.dumps(test)) == test


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"trim": 0.45}, {"cluster": "own + g"}], ids=str)
def test_a_refusal_ends_with_a_call_that_works(options):
    data = trial([0, 1] * 200).assign(g=np.arange(400) // 10, own=np.arange(400) % 50)
    data["x"] += 0.4 * data.d * ("trim" in options)
    with pytest.raises(chd.CausalError, match="Try: ") as refusal:
        chd.fit("y ~ d | x", data, **options).randomization_test()
    assert 0 < eval(str(refusal.value).rpartition("Try: ")[2], {"chd": chd, "data": data}).pvalue <= 1


def test_a_dose_and_a_panel_are_refused():
    with pytest.raises(chd.CausalError, match="has none"):
        run("y ~ x", trial([0, 1] * 40))
    data, formula, options = staggered()
    with pytest.raises(chd.CausalError, match="randomised"):
        chd.fit(formula, data, "did", **options).randomization_test()
