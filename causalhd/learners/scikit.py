"""A user's estimator as a learner: copied and seeded for each fit, and its predictions checked."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from causalhd.arrays import Array
from causalhd.design.design import Controls, is_binary
from causalhd.errors import CausalError
from causalhd.learners.crossfit import Split
from causalhd.learners.scikit_parts import Unsuited, fit_with, seeded_copy
from causalhd.matrices import Blocks, Matrix
from causalhd.parallel import SharedContext

# scikit-learn changes the warning filters as it works. On several threads at once, it fails to put them back.
_keeping_warning_filters = SharedContext(warnings.catch_warnings)


@dataclass(frozen=True, eq=False)
class Scikit:
    estimator: Any
    option: str
    controls: Controls | None = None
    propensity: bool = False
    config: dict[str, Any] = field(default_factory=get_config)  # it is per thread, so workers must be told
    effort = 100

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type):
            raise CausalError(
                f"{self.option}= needs an instance: write {self.estimator.__name__}().", {self.option: None}
            )
        if self._classifies:
            return
        if hasattr(self.estimator, "__sklearn_tags__") and is_classifier(self.estimator):
            raise self._refusal("gives classes but no probabilities. Wrap it in CalibratedClassifierCV")
        if self.propensity:
            raise self._refusal(
                "has no predict_proba, and a propensity is a probability. Give a classifier as "
                "propensity_learner=, or use estimand='coefficient'",
                {"propensity_learner": "lasso"},
            )

    @property
    def _classifies(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _refusal(self, fault: str, *remedies: dict[str, str]) -> CausalError:
        """The last remedy is the default learner. None drops weights or clusters, which would change the question."""
        message = f"The {type(self.estimator).__name__} given as {self.option}= {fault}."
        return CausalError(message, *remedies, {self.option: None})

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        sample = split.training
        response = y[sample.rows]
        if self._classifies and not is_binary(response):
            raise self._refusal(
                "is a classifier, and its response is not 0/1. Give outcome_learner= and propensity_learner= "
                "separately, with a regressor for each response that is not 0/1",
                {"outcome_learner": "lasso"},
            )
        weights = sample.shares[sample.rows] * sample.n
        groups = None if sample.clusters is None else sample.clusters[sample.rows]
        x, held = self._columns(sample.x, sample.rows), self._columns(sample.x, split.held)
        try:
            with _keeping_warning_filters, config_context(**self.config):
                model = seeded_copy(self.estimator, split.seed)
                target = response.astype(int) if self._classifies else response
                fit_with(model, x, target, None if np.ptp(weights) < 1e-12 else weights, groups)
                predicted = self._predict(model, held)
        except Unsuited as error:
            raise self._refusal(str(error)) from None
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise self._refusal(f"failed on a fold ({error}). Check it on its own, or use another") from error
        if not np.isfinite(predicted).all():
            raise self._refusal("predicted values that are not finite. Scale its inputs, or use another")
        if self._classifies and (predicted.min() < -1e-9 or predicted.max() > 1 + 1e-9):
            raise self._refusal("gave probabilities outside [0, 1]. Use another")
        return predicted

    def _predict(self, model: Any, x: Array) -> Array:
        if self._classifies:
            predicted = np.asarray(model.predict_proba(x))[:, list(getattr(model, "classes_", (0, 1))).index(1)]
        else:
            predicted = model.predict(x)
        return np.asarray(predicted, dtype=float).reshape(x.shape[0])

    def _columns(self, x: Matrix, rows: Array) -> Any:
        if self.controls is None:
            return x[rows]
        order = np.argsort(self.controls.positions)
        has_tags = hasattr(self.estimator, "__sklearn_tags__")
        if isinstance(x, Blocks) and has_tags and get_tags(self.estimator).input_tags.sparse:
            return x.uncentred(self.controls.centre, self.controls.scale)[rows][:, order]
        return (x[rows] * self.controls.scale + self.controls.centre)[:, order]
