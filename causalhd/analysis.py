"""One outcome of a call, fitted on one table.

A design takes no gaps. So a censored or missing outcome has a stand-in while the design is built, which keeps its
rows and orders them; each method then gets its transform.
"""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.censoring.hazards import Hazards, fit_hazards
from causalhd.censoring.horizon import default_horizon, require_reached
from causalhd.censoring.missing_outcomes import completed_outcome
from causalhd.censoring.transform import transformed
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.follow_up import CENSORED, EVENT, FollowUp, read_follow_up
from causalhd.design.request import Request
from causalhd.design.rows import KEEPING
from causalhd.design.table import Table
from causalhd.design.treatment import code_outcome
from causalhd.errors import CausalError, counted, require_between
from causalhd.formula.edits import written
from causalhd.formula.factors import evaluate, missing_rows
from causalhd.formula.outcomes import with_stand_in
from causalhd.formula.spelling import split
from causalhd.formula.survival import Surv, is_survival, read_survival
from causalhd.formula.terms import Term, outcome_terms, parse, term_name, variables_of, without_columns
from causalhd.imputation.gaps import with_indicators
from causalhd.learners.prepared import tamed_design
from causalhd.overlap.trimming import Trimming
from causalhd.results import Results
from causalhd.results.survival import SurvivalResults
from causalhd.reuse import Answers, current_answers, reusing


@dataclass(frozen=True, eq=False)
class Analysis:
    """The call and the table are rewritten as the design needs them. `outcome` is set if it has a stand-in."""

    call: Call
    table: Table
    name: str
    outcome: FollowUp | Array | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, call: Call, table: Table) -> "Analysis":
        term = outcome_terms(call.request.texts(table.names)["formula"], table.names)[0]
        keeps_rows, name = call.request.missing in KEEPING, term_name(term)
        if not keeps_rows and not is_survival(term):
            return cls(call, table, name)
        _require_unconfounded(call, is_survival(term))
        outcome, notes = read_outcome(term, table, call.cause, keeps_rows)
        request = call.request
        if isinstance(outcome, FollowUp):
            _require_own_columns(read_survival(term, table.names), request, table)
            request, table = standing_in(request, table, name, outcome.ranks())
        elif np.isnan(outcome).any():
            gaps = np.isnan(outcome)
            below = np.nanmin(outcome) - np.ptp(outcome[~gaps])  # a value that no row has
            request, table = standing_in(request, table, name, np.where(gaps, below, outcome))
        else:
            return cls._keeping_rows(call, request, table, name, None, [])
        _refuse_unsuited(call, name)
        return cls._keeping_rows(call, request, table, name, outcome, notes)

    @classmethod
    def _keeping_rows(
        cls, call: Call, request: Request, table: Table, name: str, outcome: FollowUp | Array | None, notes: list[str]
    ) -> "Analysis":
        if request.missing in KEEPING:  # after imputing, no control is left that needs an indicator
            request = with_indicators(replace(request, missing=None), table, notes)
        return cls(replace(call, request=request, asked=call.request), table, name, outcome, tuple(notes))

    def design(self) -> Design:
        return build_design(self.call.request, self.table)

    def check(self, design: Design) -> None:
        self.call.check(design, self.table)
        if isinstance(self.outcome, FollowUp):
            self._horizon(design, self.outcome.at(design.rows))

    def run(self) -> Results | SurvivalResults:
        if self.outcome is None:
            result = self.call.run(self.design(), self.table)
            result.notes += self.notes
            return result
        with reusing(current_answers() or Answers()):
            return self.call.avoiding_holes(self._fitted, self.design(), self.table)

    def _fitted(self, design: Design, trimming: Trimming) -> Results | SurvivalResults:
        design = replace(design, outcome=self.name, notes=(*design.notes, *self.notes))
        if isinstance(self.outcome, FollowUp):
            return self._survival(design, trimming, self.outcome.at(design.rows))
        assert self.outcome is not None
        seen = self.outcome[design.rows]
        gaps = np.isnan(seen)
        y, notes = seen, list[str]()
        if gaps.any():
            y, notes = completed_outcome(tamed_design(replace(design, y=np.where(gaps, np.nanmean(seen), seen))), seen)
        counts = (design.missing_counts or {}) | {self.name: int(np.isnan(self.outcome).sum())}
        design = replace(design, notes=(*design.notes, *notes), missing_counts=counts)
        return self.call.fitted(_with_outcome(design, self.name, y, seen), trimming)

    def _horizon(self, design: Design, follow_up: FollowUp) -> float:
        horizon = default_horizon(design, follow_up) if self.call.horizon is None else self.call.horizon
        require_between("horizon", horizon, 0)
        require_reached(design, follow_up, float(horizon))
        return float(horizon)

    def _survival(self, design: Design, trimming: Trimming, whole: FollowUp) -> SurvivalResults:
        self.call.checked(design, trimming)  # small arms and holes are refused before any model is fitted to them
        horizon = self._horizon(design, whole)
        follow_up = whole.until(horizon)
        hazards = _hazards(design, follow_up)
        (risk,), lost = transformed(hazards, np.array([horizon]))
        had_event, is_censored = follow_up.status == EVENT, follow_up.status == CENSORED
        seen_time = np.where(is_censored, np.nan, np.where(had_event, follow_up.time, horizon))
        seen_event = np.where(is_censored, np.nan, had_event)
        designs = {
            "rmst": _with_outcome(design, f"restricted mean to {horizon:g}", horizon - lost, seen_time),
            "risk": _with_outcome(design, f"risk by {horizon:g}", risk, seen_event),
        }
        fits = {label: self.call.fitted(own, trimming) for label, own in designs.items()}
        return SurvivalResults(self.name, fits, follow_up, hazards, horizon, is_default=self.call.horizon is None)


