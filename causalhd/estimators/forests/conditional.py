"""The forest of conditional effects, in its centred form and in Wager and Athey's two."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.forests.centering import Centred
from causalhd.estimators.forests.refinement import Refined, refined
from causalhd.forest.forest import Forest
from causalhd.forest.grow import Training
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import ArmTotals, LinearMoment, Rule
from causalhd.forest.settings import Settings
from causalhd.forest.tuning import tuned
from causalhd.learners.pointwise import Pointwise, pointwise
from causalhd.learners.samples import whole_sample

_LEAST_COMPLIANCE = 0.1  # of the mean; a score divides by it, so below this one row has ten times the usual noise


@dataclass(frozen=True, eq=False)
class EffectForest:
    """The `predict` of a causal forest's `Estimate`, with all that its other verbs need."""

    centred: Centred
    y: Array  # the outcome and treatment as they are, for the variants
    d: Array
    variant: str | None
    stabilize_splits: bool
    grown: LocalFit | None = None
    given: Array | None = None  # the user's effects, in place of a forest
    refinement: list[Refined] | None = None  # of each effect

    @classmethod
    def of(cls, design: Design, centred: Centred, variant: str | None, stabilize_splits: bool) -> "EffectForest":
        if variant is not None and (design.treatment.kind != "binary" or design.instrument or not stabilize_splits):
            raise CausalError(
                f"variant={variant!r} is for a binary treatment with no instrument, and always keeps both arms "
                "in a node. Leave variant= out.",
                {"variant": None},
            )
        return cls(centred, (design.y - design.y.mean()), design.d, variant, stabilize_splits)

    @property
    def fit(self) -> LocalFit:
        if self.grown is None:
            raise CausalError("No forest was grown, since tau_hat= gave the effects. Fit without it.")
        return self.grown

    def __call__(self, x: Array | None) -> Array:
        if self.refinement is None:
            return self.honest if x is None else self.fit.predict(x)
        if x is None:
            return np.column_stack([own.held_out for own in self.refinement])
        return np.column_stack([own.at(x, forest) for own, forest in zip(self.refinement, self.fit.predict(x).T)])

    @property
    def honest(self) -> Array:
        """The effects for scores and tests. Refined ones have weights that every row's outcome helped to choose."""
        return self.fit.predict(None) if self.given is None else self.given

    def refined(self, design: Design, seed: int) -> "EffectForest":
        return replace(self, refinement=refined(self.fit, whole_sample(design), self.centred.y, self.centred.d, seed))

    def pointwise(self, design: Design, x: Array | None) -> Pointwise:
        own = pointwise(self.fit, self._moment(self.fit.forest.training.weights), whole_sample(design), x)
        return own if self.refinement is None else replace(own, refined=self(x))

    def _moment(self, weights: Array, rows: Array | slice = slice(None)) -> LinearMoment:
        return LinearMoment.slopes(self.centred.y[rows], self.centred.d[rows], self.centred.z[rows], weights)

    def tuned(self, training: Training, settings: Settings, seed: int) -> Settings:
        if self.variant is not None:
            raise CausalError("tune=True is for the centred forest. Leave out variant= or tune=.", {"tune": None})
        y, z = self.centred.y, self.centred.z
        guards, regressors = z if self.stabilize_splits else None, np.column_stack([np.ones(len(y)), z])
        return tuned(training, self._moment(training.weights), guards, y, regressors, settings, (seed, 5))

    def grow(
        self, training: Training, settings: Settings, seed: tuple[int, ...], rows: Array | None = None
    ) -> "EffectForest":
        """On all rows, or on some."""
        training, some = (training, slice(None)) if rows is None else (training.within(rows), rows)
        weights = training.weights
        if self.variant is None:
            moment, guards = self._moment(weights, some), self.centred.z[some] if self.stabilize_splits else None
            return replace(self, grown=LocalFit(Forest.grow(training, moment, settings, seed, guards), moment))
        d = self.d[some, None]
        totals = ArmTotals.of(self.y[some] / self.y.std(), d[:, 0], weights)
        rule: Rule = totals
        if self.variant == "propensity":  # its cuts never see the outcome, so all its rows can fill the leaves
            rule, settings = LinearMoment.mean(d, weights), replace(settings, honesty=False)
        values = totals.values * [self.y.std(), self.y.std(), 1, 1]
        forest = Forest.grow(training, rule, settings, seed, d)
        return replace(self, grown=LocalFit(forest, LinearMoment.mean(d, weights), values, ArmTotals.differences))

    def first_stage(self, response: Array) -> Array:
        """The instrument's effect on a centred `response` at each row, under the forest's weights."""
        forest, z = self.fit.forest, self.centred.z
        return LocalFit(forest, LinearMoment.slopes(response, z, z, forest.training.weights)).predict(None)

    def instrument_scores(self, chance: Array, seed: int) -> Array:
        """Doubly robust scores for the compliers' effect at each row, by a forest of the compliance rate."""
        centred, forest, effects = self.centred, self.fit.forest, self.honest
        moment = LinearMoment.slopes(centred.d[:, 0], centred.z, centred.z, forest.training.weights)
        settings = Settings(500, group_size=1, screen=forest.settings.screen)
        of_compliance = Forest.grow(forest.training, moment, settings, (seed, 6), centred.z)
        compliance = LocalFit(of_compliance, moment).predict(None)[:, 0]
        if (compliance / compliance.mean()).min() < _LEAST_COMPLIANCE:
            raise CausalError(
                "For some rows the instrument hardly moves the treatment, so their scores would be noise. "
                "A projection weights rows by compliance. Try: result.best_linear_projection()"
            )
        return effects[:, 0] + centred.z[:, 0] / (chance * (1 - chance) * compliance) * centred.residual(effects)
