"""Bandwidths of least mean squared error (Calonico, Cattaneo and Titiunik 2014)."""

import math
from collections.abc import Sequence

import numpy as np

from causalhd.errors import CausalError
from causalhd.estimators.rd.local import TIE, Side, Widths, control_slopes

LEAST_DISTINCT = 10  # values on a side; at the highest degree, choosing a bandwidth takes 8
_NORMAL_REFERENCE = {"triangular": 2.576, "epanechnikov": 2.34, "uniform": 1.843}  # Silverman's rule for each kernel
_CONSTANT = "The outcome does not vary near the cutoff, so no bandwidth can be chosen. Set h=."


def has_mass_points(sides: list[Side]) -> bool:
    return any(len(side.starts) - 1 <= 0.8 * len(side.x) for side in sides)


def optimal_bandwidths(sides: list[Side], degree: int, each_side: bool) -> tuple[Widths, Widths]:
    """h for the local polynomials, and b for those of one more degree that estimate their bias."""
    widest = max(side.distance[-1] for side in sides)
    floor = 0.0
    if has_mass_points(sides):
        floor = (1 + TIE) * max(side.nth_distance(LEAST_DISTINCT) for side in sides)

    def usable(width: float, order: int, served: list[Side]) -> float:
        """No wider than the data, and wide enough for a polynomial."""
        if any(side.distinct(width) <= order for side in served):
            return max(side.nth_distance(order + 2) for side in served)
        return min(width, max(side.distance[-1] for side in served))

    pilot = max(usable(_rule_of_thumb(sides), degree + 2, sides), floor)
    if not any(np.ptp(side.responses[0, : side.count(pilot)]) for side in sides):
        raise CausalError(_CONSTANT)
    # The ratio that a fuzzy design linearises is undefined on a side where nobody's treatment differs.
    fuzzy = all(len(side.responses) == 2 and np.ptp(side.responses[1, : side.count(pilot)]) > 0 for side in sides)

    def step(order: int, power: int, widths: Sequence[float], regularise: bool, least: float = 0.0) -> Widths:
        left, right = (_terms(side, order, power, pilot, g, regularise, fuzzy) for side, g in zip(sides, widths))

        def best(variance: float, bias: float, ridge: float) -> float:
            if not variance > 0:
                raise CausalError(_CONSTANT)
            cost = 2 * (order + 1 - power) * (bias**2 + ridge)
            return (variance / cost) ** (1 / (2 * order + 3)) if cost > 0 else widest

        if each_side:
            below, above = (usable(best(*terms), order, [side]) for terms, side in zip((left, right), sides))
        else:
            below = above = usable(best(left[0] + right[0], right[1] - left[1], left[2] + right[2]), order, sides)
        return float(max(below, least)), float(max(above, least))

    g = step(degree + 2, degree + 2, [side.distance[-1] * (1 + TIE) for side in sides], False, floor)
    b = step(degree + 1, degree + 1, g, True)
    return step(degree, 0, b, True), b


def _rule_of_thumb(sides: list[Side]) -> float:
    x = np.concatenate([sides[0].x[::-1], sides[1].x])
    low, high = ((x[math.ceil(q * len(x)) - 1] + x[math.floor(q * len(x))]) / 2 for q in (0.25, 0.75))
    spread = min(x.std(ddof=1), (high - low) / 1.349)
    return _NORMAL_REFERENCE[sides[0].shape] * spread * sum(len(side.starts) - 1 for side in sides) ** -0.2


def _terms(
    side: Side, order: int, power: int, pilot: float, g: float, regularise: bool, fuzzy: bool
) -> tuple[float, float, float]:
    """One side's variance constant, bias constant, and three times the latter's variance."""
    level, curve = side.weights(order, power, pilot), side.weights(order + 1, order + 1, g)
    slopes = control_slopes([side], order, [pilot])
    responses = side.adjusted(slopes, max(len(level), len(curve)))
    u = responses[0]
    if fuzzy:
        origins = side.origins[:2] - slopes @ side.origins[2:] if power == 0 else 0  # centring moves no derivative
        top, bottom = math.factorial(power) * (responses[:, : len(level)] @ level) + origins
        u = (u - top / bottom * responses[1]) / bottom if bottom else u
    scaled, moments = side.x[: len(level)] / pilot, level.copy()
    for _ in range(order + 1):
        moments *= scaled
    constant = pilot**power * moments.sum()
    variance = (2 * power + 1) * pilot ** (2 * power + 1) * side.variance(u[: len(level)], level, order, pilot)
    ridge = 3 * constant**2 * side.variance(u[: len(curve)], curve, order + 1, g) if regularise else 0.0
    return variance, constant * (curve @ u[: len(curve)]), ridge
