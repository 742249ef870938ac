import numpy as np

import causalhd as chd
from causalhd.learners.forest import learn
from causalhd.solvers.sample import Sample


def test_held_out_outcomes_are_never_seen_and_both_kinds_of_signal_are_found():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((900, 40))
    truth = x[:, :8].sum(axis=1) + 3 * (np.abs(x[:, 9]) > 1)
    y, sample = truth + rng.standard_normal(900), Sample(x, (np.arange(900) < 700) * 1.0)
    fitted = learn(sample, y, binary=False, seed=0)
    assert (learn(sample, np.where(sample.shares > 0, y, 99), binary=False, seed=0) == fitted).all()
    assert np.std((fitted - truth)[700:]) < 0.8  # 1.4 for any linear fit


def test_probabilities_of_a_rare_event_are_inside_the_unit_interval():
    rng = np.random.default_rng(1)
    x = rng.standard_normal((1000, 5))
    chances = learn(Sample(x), (x[:, 0] + rng.logistic(size=1000) > 4) * 1.0, binary=True, seed=0)
    assert 0 < chances.min() < 0.01 < 0.1 < chances.max() < 1


def test_dml_takes_the_forest_with_more_controls_than_rows():
    result = chd.fit("y ~ d | .", chd.datasets.simulate("B"), "dml", learner="forest", repeats=1)
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 1
