"""The engine against its definitions, worked out by brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from causalhd.forest.binning import MISSING
from causalhd.forest.forest import Forest
from causalhd.forest.grow import Training
from causalhd.forest.leaves import little_bags
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import ArmTotals, LinearMoment
from causalhd.forest.routing import COLUMN, CUT, MISSING_LEFT
from causalhd.forest.settings import Settings
from causalhd.forest.subsample import subsamples


def problem(seed, n=160, p=3, clusters=None):
    rng = np.random.default_rng(seed)
    x, d, w = rng.standard_normal((n, p)).round(1), rng.integers(2, size=n) * 1.0, rng.uniform(0.5, 2, n)
    y = d * (x[:, 0] > 0) + rng.standard_normal(n)
    x[rng.random(n) < 0.2, 1] = np.nan
    return Training.of(x, w, clusters), x, y, d


def causal(training, y, d, **options):
    moment = LinearMoment.slopes(y, d, d, training.weights)
    return LocalFit(Forest.grow(training, moment, Settings(**options), (0,), d[:, None]), moment)


def used(grove, n):
    return np.unpackbits(grove.used, axis=1, count=n, bitorder="little").astype(bool)


def goes_left(codes, cut, missing_left):
    return np.where(codes == MISSING, bool(missing_left), codes <= cut)


@settings(derandomize=True, deadline=None, max_examples=24)
@given(st.integers(0, 10**6), st.sampled_from(["mean", "slope", "difference"]), st.sampled_from([0, 0.2]))
def test_the_root_takes_the_best_admissible_cut(seed, kind, alpha):
    training, _, y, d = problem(seed)
    rule = {
        "mean": LinearMoment.mean(y[:, None], training.weights),
        "slope": LinearMoment.slopes(y, d, d, training.weights),
        "difference": ArmTotals.of(y, d, training.weights),
    }[kind]
    # Keeping every column makes each a candidate.
    training = Training(training.bins, training.codes, training.weights, training.units, np.arange(3))
    options = Settings(num_trees=1, group_size=1, honesty=False, alpha=alpha)
    [grove] = Forest.grow(training, rule, options, (seed,), None if kind == "mean" else d[:, None]).groves
    rows = used(grove, len(y))[0]
    codes, y, d, w = training.codes[rows], y[rows], d[rows], training.weights[rows]
    label = y - np.average(y, weights=w)
    if kind == "slope":
        label = (d - np.average(d, weights=w)) * (y - np.polyval(np.polyfit(d, y, 1, w=np.sqrt(w)), d))

    def gain(left):
        sides = left, ~left
        if min(side.sum() for side in sides) < max(1, np.ceil(alpha * len(y))):
            return 0
        if kind != "mean" and min((side & (d == arm)).sum() for side in sides for arm in (0, 1)) < 5:
            return 0
        if kind != "difference":
            return sum((w @ (label * side)) ** 2 / (w @ side) for side in sides)
        effects = [np.average(y, weights=w * side * d) - np.average(y, weights=w * side * (1 - d)) for side in sides]
        return np.cov(np.where(left, *effects), aweights=w, ddof=0)

    best = max(gain(goes_left(column, cut, side)) for column in codes.T for cut in range(64) for side in (0, 1))
    root = grove.nodes[0]
    assert gain(goes_left(codes[:, root[COLUMN]], root[CUT], root[MISSING_LEFT])) == pytest.approx(best)


def test_clusters_stay_whole_and_a_group_shares_half_of_them():
    units = np.arange(300, dtype=np.uint32) % 100
    cutting, filling, _ = subsamples(units, 4, Settings(sample_fraction=0.4), np.random.default_rng(0))
    parts = [np.split(units[part.rows], part.starts[1:-1]) for part in (cutting, filling)]
    for own, other in zip(*parts):
        assert (len(own), len(set(own)), len(set(own) | set(other))) == (60, 20, 40)
    assert 40 < len(set(np.concatenate([part[tree] for part in parts for tree in (0, 1)]))) <= 50
    assert len(set(np.concatenate([part[tree] for part in parts for tree in (1, 2)]))) > 50


@pytest.mark.parametrize("prune", [True, False])
def test_predictions_solve_the_moment_under_the_weights(prune):
    training, x, y, d = problem(1, clusters=np.arange(160) // 4)
    fit = causal(training, y, d, num_trees=60, prune=prune, min_node_size=2)
    for new in (None, x[:20]):
        weights = np.vstack(list(fit.forest.weights(fit.forest.points(new), lambda block: block.toarray())))
        expected = [np.polyfit(d, y, 1, w=np.sqrt(row))[0] for row in weights]
        assert fit.predict(new)[:, 0] == pytest.approx(expected)
        if new is None:
            assert not weights[training.units[:, None] == training.units].any()
    assert fit.forest.points(x).leaves(fit.forest.groves[0]).all() == prune


def test_a_rows_outcome_moves_neither_its_own_prediction_nor_a_tree_that_it_fills():
    training, _, y, d = problem(2, p=30)
    options = {"num_trees": 2, "group_size": 1, "mtry": 10}
    before = causal(training, y, d, **options).forest.groves[0]
    filling = before.rows[: len(before.rows) // 2]
    after = causal(training, y + 5 * np.isin(np.arange(160), filling), d, **options).forest.groves[0]
    assert (after.rows[: len(filling)] == filling).all()
    assert (after.nodes[0, :3] == before.nodes[0, :3]).all()
    assert not (after.rows == before.rows).all()


def test_screening_finds_the_one_column_that_matters():
    training, x, _, d = problem(3, n=600, p=300)
    y = 2 * d * x[:, 0] + np.random.default_rng(0).standard_normal(600) - x[:, 0]
    shares = [causal(training, y, d, num_trees=40, screen=screen).forest.importance()[0] for screen in (0, 5)]
    assert shares[0] < 0.2 < 0.6 < shares[1]


def test_constant_labels_are_never_cut():
    _, x, _, _ = problem(4)
    training = Training.of(x, np.ones(len(x)), None, np.ones(3, dtype=bool))
    moment = LinearMoment.mean(np.where(x[:, :1] > 0, 0.1, 0.7), training.weights)
    [grove] = Forest.grow(training, moment, Settings(num_trees=20, mtry=3, honesty=False), (0,)).groves
    assert grove.nodes[:, COLUMN].tolist() == [0] * 20 + [-1] * 40


def test_the_imbalance_penalty_stops_cuts():
    training, _, y, d = problem(5)
    sizes = [len(causal(training, y, d, num_trees=20, imbalance_penalty=a).forest.groves[0].nodes) for a in (0, 1e3)]
    assert sizes[0] > sizes[1] == 20


def test_little_bags_give_the_mean_of_a_truncated_normal():
    groups, between, total = 50, np.array([0.3, 1.0]), np.array([2.0, 1.2])
    estimate, spread = 2 * between - total, np.maximum(between, total - between) * np.sqrt(2 / groups)
    expected = stats.truncnorm.mean(-estimate / spread, np.inf, estimate, spread)
    assert little_bags(groups * np.column_stack([np.ones(2), between, total]), 2) == pytest.approx(expected)
