"""Formula and data to a `Design`."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import absorb, matrix_terms
from causalhd.design.columns import Moments, code_rows, duplicates, reproduces, standardise
from causalhd.design.design import ABSORBED, Absorbed, Controls, Design, Kind, Treatment
from causalhd.design.known_propensity import contradiction, known_propensity
from causalhd.design.order import column_order, mixture_of, row_order
from causalhd.design.recorded import recorded_treatment
from causalhd.design.request import Request, Selection, absorbing_less, select
from causalhd.design.table import Table
from causalhd.design.treatment import code_outcome, code_treatment
from causalhd.errors import CausalError, Edit, counted, listing
from causalhd.formula.columns import rounded_or_levels
from causalhd.formula.edits import dropping
from causalhd.formula.matrix import Encoder
from causalhd.formula.terms import term_name, term_text
from causalhd.matrices import Matrix, passes
from causalhd.reuse import once


@dataclass(frozen=True)
class _RightSide:
    """What the outcome has no part in, with rows in the caller's order."""

    treatment: Treatment
    instrument: Treatment | None
    x: Matrix
    missing: Array | None
    kept: Array
    controls: Controls
    columns: Array  # of x, those that stay, in order
    mixture: Array
    propensity: Array | None
    absorbed: Absorbed
    notes: list[str]


def build_design(request: Request, table: Table, excluded: Array | None = None) -> Design:
    """Check the input once, for every method. `excluded` holds the positions of trimmed rows."""
    data = select(request, table, excluded)
    roles, n, weights, notes = data.roles, len(data.rows), data.sampling.weights, list(data.notes)
    outcome, y = term_name(roles.outcome), code_outcome(roles.outcome, data.columns, n, notes)
    right = once(("right side", data.rows, frozenset(roles.controls)), lambda: _right_side(request, table, data))
    treatment, instrument, absorbed, columns = right.treatment, right.instrument, right.absorbed, right.columns
    if data.fixed_effects:
        try:
            whole, y = y, _absorb(absorbed.effects, y, f"The outcome {outcome!r}")
        except CausalError as error:
            raise CausalError(str(error), *absorbing_less(request.texts(table.names)["absorb"])) from None

    parts = [treatment, instrument] if instrument else [treatment]
    others = [column for part in parts for column in part.columns.T] + [weights]
    order = row_order(right.mixture, others, y, data.sampling.clusters)
    if request.by_outcome:
        order = order[np.argsort(y[order], kind="stable")]
    # The outcome only orders rows whose controls are equal, so every outcome has the same x. It is moved in place.
    x = once(("x", data.rows, frozenset(roles.controls)), lambda: passes.rearranged(right.x, columns, order))
    names = tuple(right.controls.encoder.names[j] for j in columns)
    in_x = set() if data.fixed_effects else set(names)
    design = Design(
        outcome=outcome,
        y=y[order],
        treatment=_reordered(treatment, order),
        instrument=instrument and _reordered(instrument, order),
        x=x,
        names=names,
        kept=right.kept[columns],
        missing=None if right.missing is None else right.missing[:, columns][order],
        controls=right.controls.at(columns),
        sampling=data.sampling.reordered(order),
        propensity=None if right.propensity is None else right.propensity[order],
        absorbed=replace(
            absorbed,
            leverage=np.broadcast_to(absorbed.leverage, n)[order],
            unnested_leverage=np.broadcast_to(absorbed.unnested_leverage, n)[order],
            treated=None if absorbed.treated is None else absorbed.treated[order],
            factors=tuple(codes[order] for codes in absorb.finest(data.fixed_effects)),
            outcome=(whole - y)[order] if data.fixed_effects else 0.0,
            order=order if data.fixed_effects else None,
        ),
        per_row={option: values.iloc[order].reset_index(drop=True) for option, values in data.per_row.items()},
        sources=data.sources,
        variables={name: rounded_or_levels(values[order]) for name, values in data.columns.items() if name not in in_x}
        | (matrix_terms.reordered(data.matrices, order) if data.fixed_effects else {}),
        rows=data.rows[order],
        index=data.index,
        notes=(*notes, *right.notes),
        missing_counts=data.missing_counts,
        recorded=recorded_treatment(request, table, roles.treatments) if n < len(data.index) else None,
    )
    _refuse_copies(design)
    return design


