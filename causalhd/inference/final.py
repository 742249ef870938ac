"""The last step of every fit: whatever a method returned gets its errors, or is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from causalhd.design import Design
from causalhd.design.absorb import within_reach
from causalhd.design.bare_formula import without_controls
from causalhd.design.seen import seen_events
from causalhd.design.sizes import fewest_events, require_clusters, require_events
from causalhd.errors import CausalError
from causalhd.inference.corrections import NoInterval, corrected
from causalhd.inference.estimate import Estimate
from causalhd.inference.rare_events import FEW_EVENTS, with_rare_events
from causalhd.inference.residuals import Residuals
from causalhd.solvers.projection import Projection


def inferred(estimate: Estimate, design: Design, *, unconfounded: bool) -> Estimate:
    is_bare = estimate.residuals is None and estimate.covariance is None and estimate.influence is not None
    if is_bare and design.clusters is not None and len(estimate.params) == len(design.assignment.labels):
        estimate = replace(estimate, residuals=_of_the_treatment(design))
    estimate = corrected(estimate, design.sampling)
    has_covariance_alone = estimate.covariance is not None and estimate.influence is None and estimate.df is None
    if has_covariance_alone and not design.sampling.is_simple:
        raise CausalError(
            "With these settings the variance is not that of a score, so it takes no strata or two-way clusters.",
            {"estimator": None, "published": None},
            {"strata": None},
        )
    if unconfounded and estimate.covariance is not None and (estimate.df is None or not design.sampling.small_sample):
        require_clusters(design)  # nothing has allowed for their being few
    if unconfounded and design.treatment.levels and design.instrument is None and seen_events(design) is not None:
        return _allowing_for_rare_events(estimate, design)
    return estimate


def _allowing_for_rare_events(estimate: Estimate, design: Design) -> Estimate:
    if fewest_events(design) >= FEW_EVENTS or estimate.covariance is None:
        return estimate
    if design.sampling.small_sample and len(estimate.params) == len(design.treatment.labels):
        return with_rare_events(estimate, design)
    require_events(design)
    return estimate


@contextmanager
def pointing_to_one_unit(design: Design) -> Iterator[None]:
    """Where the block finds that no interval exists, offer the methods for one treated unit."""
    try:
        yield
    except NoInterval as error:
        error.remedies = (*_as_one_unit(design), *error.remedies)
        raise


def _as_one_unit(design: Design) -> list[dict[str, object]]:
    """Two absorbed factors, one with a single treated level, may be a panel's units and periods."""
    absorbed = design.absorbed
    if len(absorbed.names) != 2 or absorbed.treated is None:
        return []
    if all(np.ptp(codes[absorbed.treated]) for codes in absorbed.factors):
        return []
    plain = dict.fromkeys(("absorb", "cluster", "weights", "estimand")) | without_controls(design)
    return [
        plain | {"method": method, "unit": unit, "time": time}
        for unit, time in (absorbed.names, absorbed.names[::-1])
        for method in ("fspda", "synthdid")
    ]


def _of_the_treatment(design: Design) -> Residuals:
    """A score that says nothing of its regressions is at least as fragile as the regression on the treatment."""
    columns = design.assignment.columns
    fit = Projection(np.asfortranarray(columns), design.weights)
    absorbed = within_reach(design.absorbed, design.sampling.clusterings)
    return Residuals(fit.slope_weights(columns.shape[1])[0], [fit], absorbed=absorbed)
