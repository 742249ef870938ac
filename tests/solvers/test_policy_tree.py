import numpy as np
import pytest

from causalhd.solvers.policy_tree import arms_given, best_tree


def brute_force(x, rewards, depth):
    best = rewards.sum(axis=0).max()
    for column in x.T if depth else ():
        for cut in np.unique(column)[:-1]:
            sides = column <= cut, column > cut
            best = max(best, sum(brute_force(x[side], rewards[side], depth - 1) for side in sides))
    return best


@pytest.mark.parametrize("arms", [2, 3, 4])
@pytest.mark.parametrize(("depth", "rows", "values"), [(1, 60, 60), (2, 30, 100), (2, 200, 7), (3, 40, 4)])
def test_no_tree_is_better(depth, rows, values, arms):
    rng = np.random.default_rng([depth, rows, arms])
    for _ in range(3):
        codes = np.asfortranarray(rng.integers([values, values, 2, 1], size=(rows, 4)), dtype=np.int32)
        rewards = rng.normal(size=(rows, arms))
        tree = best_tree(codes, rewards, depth)
        assert max(len(leaf.conditions) for leaf in tree) <= depth
        assert rewards[np.arange(rows), arms_given(tree, codes)].sum() == pytest.approx(
            brute_force(codes, rewards, depth)
        )


def test_a_cut_that_gains_nothing_is_not_made():
    codes = np.asfortranarray(np.random.default_rng(0).integers(9, size=(200, 3)), dtype=np.int32)
    tree = best_tree(codes, np.column_stack([np.zeros(200), codes[:, 1] - 4.5]), 3)
    assert [(leaf.conditions, leaf.arm) for leaf in tree] == [(((1, 4, False),), 0), (((1, 4, True),), 1)]