def _right_side(request: Request, table: Table, data: Selection) -> _RightSide:
    roles, n, weights, notes = data.roles, len(data.rows), data.sampling.weights, list[str]()
    treatment = code_treatment("treatment", roles.treatments, data.columns, n, request.treated)
    instrument = code_treatment("instrument", roles.instruments, data.columns, n) if roles.instruments else None

    encoder = Encoder(roles.controls)
    x = encoder.matrix(data.columns | data.matrices, n, sparse=not (data.incomplete or data.fixed_effects))
    codes = np.zeros(x.shape[1], np.intp) if data.fixed_effects else code_rows(x)
    missing = _fill_with_means(x, weights) if data.incomplete else None
    moments = standardise(x, weights)
    if not np.isfinite(moments.scale).all():
        j = np.isfinite(moments.scale).argmin()
        raise CausalError(
            f"The control {encoder.names[j]!r} has infinite or overflowing values. Correct them.",
            edits=[without_term_of(encoder, j)],
        )
    absorbed, long_tailed = Absorbed(), moments.long_tailed
    if data.fixed_effects:
        text = request.texts(table.names)["absorb"]
        treated = treatment.columns[:, 0] == 1 if treatment.kind == "binary" else None
        try:
            effects = absorb.FixedEffects(data.fixed_effects, weights, data.slopes)
            treatment = _absorb_part(effects, treatment, "treatment")
            instrument = instrument and _absorb_part(effects, instrument, "instrument")
        except CausalError as error:
            raise CausalError(str(error), *absorbing_less(text)) from None
        absorbed = absorb.describe(effects, data.fixed_effects, weights, data.sampling.clusters, data.slopes)
        factors = tuple(part.strip() for part in text.split("+"))
        absorbed = replace(absorbed, names=factors, treated=treated, effects=effects)
        moments = _absorb_controls(effects, x, moments, weights)
        notes.append(f"Fixed effects for {text} are absorbed ({counted(absorbed.rank, 'parameter')}).")

    kept_terms = {frozenset(term) for term in roles.kept}
    kept = np.array([frozenset(term) in kept_terms for term in roles.controls], dtype=bool)[encoder.term_of]
    columns = column_order(_informative(x, moments, kept, encoder, data, notes), moments, encoder.names)
    instrument = instrument and _without_controls(instrument, x, weights, notes)
    parts = [treatment, instrument] if instrument else [treatment]
    propensity = known_propensity(data.chances, parts[-1])
    if propensity is not None:
        notes += contradiction(propensity, parts[-1], data.sampling.clusters)
    of_factors = np.array([all(f in encoder.levels for f in term) for term in roles.controls], bool)[encoder.term_of]
    controls = Controls(
        encoder,
        positions=np.arange(len(kept)),
        centre=moments.centre,
        scale=moments.scale,
        two_valued=moments.two_valued,
        of_factors=of_factors,
        long_tailed=long_tailed & (codes == 0),
        derived=np.zeros(len(kept), dtype=bool),
        code_rows=codes,
    )
    mixture = mixture_of(x, columns, moments)
    return _RightSide(treatment, instrument, x, missing, kept, controls, columns, mixture, propensity, absorbed, notes)


def _reordered(part: Treatment, order: Array) -> Treatment:
    return replace(part, columns=np.asfortranarray(part.columns[order]))


def _fill_with_means(x: Array, weights: Array) -> Array:
    missing = np.isnan(x)
    for j in np.flatnonzero(missing.any(axis=0)):
        seen = ~missing[:, j]
        x[~seen, j] = np.average(x[seen, j], weights=weights[seen]) if seen.any() else 0.0
    return missing


def _informative(
    x: Matrix, moments: Moments, kept: Array, encoder: Encoder, data: Selection, notes: list[str]
) -> Array:
    """The columns that are neither constant nor a duplicate. Of duplicates, a kept one stays."""
    varying = np.flatnonzero(moments.scale > 0)
    original = duplicates(x, data.sampling.weights, varying[np.argsort(~kept[varying], kind="stable")])
    constant = [encoder.names[j] for j in np.flatnonzero(moments.scale == 0)]
    if constant:
        what = "constant or absorbed" if data.fixed_effects else "constant"
        notes.append(f"Removed as {what}: {listing(constant)}.")
    # The second level of a two-level factor repeats the first as a matter of course.
    repeats = [(j, k) for j, k in sorted(original.items()) if encoder.term_of[j] != encoder.term_of[k]]
    if repeats:
        notes.append(
            f"Removed as duplicates: {listing(f'{encoder.names[j]} of {encoder.names[k]}' for j, k in repeats)}."
        )
    return np.setdiff1d(varying, list(original)) if original else varying


def _without_controls(instrument: Treatment, x: Matrix, weights: Array, notes: list[str]) -> Treatment:
    """Stata and R list the controls among the instruments too."""
    if instrument.kind != "several":
        return instrument
    copies = reproduces(x, instrument.columns.T, weights).any(axis=1)
    if not copies.any() or copies.all():
        return instrument
    labels = np.array(instrument.labels, dtype=object)
    notes.append(f"Left out as instruments, since they repeat a control: {listing(labels[copies])}.")
    left = tuple(labels[~copies])
    return Treatment(
        " + ".join(left), "several" if len(left) > 1 else "continuous", instrument.columns[:, ~copies], left
    )


def _refuse_copies(design: Design) -> None:
    responses = design.responses
    copies = np.argwhere(reproduces(design.x, np.array([*responses.values()]), design.weights))
    if len(copies):
        response, column = copies[0]
        raise CausalError(
            f"The control {design.names[column]!r} reproduces {list(responses)[response]!r} exactly, so no effect "
            "can be told apart from it. Remove it from the controls.",
            edits=[without_term_of(design.controls.encoder, design.controls.positions[column])],
        )


def without_term_of(encoder: Encoder, column: int) -> Edit:
    return dropping([term_text(encoder.terms[encoder.term_of[column]])])


def _absorb(effects: absorb.FixedEffects, values: Array, what: str) -> Array:
    within = effects.remove(values - values.mean())
    if within.std() <= ABSORBED * values.std():
        raise CausalError(f"{what} does not vary within the absorbed groups. Absorb less.")
    return within


def _absorb_part(effects: absorb.FixedEffects, part: Treatment, role: str) -> Treatment:
    """What is left has no arms: it is one or several continuous columns."""
    columns = [_absorb(effects, values, f"The {role} {label!r}") for label, values in zip(part.labels, part.columns.T)]
    kind: Kind = "continuous"
    if len(columns) > 1:
        kind = "categorical" if part.levels else "several"
    return Treatment(part.name, kind, np.column_stack(columns), part.labels)


def _absorb_controls(effects: absorb.FixedEffects, x: Array, before: Moments, weights: Array) -> Moments:
    for column in x.T:
        within = effects.remove(column)
        column[:] = within if within.std() > ABSORBED else 0.0
    after = standardise(x, weights)
    return replace(after, centre=before.centre, scale=before.scale * after.scale)
