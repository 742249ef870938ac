"""Getting seeds, weights and clusters to the parts of a scikit-learn estimator: steps, members, splitters, scorers."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaseEnsemble, VotingClassifier, VotingRegressor
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from causalhd.arrays import Array

_PASS_ON_EVERY_ROW = (Pipeline, TransformedTargetRegressor, VotingClassifier, VotingRegressor)


class Unsuited(Exception):
    """The estimator cannot be used with this sample. The message follows its name."""


def seeded_copy(estimator: Any, seed: int) -> Any:
    """A copy in which every part and splitter without a seed has this one."""
    model = deepcopy(clone(estimator, safe=False))  # a frozen estimator's clone is itself
    for part in _parts(model):
        if _parameters(part).get("random_state", 0) is None:
            part.set_params(random_state=seed)
        if getattr(_parameters(part).get("cv"), "random_state", 0) is None:
            _parameters(part)["cv"].random_state = seed
    return model


def fit_with(model: Any, x: Array, y: Array, weights: Array | None, groups: Array | None) -> None:
    """Fit so that every learner inside has the weights, and every splitter that asks for groups has them."""
    if groups is not None:
        _fix_folds(model, x, y, groups)
    # The splitters that are left see only some of the rows, so their groups have to travel with those rows.
    asks_for_groups = any(_splits_by_group(part) for part in _parts(model))
    if asks_for_groups and groups is None:
        raise Unsuited("makes its folds from groups, and there are none. Name them with cluster=")
    extra = {}
    if groups is not None and (asks_for_groups or has_fit_parameter(model, "groups")):
        extra["groups"] = groups
    if weights is None and not extra:
        model.fit(x, y)
        return
    # Only metadata routing reaches every part. But AdaBoost refuses to run under it, and others change their ways.
    routed = (asks_for_groups or _weights_need_routing(model)) and _can_route(model)
    with config_context(enable_metadata_routing=routed):
        if weights is not None and routed:
            _request_weights(model)
            extra["sample_weight"] = weights
        elif weights is not None:
            extra[_weight_argument(model)] = weights
        if weights is not None:
            _require_weights(model, x, y, routed)
        model.fit(x, y, **extra)


def _parameters(part: Any) -> dict[str, Any]:
    return part.get_params(deep=False) if hasattr(part, "get_params") else {}


def _estimators_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _estimators_in(item)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value


def _members(model: Any) -> list[Any]:
    """The estimators directly inside, with those that a search lists as candidates."""
    return list(_estimators_in(_parameters(model)))


def _parts(model: Any) -> Iterator[Any]:
    yield model
    for member in _members(model):
        yield from _parts(member)


def _splits_by_group(part: Any) -> bool:
    return bool(get_routing_for_object(_parameters(part).get("cv")).consumes("split", ["groups"]))


def _fix_folds(model: Any, x: Array, y: Array, groups: Array) -> None:
    """Give the folds themselves to the parts that see every row. Stacking takes groups in no other way."""
    if _splits_by_group(model):
        model.set_params(cv=list(_parameters(model)["cv"].split(x, y, groups)))
    elif isinstance(model, _PASS_ON_EVERY_ROW):
        for member in _members(model):
            _fix_folds(member, x, y, groups)


def _routing(part: Any) -> Any:
    """What it asks for or passes on; None if it cannot run under metadata routing."""
    try:
        with config_context(enable_metadata_routing=True):  # asked with routing off, RidgeCV recurses for ever
            return part.get_metadata_routing()
    except (AttributeError, NotImplementedError):
        return None


def _is_router(part: Any) -> bool:
    return isinstance(_routing(part), MetadataRouter)


def _asks_for_weights(part: Any) -> bool:
    return (routing := _routing(part)) is not None and bool(routing.consumes("fit", ["sample_weight"]))


def _is_search(part: Any) -> bool:
    return hasattr(part, "refit") and hasattr(part, "estimator")


def _weights_need_routing(model: Any) -> bool:
    """To reach a search's scorer, a pipeline inside something else, or a transformer that has asked for them."""
    return any(
        _is_search(part)
        or (not _predicts(part) and _asks_for_weights(part))
        or any(isinstance(member, Pipeline) and _predicts(member) for member in _members(part))
        for part in _parts(model)
    )


