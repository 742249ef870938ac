"""Running a method: what is done to every design before it, and to every estimate after it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.final import inferred
from causalhd.learners.prepared import prepared
from causalhd.overlap import propensities
from causalhd.registry.method import STANDBYS, Method
from causalhd.registry.options import corrects_small_samples
from causalhd.registry.vocabulary import AVERAGES
from causalhd.scores.propensity import Arms
from causalhd.scores.sample_target import explained_by_arm


def run_method(method: Method, design: Design, estimand: str, seed: int, options: Mapping[str, Any]) -> Estimate:
    design = _for_target(method, design, estimand, options)
    # A method that names the option winsorises for itself.
    winsorized = method.selects and "winsorize" not in method.parameters and options.get("winsorize", True)
    if winsorized:
        design = prepared(design)
    small_sample = corrects_small_samples(options)
    design = design.correcting(
        small_sample=small_sample, leverage_correction=options.get("leverage_correction", small_sample)
    )
    offered = dict(options) | design.per_row | {"estimand": estimand, "seed": seed}
    try:
        estimate = method.function(design, **{k: v for k, v in offered.items() if k in method.parameters})
    except CausalError as error:
        error.last_resorts = _last_resorts(method, str(error), options)
        raise
    if not isinstance(estimate, Estimate):
        raise CausalError(f"The method {method.name} must return an Estimate, not {type(estimate).__name__}.")
    if estimate.influence is not None and len(estimate.influence) != design.n:
        raise CausalError(f"The method {method.name} must return an influence value for each of {design.n} rows.")
    if design.sampling.in_sample and "target" not in method.parameters:
        estimate = _with_explained_part(estimate, design, estimand)
    estimate = inferred(estimate, design, unconfounded=method.unconfounded)
    if "target" in method.options and estimand in AVERAGES:
        target = "sample" if design.sampling.in_sample else "population"
        estimate = replace(estimate, facts={"Target": target} | estimate.facts)
    return estimate.described(winsorized=True) if winsorized else estimate


def _for_target(method: Method, design: Design, estimand: str, options: Mapping[str, Any]) -> Design:
    """A method that runs another hands its target on with the design."""
    if options.get("target") != "sample" or design.sampling.in_sample:
        return design
    if estimand not in AVERAGES:
        averages = [name for name in method.estimands_for(design) if name in AVERAGES]
        raise CausalError(
            f"target='sample' is for an average of the rows' effects, which the estimand {estimand!r} is not.",
            *({"estimand": name} for name in averages[:1]),
            {"target": None},
        )
    return replace(design, sampling=replace(design.sampling, in_sample=True))


def _last_resorts(method: Method, message: str, options: Mapping[str, Any]) -> tuple[Mapping[str, object], ...]:
    """For the method's own refusal: without each option that it names, with no options, then by other methods."""
    if not method.unconfounded:
        return ()  # its options define the comparison, and another method would rest on another assumption
    named: list[Mapping[str, object]] = [
        {name: None} for name in dict.fromkeys(re.findall(r"(\w+)=", message)) if name in options
    ]
    plain: dict[str, object] = dict.fromkeys([*options, "published"])
    others = [plain | {"method": name} for name in STANDBYS if name != method.name]
    return (*named, *([plain] if options else []), *others)


def _with_explained_part(estimate: Estimate, design: Design, estimand: str) -> Estimate:
    """A score that does not say what the controls explain gets a model of that."""
    if estimate.influence is not None and (estimate.explained is not None or estimate.between is not None):
        return estimate
    is_plain = estimate.influence is not None and estimate.covariance is None
    of_arms = design.treatment.levels and not design.instrument and len(estimate.params) == len(design.treatment.labels)
    if is_plain and of_arms:
        chance = propensities(design)[:, 1] if estimand == "overlap" else None
        return explained_by_arm(design, Arms.of(design, estimand), chance, estimate)
    raise CausalError(
        "target='sample' needs a score for each row and a model of each arm, which this fit lacks. Where the "
        "population's effect has an interval, it holds the sample's too.",
        {"estimator": None, "published": None},
        {"augment": None, "published": None},
        {"target": None},
    )
