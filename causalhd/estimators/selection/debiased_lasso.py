"""The de-biased lasso."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, require_between
from causalhd.inference.corrections import side_by_side
from causalhd.inference.estimate import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.lasso import lasso, scaled_lasso
from causalhd.learners.nodewise import Nodewise
from causalhd.learners.union import absorbed_inflation, sample_with
from causalhd.registry import register
from causalhd.scores.checks import refuse_reproduced, require_room
from causalhd.scores.linear import regress, topped_up, weighted_sum, with_arm_weights
from causalhd.scores.reporting import with_selection
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample


@register(
    "debiased_lasso",
    title="De-biased lasso",
    estimands=("coefficient",),
    treatments=("binary", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb", "sparse"),
    published={"refit": False},
    selects=True,
    use_when="One or many coefficients of a sparse linear model, with intervals that can hold for all at once.",
    citation="Zhang and Zhang (2014); van de Geer et al. (2014); Javanmard and Montanari (2014)",
)
def debiased_lasso(
    design: Design,
    *,
    direction: Literal["zhang_zhang", "nodewise", "jm"] = "zhang_zhang",
    initial_penalty: float | None = None,
    nodewise_penalty: float | None = None,
    mu: float | None = None,
    refit: bool = True,
    normalize: bool = True,
    variance: Literal["robust", "homoskedastic"] = "robust",
    top_up: bool | None = None,
) -> Estimate:
    """Fit the lasso, then move each coefficient along a direction nearly orthogonal to the other columns.

    Args:
        direction: "nodewise" is the residual of the treatment's lasso on the other columns (van de Geer et
            al.); "zhang_zhang" lowers that lasso's penalty until the variance has risen by a quarter; "jm" has
            the least variance among directions with imbalance at most `mu` (Javanmard and Montanari).
        initial_penalty: Of the outcome's lasso, on standardised columns; by default the scaled lasso's.
        nodewise_penalty: Of the treatment's; by default the scaled lasso's at half its usual level.
        mu: For "jm"; by default sqrt(2 log(p) / n) / 2.
        refit: Start from least squares on the lasso's columns, with leave-one-out residuals in the error.
        normalize: For "jm", False leaves the correction short by the factor 1 - mu, as in the paper.
        variance: "homoskedastic" assumes independent errors of one variance.
        top_up: Rebalance the controls that the direction leaves unbalanced; by default if there is a refit.
    """
    _check(design, direction, initial_penalty, nodewise_penalty, mu, normalize, variance)
    if top_up and not refit:
        raise CausalError("top_up= needs the refit. Leave it out, or set refit=True.")
    treatments, p = design.treatment.columns, design.p
    sample, kept = sample_with(design, treatments), np.pad(design.kept, (0, treatments.shape[1]))
    require_room(design, int(kept.sum()) + 2, design.n, "the sample")
    level = np.sqrt(2 * np.log(max((~kept).sum(), 2)) / design.n) * absorbed_inflation(design)
    if initial_penalty is None:
        initial = scaled_lasso(sample, design.y, level, kept=kept)[0]
    else:
        initial = lasso(sample, design.y, initial_penalty, kept=kept)
    if len(initial.selected) > (design.n - design.absorbed.rank) / 2:
        raise CausalError(
            f"The lasso keeps {len(initial.selected):,} columns for {design.n:,} rows, which leaves too little "
            "residual for a standard error. Use a larger initial_penalty=, or fewer keep= terms."
        )
    _refuse_if_reproduced(design, sample, initial.selected, design.y, design.outcome)
    residual, support = design.y - initial.fitted, initial.selected
    choice = Choice.of(design, support[support < p], complete=refit and top_up is not False)
    support = np.append(choice.columns, support[support >= p])
    estimates, rows, notes = [], [], []
    for k, label in enumerate(design.treatment.labels):
        lasso_k, scale = Nodewise(sample, p + k, kept), sample.spread(treatments[:, k])
        if direction == "jm":
            bound = lasso_k.constrained(mu or min(level / 2, 0.9))
            if mu and bound > mu:
                notes.append(f"mu={mu:g} is too tight for {label}, so it was raised to {bound:.3g}.")
        elif nodewise_penalty is None:
            lasso_k.scaled(level / 2)
        else:
            lasso_k.solve(nodewise_penalty)
        if direction == "zhang_zhang":
            lasso_k.relax()
        _refuse_if_reproduced(design, sample, lasso_k.active, treatments[:, k], label)
        # The weights under which the treatment's own column sums to 1.
        z = lasso_k.residual / (lasso_k.moment * scale) * (1 if normalize else 1 - bound)
        start = initial.coef[initial.selected == p + k].sum() / scale
        if refit:
            estimates.append(_refitted(design, sample, support, k, z, variance, top_up=top_up is not False))
        else:
            estimates.append(_corrected(design, start, z, residual, variance))
        rows.append((start, lasso_k.level, lasso_k.bias_factor))
    tuning = pd.DataFrame(rows, list(design.treatment.labels), ["initial_estimate", "nodewise_penalty", "bias_factor"])
    return with_selection(side_by_side(estimates, design.sampling), design, choice).described(notes, tuning=tuning)


def _corrected(design: Design, start: float, z: Array, residual: Array, variance: str) -> Estimate:
    """The published form: the lasso's coefficient plus the direction's share of its residual."""
    correction = np.mean(design.weights * z * residual)
    score = z * residual - correction if variance == "robust" else z * np.sqrt(np.mean(design.weights * residual**2))
    influence = design.weights * score * absorbed_inflation(design)
    return Estimate(start + correction, influence, slope=design.weights * z**2 if variance == "robust" else None)


def _refitted(
    design: Design, sample: Sample, support: Array, k: int, z: Array, variance: str, *, top_up: bool
) -> Estimate:
    """The same from least squares on the lasso's columns, written as weights on the outcome."""
    p = design.p
    others = sample.x[:, support[(support >= p) & (support != p + k)]]
    fit = regress(design, design.treatment.columns[:, [k]], support[support < p], others)
    weights = fit.weights + (sample.shares * fit.projection.residual(z))[:, None]
    final = topped_up(design, replace(fit, weights=weights)) if top_up else weights
    estimate = weighted_sum(design, fit, final, "hc3", shifted=False)
    estimate = replace(estimate, shift=fit.residual @ (final - weights) if top_up else None)
    estimate = with_arm_weights(estimate, design, weights, final if top_up else None)
    if variance == "robust":
        return estimate
    left = design.n - fit.projection.rank - design.absorbed.rank
    return replace(
        estimate,
        influence=design.n * final * np.sqrt(design.weights @ fit.residual**2 / left),
        slope=None,
        residuals=None,
    )


