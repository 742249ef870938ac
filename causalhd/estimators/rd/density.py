"""The running variable's density on each side of the cutoff (Cattaneo, Jansson and Ma 2020).

A density is the slope of a local polynomial through the empirical distribution function. Bandwidths are those of
least mean squared error for quadratics, and the estimates are from cubics, which removes their bias.
"""

import math

import numpy as np
from scipy import linalg, special

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.estimators.rd.local import Side, Widths

DEGREE = 2  # of the fit to the distribution function, so that the density is locally linear
_LEAST_VALUES = 20  # in an automatic window, beyond the polynomial's coefficients


def densities(sides: list[Side], h: Widths) -> tuple[Array, float]:
    """The two bias-corrected densities, and the standard error of their difference."""
    for side, width in zip(sides, h):
        if side.distinct(width) <= DEGREE + 2:
            raise CausalError(
                f"Too few values of the running variable lie within h={width:g} of the cutoff for a density. "
                "Try: result.density_test()"
            )
    left, right = (_shares(sides, k, DEGREE + 1, 1, h[k]) for k in range(2))
    return np.array([left.sum(), right.sum()]), math.sqrt(_variance(sides, -left, right))


def density_bandwidths(sides: list[Side]) -> Widths:
    """For each side, the median of those that are best for its own density, for the difference and for the sum."""
    for_bias, for_variance = _pilot(sides, DEGREE + 2, DEGREE + 1), _pilot(sides, DEGREE, 1)
    left, right = (_shares(sides, k, DEGREE, 1, for_variance) for k in range(2))
    constant = _bias_constant(DEGREE, 1, tilt=1)
    below, above = (constant * _shares(sides, k, DEGREE + 2, DEGREE + 1, for_bias).sum() for k in range(2))

    def best(on_left: int, on_right: int) -> float:
        variance = for_variance * _variance(sides, on_left * left, on_right * right)
        bias = max(abs(on_left * below + on_right * above), 1e-100)
        return (variance / (2 * DEGREE * bias**2)) ** (1 / (2 * DEGREE + 1))

    shared = [_usable(best(sign, 1), sides, DEGREE) for sign in (-1, 1)]
    own = _usable(best(1, 0), sides[:1], DEGREE), _usable(best(0, 1), sides[1:], DEGREE)
    return float(np.median([own[0], *shared])), float(np.median([own[1], *shared]))


def _shares(sides: list[Side], k: int, order: int, power: int, h: float) -> Array:
    """Each leading row's part in a coefficient on side k, through the rows whose distribution function counts it."""
    side = sides[k]
    weights = side.weights(order, power, h)
    starts = side.starts[: side.distinct(h) + 1]
    by_value = np.add.reduceat(weights, starts[:-1])
    at_or_above = np.cumsum(by_value) if k == 0 else np.cumsum(by_value[::-1])[::-1]
    others = np.repeat(at_or_above, np.diff(starts)) - weights
    return others * side.row_weights[: len(weights)] / (sum(len(own.x) for own in sides) - 1)


def _variance(sides: list[Side], left: Array, right: Array) -> float:
    shares = np.concatenate([left, right])
    if sides[0].clusters is not None and sides[1].clusters is not None:
        shares = np.bincount(np.concatenate([sides[0].clusters[: len(left)], sides[1].clusters[: len(right)]]), shares)
    return float(shares @ shares)


def _pilot(sides: list[Side], order: int, power: int) -> float:
    """The best bandwidth for one coefficient, were the running variable normal and the kernel uniform."""
    x = np.concatenate([side.x for side in sides])
    spread = x.std(ddof=1)
    z, degrees = -x.mean() / spread, np.arange(order + 1)
    row = linalg.invhilbert(order + 1)[power]
    i, j = degrees[:, None], degrees
    variance = row @ ((1 / (i + 2) + 1 / (j + 2)) / (i + j + 3)) @ row  # the integrals of u^i v^j min(u, v)
    bias = _bias_constant(order, power, tilt=0) * special.eval_hermitenorm(order, z) / math.factorial(order + 1)
    cost = 2 * (order + 1 - power) * len(x) * bias**2 * math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    return _usable(spread * ((2 * power - 1) * variance / max(cost, 1e-100)) ** (1 / (2 * order + 1)), sides, order)


def _bias_constant(order: int, power: int, tilt: int) -> float:
    """The coefficient on u**power in the fit of u**(order + 1) on [0, 1], under the kernel 1 - tilt * u."""
    exponents = np.arange(order + 1)[:, None] + np.arange(order + 2)
    moments = 1 / (exponents + 1) - tilt / (exponents + 2)
    return float(np.linalg.solve(moments[:, :-1], moments[:, -1])[power])


def _usable(width: float, sides: list[Side], order: int) -> float:
    """No wider than the data, and holding enough distinct values."""
    least = max(side.nth_distance(min(_LEAST_VALUES + order + 1, len(side.starts) - 1)) for side in sides)
    return max(min(width, max(side.distance[-1] for side in sides)), least)
