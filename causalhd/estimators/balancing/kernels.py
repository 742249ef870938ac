"""The kernels by which the integrated propensity score compares distributions.

A kernel gives, for two sets of rows, the function that multiplies by that block of its matrix.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import CausalError

Product = Callable[[Array], Array]
Kernel = Callable[[Array, Array], Product]

MOST_PROJECTED = 2000
_HELD = 50_000_000  # cells of a matrix that are kept; the rest are recomputed for each product
_SLICE = 2**17  # cells computed at a time
_PIVOTS = 100  # at a time, enough for matrix products to run at full speed
_ROWS_PER_COLUMN = 7  # of a factor, so that giving up costs only a few products with the whole matrix
_NEGLIGIBLE = 1e-6  # the mean error on a diagonal of ones


def _sliced(entries: Callable[[Array], Array], rows: Array, width: int) -> Product:
    """Multiplication by the matrix whose rows `entries` gives, in bounded memory."""
    step = max(16, _SLICE // width)
    parts = [rows[start : start + step] for start in range(0, len(rows), step)]
    held = [entries(part) for part in parts[: _HELD // (step * width)]]
    return lambda right: np.concatenate(
        [block @ right for block in held] + [entries(part) @ right for part in parts[len(held) :]]
    )


def exponential(x: Array, shares: Array) -> Kernel:
    """exp(-|u_i - u_j|^2 / 2), where u is the normal distribution function of each control."""
    u = ndtr(x * np.sqrt(1 - 1 / len(x))) - 0.5
    half, ones = -(u**2).sum(axis=1, keepdims=True) / 2, np.ones((len(x), 1))
    left, right = np.hstack([u, half, ones]), np.hstack([u, ones, half])

    if len(x) ** 2 > _HELD and (factor := _low_rank(left, right)) is not None:
        return lambda rows, columns: _through(factor, rows, columns)

    def block(rows: Array, columns: Array) -> Product:
        across = right[columns].T
        return _sliced(lambda part: np.exp(left[part] @ across), rows, len(columns))

    return block


def _through(factor: Array, rows: Array, columns: Array) -> Product:
    """Multiplication by a block of F F', with no copy of F."""

    def product(right: Array) -> Array:
        spread = np.zeros((len(factor), *right.shape[1:]))
        spread[columns] = right
        return (factor @ (factor.T @ spread))[rows]

    return product


def _low_rank(left: Array, right: Array) -> Array | None:
    """F such that F F' is exp(left @ right.T), by pivoted Cholesky in blocks; None if it needs too many columns.

    The kernel is so smooth that with few continuous controls some hundreds serve for any number of rows.
    """
    n, rank = len(left), 0
    factor, rest = np.empty((n, min(_HELD // n, n // _ROWS_PER_COLUMN)), order="F"), np.ones(n)
    while rest.mean() > _NEGLIGIBLE:
        if rank + _PIVOTS > factor.shape[1]:
            return None
        # Evenly through the mass of the diagonal: the largest entries alone would be each other's neighbours.
        mass = np.cumsum(rest)
        tried = np.unique(np.searchsorted(mass, (np.arange(_PIVOTS) + 0.5) * mass[-1] / _PIVOTS))
        columns = np.exp(left @ right[tried].T) - factor[:, :rank] @ factor[tried, :rank].T
        values, vectors = np.linalg.eigh(columns[tried])
        real = values > _NEGLIGIBLE / 100
        new = columns @ (vectors[:, real] / np.sqrt(values[real]))
        factor[:, rank : rank + new.shape[1]] = new
        rank, rest = rank + new.shape[1], np.maximum(rest - (new**2).sum(axis=1), 0)
    return factor[:, :rank]


def indicator(x: Array, shares: Array) -> Kernel:
    """The share of rows that lie above both rows in every control, applied as its two factors."""

    def below(lower: Array, upper: Array) -> Array:
        inside = np.ones((len(lower), len(upper)), dtype=bool)
        for column in x.T:
            inside &= column[lower, None] <= column[upper]
        return inside.astype(float)

    def block(rows: Array, columns: Array) -> Product:
        everyone = np.arange(len(x))
        gather = _sliced(lambda part: below(columns, part).T * shares[part, None], everyone, len(columns))
        spread = _sliced(lambda part: below(part, everyone), rows, len(x))
        return lambda right: spread(gather(right))

    return block


def projection(x: Array, shares: Array) -> Kernel:
    """The mean over rows r of pi less the angle at r between rows i and j: 2 pi if both are at r, pi if one is."""
    from scipy.spatial.distance import cdist

    if len(x) > MOST_PROJECTED:
        raise CausalError(
            f"kernel='projection' takes time in the cube of the rows, and is for at most {MOST_PROJECTED:,}, "
            f"not {len(x):,}. Use kernel='exponential'.",
            {"kernel": "exponential"},
        )
    squares = cdist(x, x, "sqeuclidean")
    same = squares == 0
    matrix = np.empty_like(squares)
    _mean_angles(squares, ~same / np.sqrt(squares + same), shares, matrix)
    ties = same @ shares  # the kernel has counted a right angle wherever a difference vanishes
    matrix += np.pi / 2 * (ties + ties[:, None] + same * ties)
    return lambda rows, columns: matrix[np.ix_(rows, columns)].__matmul__


@kernel
def _mean_angles(squares: Array, inverse: Array, shares: Array, out: Array) -> None:
    """The arccosine is Abramowitz and Stegun's 4.4.46, good to 2e-8: unlike the library's, it vectorises."""
    for i in range(len(shares)):
        for j in range(i + 1):
            total, apart = 0.0, squares[i, j]
            for r in range(len(shares)):
                cosine = 0.5 * (squares[i, r] + squares[j, r] - apart) * inverse[i, r] * inverse[j, r]
                c = abs(cosine) if abs(cosine) < 1.0 else 1.0
                tail = 0.0308918810 + c * (-0.0170881256 + c * (0.0066700901 - c * 0.0012624911))
                series = 1.5707963050 + c * (-0.2145988016 + c * (0.0889789874 + c * (-0.0501743046 + c * tail)))
                angle = np.sqrt(1.0 - c) * series
                total += shares[r] * (np.pi - angle if cosine >= 0 else angle)
            out[i, j] = out[j, i] = total


KERNELS = {"exponential": exponential, "indicator": indicator, "projection": projection}