def _refuse_if_reproduced(design: Design, sample: Sample, columns: Array, values: Array, name: str) -> None:
    if len(columns) <= design.n // 2:
        ordered = columns[np.argsort(columns < design.p, kind="stable")]
        projection = Projection(sample.x, design.weights, ordered)
        refuse_reproduced(design, projection, ordered[ordered < design.p], values, name)


def _check(
    design: Design,
    direction: str,
    initial_penalty: float | None,
    nodewise_penalty: float | None,
    mu: float | None,
    normalize: bool,
    variance: str,
) -> None:
    for option, value in (("initial_penalty", initial_penalty), ("nodewise_penalty", nodewise_penalty), ("mu", mu)):
        if value is not None:
            require_between(option, value, 0, 1 if option == "mu" else np.inf)
    if direction == "jm" and nodewise_penalty is not None:
        raise CausalError("direction='jm' is tuned by mu=. Leave nodewise_penalty= out.", {"nodewise_penalty": None})
    if direction != "jm" and (mu is not None or not normalize):
        raise CausalError(
            "mu= and normalize= belong to direction='jm'. Set that, or leave them out.",
            {"direction": "jm"},
            {"mu": None, "normalize": None},
        )
    if variance == "homoskedastic" and design.clusters is not None:
        raise CausalError("variance='homoskedastic' assumes independent rows. Leave it out.")
