"""The high-dimensional covariate balancing propensity score."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.balancing.adjustment import union_models, with_lasso_details, with_lassos, with_top_up
from causalhd.estimators.balancing.lassos import Lasso, Penalties, Tuned, outcome_lasso
from causalhd.estimators.balancing.odds import known_log_odds, odds_weights
from causalhd.estimators.balancing.programs import Solver, nearly_exact
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.inference import Estimate
from causalhd.learners.refit import LOG_LINEAR
from causalhd.learners.samples import whole_sample
from causalhd.registry import register
from causalhd.scores.checks import arm_name
from causalhd.scores.outcomes import Family, family_of
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Entropy
from causalhd.solvers.losses import Balancing, Logistic, expit


@register(
    "hdcbps",
    title="High-dimensional covariate balancing propensity score",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep", "propensity", "sparse"),
    selects=True,
    use_when="Many controls, and you want a lasso propensity that exactly balances those which predict the outcome.",
    citation="Ning, Peng and Imai (2020)",
)
def hdcbps(
    design: Design,
    *,
    estimand: str,
    seed: int,
    family: Family | None = None,
    propensity_penalty: float | None = None,
    outcome_penalty: float | None = None,
    folds: int | None = None,
    top_up: bool = True,
    solver: Solver = "dual",
) -> Estimate:
    """Fit the propensity by the lasso, then recalibrate it to balance what each arm's outcome lasso selects.

    Args:
        family: The outcome model; by default a logit for a binary outcome, and otherwise linear.
        propensity_penalty: Of the logistic lasso; by default it is cross-validated.
        outcome_penalty: Of the outcome lassos; likewise.
        folds: Of the cross-validation; 5 by default.
        top_up: Augment by a refit on the selected controls, and rebalance the others.
        solver: "cvxpy" solves the recalibration's primal program instead of its dual.
    """
    arms, family = Arms.of(design, estimand), family_of(design, family)
    penalties = Penalties(seed, folds, propensity_penalty, outcome_penalty)
    penalties.refuse_idle_folds(propensity=not arms.known, outcome=True)
    index, level = known_log_odds(design, penalties), None
    if index is None:
        model = Tuned(design, whole_sample(design), Logistic(design.d), design.d)
        level = propensity_penalty or model.best_level(penalties)
        index = model.fit(level).index
    lassos = {k: outcome_lasso(design, k, penalties, family) for k in arms.modelled}

    sign = 1 - 2 * design.d
    odds, notes = np.exp(sign * index), []  # against each row's own arm
    for k, lasso in lassos.items():
        own = arms.arm == k
        loss = Balancing(Entropy(), own * odds, 1.0 - own)
        subject = f"{arm_name(design, k)} with the other"
        columns = lasso.selected[~design.controls.codes[lasso.selected]]
        solution, relaxed = nearly_exact(
            design, loss, columns, subject, solver, _features(design, lasso, columns, family)
        )
        odds[loss.rows] *= solution.weights
        notes += relaxed
    weights = odds_weights(design, arms, odds)

    if not top_up:
        effect = with_lassos(design, arms, weights, lassos)
    elif family not in LOG_LINEAR:
        models = union_models(design, arms, family=family)
        effect = with_top_up(design, arms, weights, models)
    else:  # an unpenalised log-linear fit extrapolates wildly, so the refit is linear, of what the lasso leaves
        means = [lassos[k].fitted if k in lassos else np.zeros(design.n) for k in (0, 1)]
        models = union_models(design, arms, y=design.y - np.choose(arms.arm, means))
        effect = with_top_up(design, arms, weights, models.added_to(design.y, dict(enumerate(means))))
    effect = with_lasso_details(effect, design, lassos)
    effect = effect.described(notes, propensity_penalty=level, propensity=design.on_index(expit(index)))
    return with_diagnostics(effect, design, arms)


def _features(design: Design, lasso: Lasso, columns: Array, family: Family) -> Array | None:
    """For a model that is not linear: its mean, and that mean's derivative in the coefficient of each column.

    The mean stands in for the selected codes too, since a rare one cannot be balanced exactly.
    """
    if len(lasso.selected) == 0 or (family == "gaussian" and len(columns) == len(lasso.selected)):
        return None
    mean = lasso.fitted
    slopes = {"gaussian": np.ones(design.n), "binomial": (mean - design.y.min()) * (design.y.max() - mean)}
    slope = slopes.get(family, mean)
    features = np.column_stack([mean, slope[:, None] * design.x[:, columns]])
    features -= whole_sample(design).shares @ features
    return features / np.sqrt(whole_sample(design).shares @ features**2)
