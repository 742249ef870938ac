"""Better point predictions than an honest forest's, which flattens the effect and follows trends in steps.

The forest is one part of a weighted sum. The others are a lasso's trend and, if they help, small forests grown on
what the sum still misses, and a lasso that may bend. Held-out values of the parts choose the weights, by the loss of
Nie and Wager (2021): the squares of the centred outcome less the effect times the centred treatment.
"""

from dataclasses import dataclass, field

import numpy as np

from causalhd.arrays import Array
from causalhd.forest.forest import Forest
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import LinearMoment
from causalhd.forest.settings import Settings
from causalhd.learners.crossfit import TUNING_FOLDS
from causalhd.learners.folds import draw_folds
from causalhd.learners.forest import PATH, forest_means
from causalhd.learners.lasso import cv_lasso
from causalhd.learners.refit import Fit
from causalhd.parallel import generator
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

_MOST_FORESTS = 3  # on the simulated designs a third seldom helps
_LEAST_T = 2  # of a further forest's held-out slope; a lower bar admits noise where the effect is simple
_LEAF = 10  # twice the usual, since a few trees must average their noise away
_BENT = 6  # controls, which makes 57 terms: few enough to cost little where nothing bends
_KNOTS = (0.15, 0.5, 0.85)  # quantiles; the outer ones reach the tails, which leaves are too large to follow
_LEAST_WEIGHT = 0.1  # of the forest, so that rows are still ranked where nothing is shown to vary
_MOST_PULLED_IN, _ROWS_PER_PULLED_IN = 10, 100  # the wildest residuals would choose the weights; so few add no bias


@dataclass(frozen=True, eq=False)
class Trend:
    """A lasso in some `columns` of the controls, or with `knots` in their `_bends`."""

    columns: Array
    knots: Array | None
    slopes: Array

    def predict(self, x: Array) -> Array:
        own = np.nan_to_num(x[:, self.columns])
        return (own if self.knots is None else _bends(own, self.knots)) @ self.slopes


@dataclass(frozen=True, eq=False)
class Refined:
    """One effect, as `intercept` plus `weights` times the forest and each of the further `parts`."""

    intercept: float
    weights: Array
    parts: list[Trend | LocalFit]
    held_out: Array  # at the rows of the fit

    def at(self, x: Array, forest: Array) -> Array:
        """At new rows, where the first forest predicts `forest`."""
        return self.intercept + np.column_stack([forest, *(part.predict(x) for part in self.parts)]) @ self.weights


def refined(fit: LocalFit, sample: Sample, y: Array, d: Array, seed: int) -> list[Refined]:
    """For each column of the centred treatment `d`. `sample` has the controls, and the forest's weights."""
    effects = fit.predict(None)
    residual, each = y - (d * effects).sum(axis=1), []
    for k, effect in enumerate(effects.T):
        # What the other arms leave of this one, so that their errors do not pass for its effect.
        own = d[:, k] if d.shape[1] == 1 else Projection(np.delete(d, k, 1), sample.shares).residual(d[:, k])
        each.append(_one_effect(fit.forest, sample, effect, residual, own, (seed, 10, k)))
    return each


def _one_effect(
    first: Forest, sample: Sample, effect: Array, residual: Array, d: Array, seed: tuple[int, ...]
) -> Refined:
    training, main = first.training, first.settings
    mass = sample.shares * d**2 / (sample.shares @ d**2)  # each row's part in the loss
    per_unit = np.divide(1, d, out=np.zeros(len(d)), where=d != 0)
    most = np.sort(np.abs(residual))[-1 - min(_MOST_PULLED_IN, len(d) // _ROWS_PER_PULLED_IN)]
    ratios = effect + residual.clip(-most, most) * per_unit  # the loss is their squared error, weighted by `mass`
    total, folds = _Sum(ratios, mass, training.units, [effect]), draw_folds(sample, TUNING_FOLDS, generator(*seed))

    def lasso(x: Array, y: Array) -> tuple[Fit, Array]:
        fit, curve = cv_lasso(Sample(x, np.maximum(mass, 1e-12 * mass.max()), sample.clusters), y, folds, path=PATH)
        return fit, curve.held_out - fit.intercept

    line, held_out = lasso(sample.x, ratios)
    total.add(Trend(line.selected, None, line.coef), held_out)

    def add_bends() -> None:
        columns = np.argsort(-first.importance(), kind="stable")[:_BENT]
        knots = np.quantile(sample.x[:, columns], _KNOTS, axis=0)
        bends = _bends(sample.x[:, columns], knots)
        curve, held_out = lasso(bends, total.ratios)
        total.add(Trend(columns, knots, np.bincount(curve.selected, curve.coef, bends.shape[1])), held_out)

    small = Settings(
        max(50, main.num_trees // 10), mtry=main.mtry, min_node_size=_LEAF, group_size=1, screen=main.screen
    )
    for turn in range(_MOST_FORESTS):
        if turn > 0:  # the effect is intricate, so the centering has probably missed something too
            baseline = forest_means(training, (d * total.missed())[:, None], small, (*seed, turn, 0))
            total.ratios = total.ratios - baseline.predict(None)[:, 0] * per_unit
        moment = LinearMoment.slopes(d * total.missed(), d[:, None], d[:, None], training.weights)
        further = LocalFit(Forest.grow(training, moment, small, (*seed, turn, 1), d[:, None]), moment)
        held_out = further.predict(None)[:, 0]
        if not total.gains_from(held_out):
            break
        total.add(further, held_out)
        if turn == 0:  # only now, since among many idle controls those cut most would look useful even when held out
            add_bends()
    return total.with_mean(float(mass @ (effect + residual * per_unit)))


@dataclass
class _Sum:
    """The parts so far, and the `ratios` that they should predict."""

    ratios: Array
    mass: Array
    units: Array
    values: list[Array]  # held out: the first forest's, then each part's
    parts: list[Trend | LocalFit] = field(default_factory=list)

    def add(self, part: Trend | LocalFit, held_out: Array) -> None:
        self.parts.append(part)
        self.values.append(held_out)

    def with_mean(self, mean: float) -> Refined:
        """By least squares, with no weight negative. The forest's is often above 1, which undoes its flattening."""
        from scipy.optimize import nnls  # slow to import

        values, root = np.column_stack(self.values), np.sqrt(self.mass)
        columns, wanted = root[:, None] * (values - self.mass @ values), root * self.ratios
        least, unit = np.eye(len(self.values))[0] * _LEAST_WEIGHT, np.linalg.norm(wanted) or 1.0
        weights = least + nnls(columns / unit, (wanted - columns @ least) / unit)[0]
        intercept = float(mean - self.mass @ values @ weights)
        return Refined(intercept, weights, list(self.parts), intercept + values @ weights)

    def missed(self) -> Array:
        return self.ratios - self.with_mean(self.mass @ self.ratios).held_out

    def gains_from(self, held_out: Array) -> bool:
        gains = np.bincount(self.units, self.mass * (held_out - self.mass @ held_out) * self.missed())
        return bool(gains.sum() > _LEAST_T * np.linalg.norm(gains))


def _bends(x: Array, knots: Array) -> Array:
    """Each column, how far it lies above and below each of its knots, and the products of pairs."""
    one, other = np.triu_indices(x.shape[1], 1)
    beyond = [side(x - knot, 0) for knot in knots for side in (np.maximum, np.minimum)]
    return np.column_stack([x, *beyond, x[:, one] * x[:, other]])
