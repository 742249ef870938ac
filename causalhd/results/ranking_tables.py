"""The tables that say how an effect varies, and the variables that they are given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import Column
from causalhd.formula.factors import lookup
from causalhd.formula.matrix import Encoder
from causalhd.formula.terms import Term, parse_terms, variables_of
from causalhd.inference import Estimate
from causalhd.results.block import Block
from causalhd.results.curves import Curve
from causalhd.results.effects import Effects
from causalhd.results.variables import control_names, variable
from causalhd.solvers.projection import Projection

_SHARE_TREATED = "Share treated, from the top of the ranking"


class OneSided(Effects):
    """Estimates whose p-values are against being positive."""

    @property
    def pvalues(self) -> pd.Series:
        half = super().pvalues / 2
        return half.where(self.params > 0, 1 - half)

    def block(self, alpha: float = 0.05, joint: bool = False, heading: str = "") -> Block:
        block = super().block(alpha, joint, heading)
        return replace(block, header=[cell.replace("|", "") for cell in block.header])


class Rate(Effects):
    """AUTOC and Qini: areas under `curve`, the first stressing the top of the ranking and the second all of it.

    Attributes:
        curve: The targeting operator characteristic: at each share q, the average effect among the first q
            of the ranking less that among all. With two priorities, the first's curve less the second's.
    """

    curve: Effects

    @property
    def qini(self) -> Curve:
        """The Qini curve: what treating the first q of the ranking gains per row over treating as many at random."""
        curve = self.curve
        shares = [float(str(label).rpartition(", ")[2]) for label in curve.params.index]
        estimate = curve.estimate.combined(np.diag(shares), list(curve.params.index))
        axes = (_SHARE_TREATED, "Gain per row over treating at random")
        contrasts = len(shares) // len(set(shares))
        if len(self.params) > 2 * contrasts:  # one ranking has two areas for each contrast
            axes = (_SHARE_TREATED, "Gain per row of the first ranking over the second")
        return Curve(estimate, curve.sampling, "Qini curve", curve.notes, self.seed, axes)

    def plot_kinds(self) -> list[str]:
        return ["qini", "effects"]

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        answers: Mapping[str, tuple[Array, Array]],
        shares: Array,
        df: float,
        notes: Sequence[str],
        seed: int,
    ) -> "Rate":
        """From the answer of `rank_weighted` for each contrast."""
        found = np.array([own for own, _ in answers.values()])  # contrasts x priorities x (areas, then the curve)
        halves = np.stack([own for _, own in answers.values()], axis=1)
        if len(names) == 2:
            names, difference = [*names, " - ".join(names)], np.array([[1, 0], [0, 1], [1, -1]])
            found, halves = difference @ found, difference @ halves

        def estimate(part: Any, labels: list[Any]) -> Estimate:
            covariance = np.cov(halves[part].reshape(len(halves), -1).T)
            return Estimate(found[part], None, by_contrast(answers, labels), covariance, df)

        areas = estimate(np.s_[..., :2], [f"{area} {name}".strip() for name in names for area in ("AUTOC", "Qini")])
        about = "Both are zero if the ranking is no better than chance, and positive if those ranked first gain more."
        effects = ", ".join(answers)
        rate = cls(areas, Sampling(np.empty(0)), f"Rank-weighted average effect of {effects}", [about, *notes], seed)
        title = f"Effect of {effects} among those ranked first, less the average"
        axes = (_SHARE_TREATED, "Effect less the average" if len(names) == 1 else f"Difference, {names[-1]}")
        rate.curve = Curve(estimate(np.s_[..., -1, 2:], shares.tolist()), rate.sampling, title, notes, seed, axes)
        return rate


def by_contrast(contrasts: Collection[str], labels: list[Any]) -> list[Any]:
    """The labels of a table's rows, repeated under each contrast's name if there are several."""
    return labels if len(contrasts) == 1 else [f"{contrast}, {label}" for contrast in contrasts for label in labels]


def is_terms(given: Any) -> bool:
    """Whether it is text of a formula, or a list of such, and not values."""
    return isinstance(given, str) or (isinstance(given, list | tuple) and all(isinstance(term, str) for term in given))


def regressors(design: Design, given: Any) -> tuple[list[str], Array]:
    """Names and columns, on the design's rows, of terms or of values on the caller's index."""
    if given is None:
        return [], np.empty((design.n, 0))
    if is_terms(given) and not isinstance(given, str):
        given = " + ".join(given)
    terms, columns = _from_formula(design, given) if isinstance(given, str) else _from_values(design, given)
    encoder = Encoder(terms)
    matrix = encoder.matrix(columns, design.n)
    if len(gaps := np.flatnonzero(~np.isfinite(matrix).all(axis=0))):
        raise CausalError(
            f"{listing(encoder.names[j] for j in gaps)} is missing or infinite in some rows of the fit. "
            "Pass a data frame in which it is filled in, with an indicator for those rows."
        )
    # A factor's first level is the reference, so later levels come in first and spanned ones stay out.
    chosen = list[int]()
    for j in sorted(range(matrix.shape[1]), key=lambda j: (encoder.term_of[j], -j)):
        coded = any(factor in encoder.levels for factor in terms[encoder.term_of[j]])
        if not coded or Projection(matrix[:, [*chosen, j]], design.weights).rank > len(chosen) + 1:
            chosen.append(j)
    return [encoder.names[j] for j in sorted(chosen)], matrix[:, sorted(chosen)]


def _from_formula(design: Design, text: str) -> tuple[Sequence[Term], dict[str, Column]]:
    terms = parse_terms(text, [*variables_of(design.controls.encoder.terms), *control_names(design)])
    return terms, {name: variable(design, name) for name in variables_of(terms)}


def _from_values(design: Design, values: Any) -> tuple[Sequence[Term], dict[str, Column]]:
    if np.ndim(values) not in (1, 2) or len(values) != len(design.index):
        raise CausalError(f"Give terms of the formula as text, or a value for each of the {len(design.index):,} rows.")
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(design.index):
        raise CausalError("The index of these values is not the data's. Align it.")
    table = Table(pd.DataFrame(values))
    return [(lookup(name),) for name in table.names], {name: table.column(name)[design.rows] for name in table.names}
