"""Whom to treat: the best shallow tree for a fit's scores, and what following it is worth."""

from collections.abc import Callable, Mapping, Sequence
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing, require_between, require_count
from causalhd.formula.columns import Column, level_name, rounded_or_levels
from causalhd.inference import Estimate
from causalhd.parallel import parallel_map, workers
from causalhd.results.block import Block
from causalhd.results.effects import Effects
from causalhd.results.fitted import Fitted
from causalhd.results.held_out import held_out_folds
from causalhd.results.report import Shown, summarise
from causalhd.results.rules import Condition, Feature, features_of, meeting, rule_variables, simplified
from causalhd.results.variation import contrasts_named
from causalhd.solvers.policy_tree import Leaf, arms_given, best_tree

if TYPE_CHECKING:
    from causalhd.results.summary import Summary

_DEEPEST = 3  # each level multiplies the work by the number of cuts
_COARSER = (128, 32, 8)  # values to keep of each number, tried in turn if a search of all would be slow
_QUICK = 1e8  # steps in the search for one tree: under a second
_TOO_SLOW = 3e10  # some minutes for each tree


class Policy(Shown):
    """A rule that gives each row an arm.

    Attributes:
        rules: A row for each leaf of the tree: its conditions, its arm, and its rows and share of the population.
        value: What the rule gains per row, net of cost, over giving everyone one arm. It is cross-fitted.
    """

    def __init__(
        self,
        design: Design,
        columns: Mapping[str, Column],
        leaves: Sequence[tuple[list[Condition], int]],
        weights: Array,
        value: Effects,
        notes: Sequence[str],
    ) -> None:
        self.value, self.notes, self._leaves = value, list(notes), list(leaves)
        self._treatment, self._arms = design.treatment.name, _as_values(design.treatment.levels)
        used = {own.variable: columns[own.variable] for conditions, _ in leaves for own in conditions}
        self._levels = {name: getattr(values, "categories", None) for name, values in used.items()}
        members = [meeting(conditions, used, design.n) for conditions, _ in leaves]
        self.rules = pd.DataFrame(
            {
                "rule": [" and ".join(map(str, conditions)) or "everyone" for conditions, _ in leaves],
                "arm": [self._arms[arm] for _, arm in leaves],
                "rows": [int(rows.sum()) for rows in members],
                "share": [np.average(rows, weights=weights) for rows in members],
            }
        )
        self._own = design.on_index(self._positions(used, design.n))

    def predict(self, newdata: Any = None) -> pd.Series:
        """Each row's arm, on the caller's index; by default for the rows of the fit.

        New rows need only the variables that the rules name. A row that meets no rule for lack of a value gets NaN.
        """
        positions = self._own
        if newdata is not None:
            table = Table(newdata)
            columns = {name: self._checked(name, table.column(name)) for name in self._levels}
            if not columns:  # a table has no index until a column is read
                table.raw(table.names[0])
            assert table.index is not None
            positions = pd.Series(self._positions(columns, len(table.index)), table.index)
        return positions.map(dict(enumerate(self._arms))).rename(self._treatment)

    def _checked(self, name: str, values: Column) -> Column:
        levels, values = self._levels[name], rounded_or_levels(values)
        if levels is None and isinstance(values, pd.Categorical):
            raise CausalError(f"{name!r} held numbers in the fit, and does not now. Convert it.")
        if levels is not None and len(unseen := pd.Index(values).dropna().difference(levels, sort=False)):
            raise CausalError(
                f"{name!r} has the level {level_name(unseen[0])!r}, which the fit never saw. "
                "Recode or leave out those rows."
            )
        return values

    def _positions(self, columns: Mapping[str, Column], rows: int) -> Array:
        positions = np.full(rows, np.nan)
        for conditions, arm in self._leaves:
            positions[meeting(conditions, columns, rows)] = arm
        return positions

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The rules and their value, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
        cells = [[rule, str(arm), f"{rows:,}", f"{share:.1%}"] for rule, arm, rows, share in self.rules.to_numpy()]
        blocks = [Block(["Rule", self._treatment, "rows", "share"], cells), self.value.block(alpha, heading="Gain")]
        return summarise(f"Best rule for assigning {self._treatment}", {}, blocks, self.notes + self.value.notes)


