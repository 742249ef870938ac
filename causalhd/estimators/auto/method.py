"""The recipe of `auto`."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.estimators import load_methods
from causalhd.estimators.auto.arm_means import arm_means
from causalhd.estimators.auto.models import Models, Terms
from causalhd.estimators.auto.naming import describe, names
from causalhd.inference import Estimate
from causalhd.inference.corrections import corrected, covariance_of
from causalhd.learners.completion import Choice, independent_rows
from causalhd.learners.focus import focus_of
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.columns import LINEAR_INSTEAD
from causalhd.learners.search.terms import Term
from causalhd.limits import require_memory
from causalhd.overlap.determined import crossed_controls, refuse_negative_weights
from causalhd.registry import REGISTRY, register, run_method
from causalhd.scores.instrument import instrumented
from causalhd.scores.propensity import Arms
from causalhd.scores.reporting import with_selection

# Of the step from the strong terms to all. With none, smooth designs kept a bias of up to one standard error; half
# overshot on the others, and added noise where overlap is poor.
FURTHER = 1 / 3
_LOOKED = 100  # times root n: the rows in which a term that matters shows, as `_terms` explains


@register(
    "auto",
    title="Automatic adjustment for the controls",
    estimands=("ate", "att", "atc", "overlap", "late", "latt", "coefficient"),
    treatments=("binary", "categorical", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb", "propensity", "sparse"),
    instrument="optional",
    selects=True,
    use_when="You have no reason to choose another: it adapts to linear and to nonlinear confounding.",
    citation="This package; the search is after Friedman (1991)",
)
def auto(design: Design, *, estimand: str, clip: float | None = None) -> Estimate:
    """The lasso method that suits the formula; and if the data show steps, bends or interactions, those too.

    Args:
        clip: The least probability that a weight divides by.
    """
    by_arm = estimand != "coefficient"
    refuse_unused(design, by_arm, clip)
    refuse_negative_weights(design)
    load_methods()  # a worker that was sent this function has loaded no other method
    name = linear_method(design, by_arm)
    options: dict[str, Any] = {"small_sample": design.sampling.small_sample, "winsorize": False}
    if by_arm:
        options["clip"] = clip
    linear = run_method(REGISTRY[name], design, estimand, 0, options)
    if design.p == 0:
        return linear
    if crossed_controls(design):  # the search would find that product, and leave nothing to compare
        return linear

    if "instruments" in linear.details and linear.weak is None:
        # Chosen again after every change of the controls, they would make the estimate jump.
        design, options = _with_instruments(design, linear.details["instruments"]), options | {"select": "controls"}
    chosen = np.flatnonzero(np.isin(design.names, linear.details["lasso_columns"]) | design.kept)
    read = np.union1d(focus_of(design), chosen)  # all the controls, unless there are thousands of codes
    searched = design.narrowed(read)
    terms = _terms(searched, read.searchsorted(chosen), by_arm, linear.params[0])
    if terms is None or terms.are_lines_in(np.flatnonzero(np.isin(searched.names, linear.details["columns"]))):
        return linear.described([f"No step, bend or interaction was found, so this is {name}."], terms={})

    if by_arm:
        estimate = _from_arm_means(design, terms, estimand, clip)
    else:
        estimate = run_method(REGISTRY[name], _expanded(design, read, terms, terms.near_misses()), estimand, 0, options)
        plain = run_method(
            REGISTRY[name], _expanded(design, read, terms.pruned(), []), estimand, 0, options | {"top_up": False}
        )
        details = {k: v for k, v in estimate.details.items() if k not in ("selected", "columns", "lasso_columns")}
        estimate = _extrapolated(replace(estimate, notes=(), details=details), plain, design.sampling)
    estimate = _beside(estimate, linear, name, design.sampling)
    if "instruments" in linear.details:
        estimate = estimate.described(instruments=estimate.details.get("instruments", linear.details["instruments"]))
    notes, found = describe(terms)
    facts = {"Terms found": f"{len({term for own in found.values() for term in own}):,}"}
    return with_selection(estimate, design, Choice(chosen, chosen)).described(notes, facts, terms=found)


def refuse_unused(design: Design, by_arm: bool, clip: float | None) -> None:
    if not by_arm and (clip is not None or design.propensity is not None):
        raise CausalError(
            "clip= and propensity= play no part in a coefficient. Leave them out.",
            {"clip": None},
            {"clip": None, "propensity": None},
        )


def _terms(design: Design, linear: Array, by_arm: bool, effect: float) -> Terms | None:
    """None if a first look finds nothing.

    A term biases by the product of its t statistics for the outcome and the assignment, over root n. One that
    matters so shows in 100 root n rows, and on large data the look reads no more.
    """
    whole, share = whole_sample(design), _LOOKED / np.sqrt(1 + independent_rows(design, design.d, by_arm))
    reads_all = share > 0.5 or design.absorbed.rank  # fixed effects are removed from all rows at once
    sample = whole if reads_all else whole.within(np.arange(design.n) < share * design.n)  # the order is random
    models = Models.of(design, sample, linear, by_arm, effect)
    if not models.look_nonlinear():
        return None
    return (models if sample is whole else Models.of(design, whole, linear, by_arm, effect)).search()


def linear_method(design: Design, by_arm: bool) -> str:
    if by_arm:
        return "lasso_aipw" if design.treatment.kind == "binary" else "farrell"
    return "lasso_iv" if design.instrument else "double_selection"


def _with_instruments(design: Design, labels: list[str]) -> Design:
    part = design.assignment
    columns = part.columns[:, [part.labels.index(label) for label in labels]]
    return replace(design, instrument=replace(part, columns=columns, labels=tuple(labels)))


def _beside(estimate: Estimate, linear: Estimate, name: str, sampling: Sampling) -> Estimate:
    """Show the linear estimate too, and point it out if the terms found move it by more than half its error."""
    value, error = linear.params[0], np.sqrt(covariance_of(linear, sampling)[0, 0])
    estimate = estimate.described(linear_estimate=float(value), linear_std_error=float(error))
    if abs(estimate.params[0] - value) <= error / 2:
        return estimate
    note = f"Without the terms found, as {name}, the estimate is {value:.4g} (standard error {error:.3g})."
    return estimate.described([note], {"If linear": f"{value:.4g}"})


def _extrapolated(estimate: Estimate, without_weak_terms: Estimate, sampling: Sampling) -> Estimate:
    """Allow for the terms that are too weak to be found.

    They move the estimate the same way as the weakest that were found: not at all if the true function
    has few terms, and about as far again if it is smooth. So go some way further, and count half the step as error.
    """
    estimate, pruned = corrected(estimate, sampling), corrected(without_weak_terms, sampling)

    def further(own: Any, other: Any) -> Any:
        return None if own is None else own + FURTHER * (own - other)

    means = None
    if estimate.arm_means is not None and pruned.arm_means is not None:
        means = _extrapolated(estimate.arm_means, pruned.arm_means, sampling)
    return replace(
        estimate,
        params=further(estimate.params, pruned.params),
        influence=further(estimate.influence, pruned.influence),
        between=further(estimate.between, pruned.between),
        covariance=sampling.sandwich(further(estimate.inflated, pruned.inflated)),
        shift=estimate.params - pruned.params,
        arm_means=means,
    )


def _from_arm_means(design: Design, terms: Terms, estimand: str, clip: float | None) -> Estimate:
    arms = Arms.of(design, estimand)
    responses = [design.y, design.d] if design.instrument else [design.y]
    plain = arm_means(terms.pruned(), arms, responses, clip)
    fit = arm_means(terms, arms, responses, clip, design)
    effect, *first_stage = (
        _extrapolated(own, pruned, design.sampling) for own, pruned in zip(fit.effects, plain.effects)
    )
    if design.instrument:
        effect = instrumented(effect, first_stage[0], design.sampling)
    used = fit.weights + FURTHER * (fit.weights - plain.weights)
    own = used[np.arange(design.n), arms.arm]
    final = own - (used.sum(axis=1) - own) / (arms.count - 1)
    known = {"propensity": design.on_index(fit.probability[:, 1])} if arms.count == 2 else {}
    return replace(effect, weights=fit.inverse, final_weights=final).described(fit.notes, **known)


def _expanded(design: Design, read: Array, terms: Terms, candidates: list[Term]) -> Design:
    """The design with what was found in its columns `read` as kept controls, and `candidates` as further ones."""
    models = terms.models
    added = list(dict.fromkeys([*terms.shared, *candidates]))
    require_memory(16 * design.n * len(added), "The terms that auto tries", LINEAR_INSTEAD)
    sources = [read[min(term[0].column, len(read) - 1)] for term in added]
    wider = design.with_columns(list(zip(sources, names(models, added), models.columns.matrix(added).T)))
    kept = np.isin(np.arange(wider.p), [*read[models.linear], *range(design.p, design.p + len(terms.shared))])
    return replace(wider, kept=kept)
