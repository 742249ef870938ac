"""Which models `did` fits to the controls."""

from typing import Any

from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.errors import CausalError, listing, require_between
from causalhd.estimators.did.changes import UNITS_PER_CONTROL
from causalhd.estimators.did.comparisons import CohortComparison
from causalhd.learners.crossfit import Learner
from causalhd.learners.named import FixedLasso, find_learner

LEAST_CROSS_FITTED = 10  # units of each kind in a cell: two for each of the five folds


def choose_models(design: Design, comparisons: list[CohortComparison], nuisance: str, tuned: list[str]) -> str:
    if tuned and (design.p == 0 or nuisance in ("parametric", "calibrated")):
        remedy = "use nuisance='crossfit'" if design.p else "add controls"
        raise CausalError(
            f"{listing(f'{name}=' for name in tuned)} is for cross-fitting. Leave it out, or {remedy}.",
            dict.fromkeys(tuned),
        )
    if design.p == 0:
        return "none"
    smallest = min(comparisons, key=lambda comparison: min(comparison.sizes))
    size = min(smallest.sizes)
    if nuisance == "auto" and not tuned and size < min(LEAST_CROSS_FITTED, UNITS_PER_CONTROL * design.p):
        return "by size"
    if nuisance == "auto":
        nuisance = "crossfit" if tuned or UNITS_PER_CONTROL * design.p > size else "parametric"
    if nuisance == "crossfit" and size < LEAST_CROSS_FITTED:
        raise CausalError(
            f"A cell of {smallest.name} has {smallest.sizes[1]:,} treated and "
            f"{smallest.sizes[0]:,} comparison units, and cross-fitting needs {LEAST_CROSS_FITTED} of each.",
            {"nuisance": None, **dict.fromkeys(tuned)},
            {"nuisance": None, **dict.fromkeys(tuned), **without_controls(design)},
        )
    return nuisance


def learners_for(design: Design, tuning: dict[str, Any]) -> tuple[Learner, Learner]:
    """For the outcome and for the propensity. `learner` serves whichever has no option of its own."""
    learners = list[Learner]()
    for role in ("outcome", "propensity"):
        own, penalty = tuning[f"{role}_learner"], tuning[f"{role}_penalty"]
        option = "learner" if own is None else f"{role}_learner"
        choice = "lasso" if tuning[option] is None else tuning[option]
        if penalty is None:
            learners.append(
                find_learner(choice, option, kept=design.kept, controls=design.controls, propensity=role != "outcome")
            )
            continue
        require_between(f"{role}_penalty", penalty, 0)
        if not (isinstance(choice, str) and choice == "lasso"):
            raise CausalError(
                f"{role}_penalty= is for the lasso. Give it or {option}=, not both.", {f"{role}_penalty": None}
            )
        learners.append(FixedLasso(penalty, design.kept))
    if all(tuning[option] is not None for option in ("learner", "outcome_learner", "propensity_learner")):
        raise CausalError(
            "outcome_learner= and propensity_learner= leave nothing for learner=. Leave it out.", {"learner": None}
        )
    return learners[0], learners[1]
