"""The error of a synthetic control, from refits on other sets of units."""

import itertools
import math
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.estimators.synthetic.study import Study, mean_effect
from causalhd.parallel import generator

Inference = Literal["auto", "placebo", "jackknife"]
_SHOW_THEIR_NOISE = 5  # treated units, from which their own scatter gives an interval of useful length


def choose(study: Study, inference: Inference) -> Inference:
    treated, donors = len(study.treated), len(study.donors)
    if inference == "jackknife" and treated == 1:
        raise CausalError("The jackknife needs two treated units, and there is one.", {"inference": None})
    if inference != "auto":
        return inference
    return "placebo" if treated < _SHOW_THEIR_NOISE and donors >= 2 * treated else "jackknife"


def assignments(study: Study, draws: int, seed: int) -> list[Array]:
    """Sets of donors to stand in for the treated units: all, if there are no more than `draws`."""
    treated, donors = len(study.treated), len(study.donors)
    if donors <= treated:
        raise CausalError(
            f"Placebos need more donors than treated units, and there are {donors:,} and {treated:,}.",
            {"inference": "jackknife", "published": None},
        )
    is_one_cohort = np.ptp(study.starts) == 0
    if is_one_cohort and math.comb(donors, treated) <= draws:
        return [np.array(chosen) for chosen in itertools.combinations(range(donors), treated)]
    rng = generator(seed)
    if treated == 1:
        return list(rng.permutation(donors)[:draws, None])
    return [rng.choice(donors, treated, replace=False) for _ in range(draws)]


def placebo_variance(study: Study, draws: int, seed: int) -> tuple[float, float]:
    """And its degrees of freedom. It takes the treated units to be as noisy as the donors."""
    effects = [mean_effect(study.placebo(chosen).fits()) for chosen in assignments(study, draws, seed)]
    return float(np.var(effects, ddof=1)), min(len(study.donors), len(effects)) - 1.0


def jackknife_variance(study: Study, draws: int, seed: int) -> tuple[float, float]:
    """And Satterthwaite's degrees of freedom. The weights are fitted anew without each unit, or each random set."""
    rng, variances, df = generator(seed), [], []
    for count, without in ((len(study.treated), study.without_treated), (len(study.donors), study.without_donors)):
        sets = np.array_split(rng.permutation(count), min(count, draws))
        effects = [mean_effect(without(units).fits()) for units in sets]
        variances.append((len(sets) - 1) * np.var(effects))
        df.append(len(sets) - 1)
    total = float(np.sum(variances))
    return total, total**2 / max(float(np.sum(np.square(variances) / df)), 1e-300)