def _hazards(design: Design, follow_up: FollowUp) -> Hazards:
    with reusing(None):  # nothing in them serves another outcome, and keeping it would take memory
        return fit_hazards(tamed_design(replace(design, y=follow_up.time + (follow_up.status != EVENT))), follow_up)


def _with_outcome(design: Design, name: str, y: Array, seen: Array) -> Design:
    """`seen` is the outcome itself, NaN where it is unknown. Verbs read its scale from it."""
    return replace(design, outcome=name, y=y, variables=design.variables | {name: seen})


def read_outcome(term: Term, table: Table, cause: object, keeps_rows: bool) -> tuple[FollowUp | Array, list[str]]:
    """On all the rows of the table, with NaN where it is missing; and notes."""
    if is_survival(term):
        follow_up = read_follow_up(read_survival(term, table.names), table, cause)
        gaps = np.isnan(follow_up.time)
        if not keeps_rows or not gaps.any():
            return follow_up, []
        time, status = np.where(gaps, 0.0, follow_up.time), np.where(gaps, CENSORED, follow_up.status)
        note = f"The time or the event is missing in {counted(int(gaps.sum()), 'row')}, taken as censored at 0."
        return replace(follow_up, time=time, status=status), [note]
    columns, notes = {name: table.column(name) for name in variables_of([term])}, list[str]()
    seen = ~np.any([missing_rows(evaluate(factor, columns, {})) for factor in term], axis=0)
    if not seen.any():
        raise CausalError(f"The outcome {term_name(term)!r} is missing in every row.")
    y = np.full(len(seen), np.nan)
    y[seen] = code_outcome(term, {name: values[seen] for name, values in columns.items()}, int(seen.sum()), notes)
    return y, notes


def standing_in(request: Request, table: Table, name: str, values: Array) -> tuple[Request, Table]:
    """With a column of these values in place of the formula's outcomes."""
    column, texts = name.replace("`", ""), request.texts(table.names)
    formula, keep = with_stand_in(texts["formula"], texts.get("keep"), table.names, column)
    return replace(request, formula=formula, keep=keep), table.with_columns({column: values})


def _require_unconfounded(call: Call, is_censored: bool) -> None:
    method = call.method
    if method.unconfounded:
        return
    if not is_censored:
        raise CausalError(
            f"{method.name} compares periods or the sides of a cutoff, which the models of missing values ignore.",
            {"missing": None},
        )
    raise CausalError(
        f"{method.name} compares periods or the sides of a cutoff, and takes no censored outcome. The methods that do "
        "assume instead that the treatment is as good as random given the controls.",
        {"method": "auto", "estimand": None, **dict.fromkeys(call.chosen)},
    )


def _refuse_unsuited(call: Call, name: str) -> None:
    """The transform keeps the outcome's mean given the treatment and the controls, and nothing else."""
    found, request = f"{name} is not seen whole in every row, so", call.request
    if call.estimand in ("qte", "lqte"):
        raise CausalError(
            f"{found} its mean is estimated and not its quantiles.",
            {"estimand": "ate" if call.estimand == "qte" else "late", "quantiles": None, "grid": None},
        )
    if given := [option for option in ("y_hat", "tau_hat") if option in request.per_row]:
        raise CausalError(f"{found} it is transformed, and takes no predictions of it.", dict.fromkeys(given))
    if request.absorb is not None:
        groups = split(request.absorb, r"\+") if isinstance(request.absorb, str) else map(written, request.absorb)
        head, *rest = split(request.formula, r"\|")
        controls = " + ".join([*rest[:1], *(f"C({group})" for group in groups)])
        raise CausalError(
            f"{found} it is modelled on the controls, which would leave out the absorbed groups. Make them controls.",
            {"formula": " | ".join([head, controls, *rest[1:]]), "absorb": None},
        )


def _require_own_columns(outcome: Surv, request: Request, table: Table) -> None:
    """The time and the event each need a column that has no other role, as any outcome does."""
    texts = request.texts(table.names)
    roles = parse(texts["formula"], texts.get("keep"), table.names, ())
    others = set(variables_of([*roles.treatments, *roles.controls, *roles.instruments]))
    for factor in (outcome.time, outcome.event):
        if others.issuperset(factor.variables):
            raise CausalError(
                f"{factor.variables[0]!r} is part of the outcome and also appears on the right. Remove it there.",
                edits=[without_columns(factor.variables, roles.controls)],
            )
