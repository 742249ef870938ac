"""Double machine learning: orthogonal scores on cross-fitted nuisances."""

from typing import Any

import numpy as np

from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.selection.dml_scores import CrossFitting, interactive, partially_linear
from causalhd.inference import Estimate
from causalhd.inference.corrections import corrected
from causalhd.learners.crossfit import Learner
from causalhd.learners.folds import partitions
from causalhd.learners.named import CvLasso, Flexible, PostLasso, find_learner
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.prepared import prepared
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import linear_rule
from causalhd.registry import register
from causalhd.scores.checks import require_room
from causalhd.scores.propensity import Arms


@register(
    "dml",
    title="Double machine learning",
    estimands=("ate", "att", "atc", "overlap", "late", "latt", "coefficient"),
    treatments=("binary", "categorical", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb", "propensity", "sparse"),
    instrument="optional",
    per_row=("folds",),
    selects=True,
    use_when="You want to choose the learners, from ours or scikit-learn's, for any kind of treatment.",
    citation="Chernozhukov, Chetverikov, Demirer, Duflo, Hansen, Newey and Robins (2018)",
)
def dml(
    design: Design,
    *,
    estimand: str,
    seed: int,
    learner: Any = "lasso",
    outcome_learner: Any = None,
    propensity_learner: Any = None,
    folds: Any = 5,
    repeats: int | None = None,
    c: float | None = None,
    clip: float | None = None,
    top_up: bool | None = None,
    winsorize: bool | None = None,
) -> Estimate:
    """Predict each nuisance out of fold, then solve one orthogonal score on all the rows.

    The estimand "coefficient" is the partially linear model; the others let effects vary with the controls.

    Args:
        learner: "lasso", "cv_lasso", "forest", "splines", or an estimator in scikit-learn's style.
        outcome_learner: In its place, for the outcome.
        propensity_learner: In its place, for the treatment and any instrument.
        folds: A number, a column, or a label for each row.
        repeats: Splits to pool; by default 10 under 1,000 rows (3 for a lasso on few controls), 3 under
            5,000, and otherwise 1.
        c: The plug-in penalty's constant for "lasso"; 0.8 by default.
        clip: The least probability that a weight divides by.
        top_up: Rebalance the controls after the learners; by default only after the named ones.
        winsorize: Rein in wild values of the controls; by default only for the named learners.
    """
    if winsorize is None:
        winsorize = all(isinstance(choice, str | None) for choice in (learner, outcome_learner, propensity_learner))
    design = prepared(design) if winsorize else design
    linear, sample = estimand == "coefficient", whole_sample(design)
    rule = linear_rule(design, PlugIn.c if c is None else c)
    given = {"outcome_learner": outcome_learner, "propensity_learner": propensity_learner}
    if None not in given.values() and not (isinstance(learner, str) and learner == "lasso"):
        raise CausalError(
            "outcome_learner= and propensity_learner= leave nothing for learner=. Leave it out.", {"learner": None}
        )
    if propensity_learner is not None and design.propensity is not None and design.instrument is None:
        raise CausalError("With propensity= there is nothing for propensity_learner= to learn. Leave one out.")
    choices = [("learner", learner) if choice is None else (option, choice) for option, choice in given.items()]
    probabilities = (False, not linear and (design.propensity is None or design.instrument is not None))
    learners = [
        find_learner(choice, option, kept=design.kept, rule=rule, controls=design.controls, propensity=needed)
        for (option, choice), needed in zip(choices, probabilities)
    ]
    _refuse_unused(design, linear, learners, c, clip)
    require_room(design, int(design.kept.sum()) + 2, design.n, "the sample")
    if repeats is None:
        repeats = 1 if np.ndim(folds) else _enough_repeats(design, learners)
    strata = design.assignment.arm if design.assignment.levels else None
    splits = partitions(sample, folds, repeats, seed, strata)
    top_up = all(isinstance(choice, str) for _, choice in choices) if top_up is None else top_up
    plan = CrossFitting(learners[0], learners[1], splits, seed, rule, top_up)
    effect = partially_linear(design, plan) if linear else interactive(design, plan, Arms.of(design, estimand), clip)
    effect = corrected(effect, design.sampling)  # only this design knows what its summaries cost
    names = dict.fromkeys(choice if isinstance(choice, str) else type(choice).__name__ for _, choice in choices)
    facts = {"Learner": ", ".join(names), "Folds x repeats": f"{splits[0].max() + 1} x {repeats}"}
    return effect.described(facts=facts, winsorized=winsorize, folds=design.on_index(splits[0], "fold"))


def _enough_repeats(design: Design, learners: list[Learner]) -> int:
    """So that the seed moves the estimate by less than a fifth of its error."""
    steady = 50 * design.p <= design.n and all(isinstance(learner, PostLasso | CvLasso) for learner in learners)
    if design.n >= 5000 or design.p == 0:
        return 1
    return 3 if design.n >= 1000 or steady else 10


def _refuse_unused(design: Design, linear: bool, learners: list[Learner], c: float | None, clip: float | None) -> None:
    if c is not None and not any(isinstance(learner, PostLasso) for learner in learners):
        raise CausalError("c= is the penalty of learner='lasso', which is not in use. Leave it out.")
    if linear and clip is not None:
        raise CausalError("The partially linear model divides by no propensity. Leave clip= out.")
    if design.absorbed.rank and any(isinstance(learner, Flexible) for learner in learners):
        raise CausalError(
            "absorb= removes group means from each control, which is right only for a linear learner. "
            "Use learner='lasso' or 'cv_lasso', with any powers and products in the formula.",
            dict.fromkeys(("learner", "outcome_learner", "propensity_learner")),
        )
