"""From the totals over the partitions to a result, whose facts and notes describe all the rows."""

from dataclasses import replace

import numpy as np

from causalhd.errors import CausalError, counted, listing
from causalhd.estimators.auto.naming import describe, names
from causalhd.inference import Estimate
from causalhd.inference.rare_events import FEW_EVENTS
from causalhd.learners import completion
from causalhd.partitions.choice import Choice
from causalhd.partitions.overlap import absent_levels
from causalhd.partitions.refit import Refit
from causalhd.partitions.results import PartitionedResults
from causalhd.partitions.support import NeedsMemory
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms
from causalhd.scores.reporting import target_notes, with_selection


def reported(choice: Choice, refit: Refit) -> PartitionedResults:
    call, design, sums = choice.call, choice.design, refit.sums
    rows, estimate = int(sums["rows"].sum()), _in_own_units(choice, refit.estimate)
    if not np.isfinite(estimate.params).all():
        raise CausalError("The estimate is not finite. Correct any infinite or overflowing values.")
    _require_events(choice, refit)
    notes = [*choice.survey.dropped(call.request.missing, rows), *absent_levels(choice, sums)]
    estimate = _with_facts(estimate, choice, refit).described(refit.notes)
    if call.method.selects:
        estimate = _with_terms(estimate, choice, refit)
    if sums["bounded"]:
        notes.append(f"The propensity was bounded in {counted(sums['bounded'], 'row')}; clip= sets the bound.")
    notes += target_notes(design, Arms.of(design, choice.estimand).target) if choice.by_arm else []
    run = replace(
        choice.linear.run,
        formula=call.request.formula,
        method=call.method.name,
        title=call.method.title,
        overlap=None,
        notes=[*notes, *_of_the_sample(choice)],
        arguments=call.shared_arguments,
    )
    clusters = [name for _, name in sorted(zip(refit.clusters, choice.survey.reader.clusters))]
    sources = {"weights": call.request.weights or "", "cluster": " + ".join(clusters)}
    sources["strata"] = choice.survey.reader.strata or ""
    sample = replace(choice.linear.design, sources={role: name for role, name in sources.items() if name})
    return PartitionedResults(sample, estimate, run, rows)


def _in_own_units(choice: Choice, estimate: Estimate) -> Estimate:
    regressors, count = choice.regressors, len(choice.design.treatment.labels)
    picks = np.eye(len(estimate.params)) * regressors.unit
    effects = estimate.combined(picks[:count] / regressors.d_unit[:, None])
    if not choice.by_arm:
        return effects
    means = estimate.combined(picks[count:])
    return replace(effects, arm_means=replace(means, params=means.params + regressors.origin))


def _require_events(choice: Choice, refit: Refit) -> None:
    if not (choice.regressors.is_binary and choice.design.treatment.levels):
        return
    events = np.minimum(refit.sums["events"], refit.sums["rows"] - refit.sums["events"])
    if events.min() < FEW_EVENTS:
        raise NeedsMemory(
            f"The outcome {choice.design.outcome!r} has its rarer value in {counted(int(events.min()), 'row')} of "
            f"{arm_name(choice.design, int(events.argmin()))}. With under {FEW_EVENTS}, the interval needs the rows."
        )


def _with_facts(estimate: Estimate, choice: Choice, refit: Refit) -> Estimate:
    design, regressors, sums, reader = choice.design, choice.regressors, refit.sums, choice.survey.reader
    _, mean, square, left = sums["outcome"] / sums["outcome"][0]
    facts = {"Target": choice.linear.target} if choice.linear.target else {}
    facts["Rows"] = f"{sums['rows'].sum():,}"
    if design.treatment.levels:
        totals, squares = sums["inverse"].T
        facts["Rows by arm"] = " / ".join(f"{size:,}" for size in sums["rows"])
        if choice.by_arm or design.treatment.kind == "binary":
            facts["Effective rows"] = " / ".join(f"{size:,.0f}" for size in totals**2 / squares)
    facts["Rows in sample"] = f"{design.n:,}"
    if choice.call.method.name == "ols":
        facts["R-squared"] = f"{1 - left / (square - mean**2):.3f}"
    errors, by = "robust", sorted(zip(refit.clusters, reader.clusters))
    if reader.strata is not None:
        facts |= {"Clusters": f"{by[0][0]:,} ({by[0][1]})"} if by else {}
        errors, facts["Strata"] = "stratified", f"{refit.strata:,} ({reader.strata})"
    elif len(by) == 1:
        errors = f"{by[0][0]:,} clusters ({by[0][1]})"
    elif by:
        errors, facts["Clusters"] = "two-way", f"{by[0][0]:,} x {by[1][0]:,} ({by[0][1]} + {by[1][1]})"
    moments = float(regressors.origin + regressors.unit * mean), float(regressors.unit * np.sqrt(square - mean**2))
    is_0_or_1 = bool(regressors.is_binary and (regressors.origin, regressors.unit) == (0, 1))
    return estimate.described(
        (), facts, errors=errors, outcome_moments=moments, outcome_is_0_or_1=is_0_or_1, sample_rows=design.n
    )


def _with_terms(estimate: Estimate, choice: Choice, refit: Refit) -> Estimate:
    design, regressors, terms = choice.design, refit.scoring.regressors, choice.terms
    held = completion.Choice(choice.selected, choice.held[choice.held < design.p])
    estimate = with_selection(estimate, design, held)
    controls, taken = regressors.controls, []
    for column in dict.fromkeys(own.column for own in refit.taken_in):
        if (j := column - regressors.first_control) < controls.count:
            taken.append(design.names[j] if j < design.p else controls.encoder.names[controls.positions[j]])
        elif terms is not None:
            taken += names(terms.models, [regressors.terms[column - regressors.first_term]])
    if terms is not None:
        notes, found = describe(terms)
        count = len({term for own in found.values() for term in own})
        notes = notes if count else ["No step, bend or interaction was found in the sample."]
        estimate = estimate.described(notes, {"Terms found": f"{count:,}"}, terms=found if count else {})
    notes = [f"Out of balance in all the rows, and so adjusted for too: {listing(taken, 4)}."] if taken else []
    return estimate.described(notes, taken_in=taken)


def _of_the_sample(choice: Choice) -> list[str]:
    """Its notes, but for those that more rows would belie."""
    linear, learnt = choice.linear, choice.design.controls.encoder.learnt()
    checked = "Terms were chosen, and overlap was checked," if choice.call.method.selects else "Overlap was checked"
    notes = [f"{checked} in a sample of the partitions. The estimate and its error come from all the rows."]
    if learnt:
        notes.append(f"The knots, centres or summaries in {listing(f.name for f in learnt)} are the sample's.")
    notes += [
        note
        for note in linear.design.notes
        if not note.startswith("Removed") and "only one row" not in note and "were dropped" not in note
    ]
    own = [note for note in linear.run.notes if not note.startswith(("Overlap:", "Dropping rows"))]
    return notes + [f"In the sample: {note}" if note.startswith("Some values") else note for note in own]
