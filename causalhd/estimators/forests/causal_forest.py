"""The causal forest: centre on the controls, grow honest trees on what is left, and average a score."""

from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np

from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.forests.averages import Averages
from causalhd.estimators.forests.centering import Centering, per_row
from causalhd.estimators.forests.conditional import EffectForest
from causalhd.forest.grow import Training
from causalhd.forest.settings import Settings
from causalhd.inference import Estimate
from causalhd.learners.prepared import prepared
from causalhd.registry import REGISTRY, register
from causalhd.scores.propensity import Arms, bounds


@register(
    "causal_forest",
    title="Causal forest",
    estimands=("ate", "att", "atc", "overlap", "late", "coefficient"),
    treatments=("binary", "categorical", "continuous"),
    supports=("cluster", "weights", "keep", "propensity", "missing controls", "average slope"),
    instrument="optional",
    per_row=("y_hat", "d_hat", "z_hat", "tau_hat"),
    published={"centering": "forest", "screen": 0, "refine": False},
    use_when="You want to know how the effect varies with the controls, as well as its average.",
    citation="Wager and Athey (2018); Athey, Tibshirani and Wager (2019)",
)
def causal_forest(
    design: Design,
    *,
    estimand: str,
    seed: int,
    num_trees: int = 2000,
    sample_fraction: float = 0.5,
    mtry: int | None = None,
    min_node_size: int = 5,
    honesty: bool = True,
    honesty_fraction: float = 0.5,
    prune: bool = True,
    alpha: float = 0.05,
    imbalance_penalty: float = 0.0,
    group_size: int = 2,
    stabilize_splits: bool = True,
    screen: int = 5,
    tune: bool = False,
    refine: bool | None = None,
    variant: Literal["double_sample", "propensity"] | None = None,
    centering: Literal["lasso+forest", "forest"] = "lasso+forest",
    y_hat: Any = None,
    d_hat: Any = None,
    z_hat: Any = None,
    tau_hat: Any = None,
    equalize_cluster_weights: bool = False,
    clip: float | None = None,
    top_up: bool | None = None,
) -> Estimate:
    """Estimate the effect at every value of the controls, and its doubly robust average.

    Args:
        num_trees: Trees in the effect forest. Each centering forest has a quarter as many, and at least 50.
        sample_fraction: The share of the rows, or clusters, that a tree uses.
        mtry: The mean number of controls tried at a node; by default 20 more than the root of their number.
        min_node_size: The rows that each side of a cut needs above, and below, the node's mean treatment.
        honesty: Choose the cuts and fill the leaves with different rows.
        honesty_fraction: The share of a tree's rows that choose its cuts.
        prune: Undo the cuts that leave a leaf empty.
        alpha: The least share of a node's rows on each side of a cut.
        imbalance_penalty: A charge on uneven cuts, in units of the variance of the labels.
        group_size: Trees that share a half-sample. Pointwise intervals need 2 or more.
        stabilize_splits: If False, `min_node_size` ignores the treatment and only stops small nodes being cut.
        screen: With more controls than `mtry`, how many of the best at a tree's root are tried at all its nodes.
        tune: Choose the tree settings that were left at their defaults by out-of-bag error.
        refine: Add a lasso's trend and further forests to the predictions, as far as they help out of bag; by
            default, unless there is an instrument, a `variant` or `tau_hat`. Averages and intervals do not use them.
        variant: One of Wager and Athey's uncentred forests for the conditional effects.
        centering: How the means of outcome, treatment and instrument given the controls are fitted.
        y_hat: That mean of the outcome, if you have it: a column or a value for each row.
        d_hat: That of the treatment, likewise, or one number.
        z_hat: That of the instrument, likewise.
        tau_hat: Held-out conditional effects of your own, to average and test in place of a forest's.
        equalize_cluster_weights: Give each cluster the same weight, whatever its size.
        clip: The least probability that a weight divides by.
        top_up: Adjust and rebalance the average as `lasso_aipw` does; by default, unless centering="forest".
    """
    settings = Settings(
        num_trees, sample_fraction, mtry, min_node_size, honesty, honesty_fraction, prune, alpha, imbalance_penalty,
        group_size, screen,
    )  # fmt: skip
    _check_formula(design, estimand, clip, tau_hat)
    if tau_hat is not None and (tune or variant):
        raise CausalError(
            "With tau_hat= no forest is grown for the effects. Leave out tune= and variant=.",
            {"tune": None, "variant": None},
        )
    can_refine = tau_hat is None and variant is None and design.instrument is None
    if refine and not can_refine:
        raise CausalError("refine=True is for the centred forest of a treatment with no instrument.", {"refine": None})
    design = _equalized(design) if equalize_cluster_weights else design
    training = Training.of_design(design)
    # Trees are blind to how far a value lies, but the lassos are not.
    linear = prepared(design) if centering == "lasso+forest" else design
    nuisances = Centering.of(linear, training, settings, centering == "lasso+forest", seed)
    centred = nuisances.centred(y_hat, d_hat, z_hat)

    forest = EffectForest.of(design, centred, variant, stabilize_splits)
    if tau_hat is None:
        settings = forest.tuned(training, settings, seed) if tune else settings
        forest = forest.grow(training, settings, (seed, 0))
    else:
        forest = replace(forest, given=per_row("tau_hat", tau_hat)[:, None])

    averages = Averages(linear, centred, clip, nuisances.lasso if top_up is None else top_up)
    if estimand == "late":
        estimate = averages.for_compliers(forest.first_stage(centred.y), forest.first_stage(centred.d[:, 0]))
    elif design.treatment.kind == "continuous" and design.instrument is None and estimand != "overlap":
        estimate = averages.average_slope(forest.honest, nuisances.variance(centred.d[:, 0]))
    elif estimand == "overlap" and design.sampling.in_sample:
        is_binary = design.treatment.kind == "binary"
        variance = averages.propensity.prod(axis=1) if is_binary else nuisances.variance(centred.d[:, 0])
        estimate = averages.overlap(forest.honest, variance)
    elif estimand in ("overlap", "coefficient"):
        estimate = averages.coefficient()
    else:
        estimate = averages.by_arm(estimand, design.y, centred.y, forest.honest)

    if can_refine and design.p and refine in (True, None):
        forest = forest.refined(design, seed)
    details = {"settings": asdict(settings), "y_hat": design.on_index(design.y - centred.y, "y_hat")}
    details["winsorized"] = centering == "lasso+forest"
    if design.assignment.kind == "binary":
        details["propensity"] = design.on_index(averages.propensity[:, 1], "propensity")
    facts = {"Trees": f"{num_trees:,}" + (", tuned" if tune else "")} if tau_hat is None else {}
    notes = ["Each cluster has the same weight, whatever its size."] if equalize_cluster_weights else []
    return replace(estimate, predict=forest).described(notes, facts, **details)


