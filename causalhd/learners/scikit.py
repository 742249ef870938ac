"""A user's estimator as a learner: copied and seeded for each fit, and its predictions checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.design.design import Controls, is_binary
from causalhd.errors import CausalError
from causalhd.learners.crossfit import Split


@dataclass(frozen=True, eq=False)
class Scikit:
    estimator: Any
    option: str
    controls: Controls | None = None
    propensity: bool = False
    effort = 100

    def __post_init__(self) -> None:
        if isinstance(self.estimator, type):
            raise CausalError(f"{self.option}= needs an instance: write {self.estimator.__name__}().")
        if self._classifies:
            return
        if hasattr(self.estimator, "__sklearn_tags__") and _is_classifier(self.estimator):
            raise self._refusal("gives classes but no probabilities. Wrap it in CalibratedClassifierCV")
        if self.propensity:
            raise self._refusal(
                "has no predict_proba, and a propensity is a probability. Give a classifier as "
                "propensity_learner=, or use estimand='coefficient'"
            )

    @property
    def _classifies(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def _refusal(self, fault: str) -> CausalError:
        return CausalError(f"The {type(self.estimator).__name__} given as {self.option}= {fault}.")

    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        sample = split.training
        response = y[sample.rows]
        if self._classifies and not is_binary(response):
            raise self._refusal(
                "is a classifier, and its response is not 0/1. Give outcome_learner= and propensity_learner= "
                "separately, with a regressor for each response that is not 0/1"
            )
        model, weights = _seeded_copy(self.estimator, split.seed), sample.shares[sample.rows] * sample.n
        extra = {} if np.ptp(weights) < 1e-12 else {self._weight_argument(model): weights}
        x, held = self._columns(sample.x, sample.rows), self._columns(sample.x, split.held)
        try:
            model.fit(x, response.astype(int) if self._classifies else response, **extra)
            if self._classifies:
                predicted = np.asarray(model.predict_proba(held))[:, list(getattr(model, "classes_", (0, 1))).index(1)]
            else:
                predicted = model.predict(held)
            predicted = np.asarray(predicted, dtype=float).reshape(len(held))
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise self._refusal(f"failed on a fold ({error}). Check it on its own, or use another") from error
        if not np.isfinite(predicted).all():
            raise self._refusal("predicted values that are not finite. Scale its inputs, or use another")
        if self._classifies and (predicted.min() < -1e-9 or predicted.max() > 1 + 1e-9):
            raise self._refusal("gave probabilities outside [0, 1]. Use another")
        return predicted

    def _columns(self, x: Array, rows: Array) -> Array:
        if self.controls is None:
            return x[rows]
        return (x[rows] * self.controls.scale + self.controls.centre)[:, np.argsort(self.controls.positions)]

    def _weight_argument(self, model: Any) -> str:
        from sklearn.utils.validation import has_fit_parameter

        prefix = ""
        while not has_fit_parameter(model, "sample_weight"):
            if hasattr(model, "steps"):
                name, model = model.steps[-1]
                prefix += f"{name}__"
            elif hasattr(model, "refit") and hasattr(model, "estimator"):  # a search passes its arguments on
                model = model.estimator
            else:
                raise self._refusal("takes no sample_weight. Use one that does, or leave weights= out")
        return f"{prefix}sample_weight"


def _is_classifier(estimator: Any) -> bool:
    from sklearn.base import is_classifier

    return bool(is_classifier(estimator))


def _seeded_copy(estimator: Any, seed: int) -> Any:
    from sklearn.base import clone

    model = clone(estimator, safe=False)
    if hasattr(model, "get_params"):
        unset = [k for k, v in model.get_params().items() if k.split("__")[-1] == "random_state" and v is None]
        if unset:
            model.set_params(**dict.fromkeys(unset, seed))
    return model