def _as_values(levels: Sequence[str]) -> list[Any]:
    """Arms are kept as text, and are handed back as the numbers or truth values that they spell."""
    if set(levels) == {"False", "True"}:
        return [level == "True" for level in levels]
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce").tolist()
    return numbers if list(map(level_name, numbers)) == list(levels) and "nan" not in levels else list(levels)


def policy(
    result: Fitted,
    scores_of: Callable[[int], Array],
    depth: int,
    cost: float | Mapping[Any, float],
    on: str | Sequence[str] | None,
    maximize: bool,
    cuts: int | None,
) -> Policy:
    design = result.design
    if not design.treatment.levels:
        raise CausalError(
            f"A rule chooses among arms, and {design.treatment.name} has none in this fit. Write it as "
            "C(...) of a few levels, with no absorb=; or for a dose, see dose_response()."
        )
    scores = np.column_stack([scores_of(k) for k in contrasts_named(result, None).values()])
    require_count("depth", depth)
    if depth > _DEEPEST:
        raise CausalError(f"An exact search goes to depth {_DEEPEST} at most. Try: result.policy(depth=2)")
    if not isinstance(maximize, bool | np.bool_):
        raise CausalError(f"maximize= must be True or False, not {maximize!r}.")
    columns, costs = rule_variables(design, on), _costs(design, cost)
    if not (features := features_of(columns)):
        raise CausalError("A rule needs controls to tell the rows apart. Add some to the formula, or name some in on=.")
    rewards = np.column_stack([np.zeros(design.n), scores if maximize else -scores]) - costs
    codes, notes = _searchable(features, rewards.shape, depth, cuts)
    folds = held_out_folds(result)
    samples = [folds != fold for fold in range(-1, folds.max() + 1)]  # all rows, then all but each fold
    with workers(None, None):
        weighted, seconds = rewards * result._weights[:, None], 1e-8 * codes.size * len(features) * len(samples)
        tree, *others = parallel_map(_grow, samples, codes, weighted, depth, seconds=seconds, label="Trees")
    value = _value(result, rewards, np.column_stack([arms_given(own, codes) for own in others]), folds)
    leaves = []
    for leaf in tree:
        path = [features[j].condition(codes[:, j] <= code, above) for j, code, above in leaf.conditions]
        leaves.append((simplified(path), leaf.arm))
    part = design.treatment
    charged = listing(f"{own:g} for {part.name} = {level}" for level, own in zip(part.levels, costs) if own)
    aim = f"{'highest' if maximize else 'lowest'} mean {design.outcome}" + (
        f", at a cost of {charged}" if charged else ""
    )
    notes.insert(0, f"Of all trees of depth {depth}, this has the {aim}. Its cuts have no test: judge it by its gain.")
    if design.instrument:
        notes.append("The effect on the rows that the instrument moves is taken to hold for all rows like them.")
    if result.run.trimmed:
        notes.append("The rule was learnt on the rows that trimming leaves, and says nothing of the others.")
    return Policy(design, columns, leaves, result._weights, value, notes)


def _grow(rows: Array, codes: Array, rewards: Array, depth: int) -> list[Leaf]:
    return best_tree(np.asfortranarray(codes[rows]), rewards[rows], depth)


def _costs(design: Design, cost: float | Mapping[Any, float]) -> Array:
    """Of each arm. One number is that of every arm but the first."""
    levels = design.treatment.levels
    given = cost if isinstance(cost, Mapping) else dict.fromkeys(levels[1:], cost)
    costs = np.zeros(len(levels))
    for arm, own in given.items():
        if level_name(arm) not in levels:
            raise CausalError(f"cost= names the arm {arm!r}, and the arms are {listing(levels)}.")
        require_between("cost", own, -np.inf)
        costs[levels.index(level_name(arm))] = own
    return costs