def _check_formula(design: Design, estimand: str, clip: float | None, tau_hat: Any) -> None:
    several = design.treatment.kind == "categorical"
    if design.instrument and design.instrument.columns.shape[1] > 1:
        raise CausalError(
            "An instrumental forest takes one treatment column and one instrument. Use 'lasso_iv'.",
            {**dict.fromkeys(REGISTRY["causal_forest"].options), "method": "lasso_iv"},
        )
    if several and estimand == "coefficient":
        raise CausalError(
            "With several arms the forest estimates the 'ate' or the 'att'. Use one of those.", {"estimand": "ate"}
        )
    if tau_hat is not None and (several or design.instrument):
        raise CausalError("tau_hat= is for one treatment column and no instrument. Leave it out.", {"tau_hat": None})
    if clip is not None:
        if not design.assignment.levels or estimand in ("overlap", "coefficient"):
            raise CausalError(
                f"clip= bounds a probability that weights divide by, and the {estimand!r} here has none.",
                {"clip": None},
            )
        bounds(Arms.of(design, estimand), clip)


def _equalized(design: Design) -> Design:
    if design.clusters is None or "weights" in design.sources:
        raise CausalError(
            "equalize_cluster_weights=True needs cluster=, and cannot be combined with weights=.",
            {"equalize_cluster_weights": None},
        )
    weights = 1 / np.bincount(design.clusters)[design.clusters]
    return replace(design, sampling=replace(design.sampling, weights=weights / weights.mean()))