def _can_route(model: Any) -> bool:
    members = _members(model)
    if members or _hides_arguments(model):
        return _is_router(model) and all(map(_can_route, members))
    return _routing(model) is not None


def _predicts(part: Any) -> bool:
    return _predicts(part.steps[-1][1]) if isinstance(part, Pipeline) else hasattr(type(part), "predict")


def _hides_arguments(part: Any) -> bool:
    """Whether sample_weight could only go into its **kwargs."""
    takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in signature(part.fit).parameters.values())
    return _predicts(part) and takes_any and not has_fit_parameter(part, "sample_weight")


def _request_weights(model: Any) -> None:
    """For whatever predicts or scores. A step that only transforms gets them if its owner has asked for that."""
    for part in _parts(model):
        if has_fit_parameter(part, "sample_weight") and hasattr(part, "set_fit_request"):
            part.set_fit_request(sample_weight=_predicts(part) or _asks_for_weights(part))
        with suppress(AttributeError, TypeError):  # it has no score, or one that leaves the request to its scorer
            part.set_score_request(sample_weight=True)
        if isinstance(part, LogisticRegressionCV):  # its default scorer, which varies by version, asks for nothing
            part.set_params(scoring=part._get_scorer())
        if _parameters(part).get("scoring") is not None:
            part.set_params(scoring=_weighted_scoring(part.scoring))


def _weighted_scoring(scoring: Any) -> Any:
    if isinstance(scoring, dict):
        return {name: _weighted_scoring(scorer) for name, scorer in scoring.items()}
    if isinstance(scoring, list | tuple | set):
        return {name: _weighted_scoring(name) for name in scoring}
    scorer = get_scorer(scoring) if scoring in get_scorer_names() else scoring
    return scorer.set_score_request(sample_weight=True) if hasattr(scorer, "set_score_request") else scorer


def _weight_argument(model: Any) -> str:
    """Without routing, a pipeline takes its last step's arguments under that step's name."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_argument(last)}"
    if _is_search(model):  # it passes its arguments on
        return _weight_argument(model.estimator)
    return "sample_weight"


def _require_weights(model: Any, x: Array, y: Array, routed: bool) -> None:
    """Refuse if any learner inside would be fitted without the weights, which scikit-learn often allows."""
    members = [model.steps[-1][1]] if isinstance(model, Pipeline) else _members(model)
    learners = list(filter(_predicts, members))
    if learners and _is_router(model) and not isinstance(model, BaseEnsemble):  # bagging can weight by resampling
        # Without routing, calibration keeps the weights from a learner that does not name them.
        must_name = isinstance(model, CalibratedClassifierCV) and not routed
        for learner in learners:
            if must_name and not has_fit_parameter(learner, "sample_weight"):
                raise _unweighted(learner)
            _require_weights(learner, x, y, routed)
    elif not has_fit_parameter(model, "sample_weight") and (routed or not _reads_hidden_weights(model, x, y)):
        raise _unweighted(model)
    elif routed and not _asks_for_weights(model):
        raise Unsuited(f"cannot be weighted: scikit-learn does not route sample_weight to {type(model).__name__} there")


def _reads_hidden_weights(model: Any, x: Array, y: Array) -> bool:
    """**kwargs may be passed on or thrown away. A fit that reads the weights fails when there are too few of them."""
    if not _hides_arguments(model):
        return False
    try:
        clone(model, safe=False).fit(x, y, sample_weight=np.ones(0))
    except Exception:
        return True
    return False


def _unweighted(learner: Any) -> Unsuited:
    return Unsuited(f"cannot be weighted: {type(learner).__name__} takes no sample_weight. Use one that does")