def _searchable(
    features: list[Feature], shape: tuple[int, ...], depth: int, cuts: int | None
) -> tuple[Array, list[str]]:
    """The features' codes, as fine as a quick search allows, and a note if some values were merged."""
    rows, arms = shape
    if cuts is not None:
        require_count("cuts", cuts)
    distinct = np.array([own.codes(rows).max() + 1 for own in features])
    coarser = _COARSER if depth == _DEEPEST else _COARSER[:1]  # a shallower search can afford the finest
    for most in (rows, *coarser) if cuts is None else (cuts + 1,):
        sizes = np.minimum(distinct, most)
        sweep = np.minimum(rows * np.log2(sizes + 1), rows + np.outer(sizes, sizes)).sum() * comb(arms, 2)
        steps = [rows * len(sizes), sweep, sweep * (sizes - 1).sum()][depth - 1]
        if steps <= _QUICK:
            break
    if cuts is None and steps > _TOO_SLOW:
        raise CausalError(
            f"A search to depth {depth} over {len(features):,} columns would take too long. Name the controls that "
            f"the rule may use in on=, or lower the depth. Try: result.policy(depth={depth - 1})"
        )
    codes = np.array([own.codes(most) for own in features]).T
    merged = [own.variable for own, count in zip(features, distinct) if count > most]
    note = f"Cuts were tried at {most - 1:,} quantiles of {listing(merged)}, and not between all values; see cuts=."
    return codes, [note] if merged else []


def _value(result: Fitted, rewards: Array, arms: Array, folds: Array) -> Effects:
    """`arms` has, for each fold, what the tree that was grown without that fold gives every row."""
    design, weights, count = result.design, result._weights[:, None], rewards.shape[1]
    under_each = np.take_along_axis(rewards, arms, axis=1)
    held_out = under_each[np.arange(design.n), folds]
    gains = np.column_stack([held_out[:, None] - rewards, rewards[:, 1:] - rewards[:, :1]])
    params = (weights * gains).mean(axis=0)
    inflation = result.estimate.inflation_of()
    scale = weights if inflation is None else weights * inflation.max(axis=1, keepdims=True)
    covariance = result.sampling.sandwich(scale * (gains - params))
    # Each fold helps to choose the others' trees, so the folds' errors are correlated as far as those trees differ.
    # Efron and Stein's inequality bounds that by the trees' scatter, and no reward varies by more than half its range.
    scatter = under_each - under_each.mean(axis=1, keepdims=True)
    size = np.linalg.norm(scatter, axis=1, keepdims=True)
    scatter *= np.minimum(size, np.ptp(under_each, axis=1, keepdims=True) / 2) / np.where(size > 0, size, 1)
    covariance[:count, :count] += np.trace(result.sampling.sandwich(scale * scatter))
    shift = None
    if result.estimate.shift is not None:  # a bias correction of an arm counts as often as the arm is given
        own = np.append(0, result.estimate.shift)
        shift = np.append(np.average(own[arms[np.arange(design.n), folds], None] - own, 0, weights[:, 0]), own[1:])
    names = [f"all {design.treatment.name} = {level}" for level in design.treatment.levels]
    if count == 2 and design.treatment.levels in (("0", "1"), ("False", "True")):
        names = ["treating no one", "treating everyone"]
    labels = [f"rule - {name}" for name in names] + [f"{name} - {names[0]}" for name in names[1:]]
    note = (
        f"Gains are per row, in units of {design.outcome}, and net of any cost. Each of {arms.shape[1]} folds is "
        "judged by the tree that was grown without it, so a rule that fits noise shows no gain."
    )
    estimate = Estimate(params, None, labels, covariance, result.df_resid, shift=shift)
    return Effects(estimate, result.sampling, "Gain from following the rule", [note], result.seed)
