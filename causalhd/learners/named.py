"""What `learner=` may be: one of our learners by name, or an estimator in scikit-learn's style."""

import importlib
from dataclasses import dataclass, field
from typing import Any

from causalhd.arrays import Array
from causalhd.design.design import Controls
from causalhd.errors import CausalError, closest, listing, nearest
from causalhd.learners.crossfit import Learner, Split
from causalhd.learners.lasso import Path, cv_lasso, lasso
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import refit

NAMES = ("lasso", "cv_lasso", "forest", "splines")
NUISANCE_PATH = Path(size=20, patience=3)  # held-out loss is flat near its minimum, so a finer grid predicts no better


@dataclass(frozen=True, eq=False)
class PostLasso:
    """The plug-in lasso and its refit."""

    kept: Array | None = None
    rule: PlugIn = field(default_factory=PlugIn)

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        fit = plug_in_lasso(split.training, y, self.rule, logistic=binary, kept=self.kept)
        return (fit if fit.separated else refit(split.training, y, fit.selected, binary)).fitted[split.held]


@dataclass(frozen=True, eq=False)
class FixedLasso:
    """The lasso at `level` times each column's standard deviation in the training rows."""

    level: float
    kept: Array | None = None

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        return lasso(split.training, y, self.level, logistic=binary, kept=self.kept).fitted[split.held]


@dataclass(frozen=True, eq=False)
class CvLasso:
    """The lasso, cross-validated within the training rows."""

    kept: Array | None = None

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        if binary and min(ones := y[split.training.rows].sum(), split.training.n - ones) < 5:
            return PostLasso(self.kept)(split, y, binary)  # too few of one class to put one in each fold
        sample, folds = (split.training, split.tuning_folds(y)) if binary else split.tuning_samples
        return cv_lasso(sample, y, folds, logistic=binary, kept=self.kept, path=NUISANCE_PATH)[0].fitted[split.held]


@dataclass(frozen=True)
class Flexible:
    """The `learn` function of a module of this package, imported on use."""

    module: str
    effort = 100

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        learn = importlib.import_module(f"causalhd.learners.{self.module}").learn
        return learn(split.training, y, binary=binary, seed=split.seed)[split.held]


def find_learner(
    choice: Any,
    option: str = "learner",
    *,
    kept: Array | None = None,
    rule: PlugIn | None = None,
    controls: Controls | None = None,
    propensity: bool = False,
) -> Learner:
    """The learner that a user's `option` stands for.

    With `controls`, a user's estimator sees the columns in their own units and in the formula's order.
    A `propensity` model must give probabilities.
    """
    if not isinstance(choice, str) and hasattr(choice, "fit"):
        from causalhd.learners.scikit import Scikit  # importing scikit-learn takes half a second

        return Scikit(choice, option, controls, propensity)
    if not isinstance(choice, str) or choice not in NAMES:
        raise CausalError(
            f"{option}= must be one of {listing(map(repr, NAMES))}, or an estimator with fit and predict, "
            f"not {choice!r}.{nearest(choice, NAMES)}",
            *({option: meant} for meant in closest(choice, NAMES) if isinstance(choice, str)),
            {option: None},
        )
    if choice == "lasso":
        return PostLasso(kept, rule or PlugIn())
    return CvLasso(kept) if choice == "cv_lasso" else Flexible(choice)
