"""A formula with several outcomes is one fit for each, joined."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalhd.analysis import Analysis
from causalhd.call import Call
from causalhd.design.rows import KEEPING_ROWS, MostlyMissing
from causalhd.design.sampling import Scheme
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.formula.outcomes import OneOutcome, each_outcome, with_outcomes
from causalhd.formula.survival import is_survival
from causalhd.formula.terms import outcome_terms
from causalhd.results import Results
from causalhd.results.outcomes import SeveralOutcomes
from causalhd.reuse import Answers, reusing


def outcomes_of(call: Call, table: Table) -> list[OneOutcome]:
    texts = call.request.texts(table.names)
    given = [name for name in ("horizon", "cause") if getattr(call, name) is not None]
    if given and not any(map(is_survival, outcome_terms(texts["formula"], table.names))):
        raise CausalError(
            f"{given[0]}= belongs to a censored outcome, as in 'Surv(time, event) ~ d | x'.", dict.fromkeys(given)
        )
    return each_outcome(texts["formula"], texts.get("keep"), table.names)


def for_outcome(call: Call, outcome: OneOutcome) -> Call:
    return replace(call, request=replace(call.request, formula=outcome.formula, keep=outcome.keep))


def fit_outcomes(call: Call, table: Table) -> Results | SeveralOutcomes:
    """Of a formula with one outcome or more."""
    outcomes = outcomes_of(call, table)
    if len(outcomes) == 1:
        return _fit_one(call, table)
    results, answers = {}, None
    for outcome in outcomes:
        answers = Answers(answers)  # what the last outcome's fit worked out may serve this one
        try:
            with reusing(answers):
                results[outcome.name] = _fit_one(for_outcome(call, outcome), table)
        except CausalError as error:
            _restate(error, call.request.formula, outcome, outcomes)
            raise
        _require_score(results[outcome.name], outcome)
    rows = np.unique(np.concatenate([result.design.rows for result in results.values()]))
    sampling, _ = Scheme(table, call.request.cluster, call.request.strata).on(rows, np.ones(len(rows)), [])
    return SeveralOutcomes(results, rows, sampling)


def _fit_one(call: Call, table: Table) -> Any:
    try:
        return Analysis.of(call, table).run()
    except MostlyMissing as error:
        if call.method.unconfounded and call.request.missing is None:
            error.args = (f"{error} {KEEPING_ROWS}",)
        raise


def _restate(error: CausalError, formula: str, failed: OneOutcome, outcomes: list[OneOutcome]) -> None:
    """Make one outcome's refusal that of the whole call. The last resort is to leave that outcome out."""
    remedies = [
        {**remedy, "formula": with_outcomes(str(remedy["formula"]), outcomes)} if "formula" in remedy else remedy
        for remedy in error.remedies
    ]
    others = [outcome for outcome in outcomes if outcome is not failed]
    error.args, error.remedies = (f"For the outcome {failed.name}: {error}",), tuple(remedies)
    error.last_resorts += ({"formula": with_outcomes(others[0].formula, others), "keep": others[0].keep},)


def _require_score(result: Results, outcome: OneOutcome) -> None:
    if result.estimate.influence is None:
        scored = [{"method": "auto"}] if result.run.entry.unconfounded else []
        raise CausalError(
            f"This {result.method} fit has no score for each row, so the covariance of several outcomes is unknown. "
            "Fit one outcome at a time, or use a method that has one.",
            *scored,
            {"formula": outcome.formula, "keep": outcome.keep},
        )
