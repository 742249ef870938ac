"""The last pass: the score's totals and its sandwich, with the corrections of `inference/` taken from sums.

The largest clusters get the allowance of `inference/few_units.py`. The rows of any others, and rows that are in no
cluster, count as if each had been left out (HC3).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import survey_df, two_way
from causalhd.inference import Estimate
from causalhd.inference.corrections import MARGIN_DF, MOST_UNSEEN, require_seen
from causalhd.inference.few_units import Allowance, allowance_of, by_unit, shared_variance_of
from causalhd.inference.jackknife import MOST_LEVERAGE
from causalhd.partitions import passes
from causalhd.partitions.passes import Sums
from causalhd.partitions.reading import mixed
from causalhd.partitions.regressors import Block, Regressors
from causalhd.partitions.scores import Score, Scored
from causalhd.partitions.strata import Strata

LARGEST = 1000  # clusters; the allowance for any that is smaller than so many others is under a few percent


@dataclass(frozen=True, eq=False)
class Scoring:
    """The estimates are `combinations` of the score's.

    A unit's influence is its total of the first columns of `_parts`, less the estimates times that of the next.
    """

    regressors: Regressors
    score: Score
    combinations: Array
    arms: int
    largest: Sequence[pd.Series]  # for each clustering, the strata of those clusters; all by their hashes
    strata: Strata | None
    small_sample: bool
    in_sample: bool

    def __call__(self, part: pd.DataFrame) -> tuple[Any, ...]:
        """Sums over the partition; then, for each way of grouping its rows, the totals of the smaller groups."""
        sums: list[Sums] = []
        tables = [[self.like] for _ in range(self.groupings)]
        for block in self.regressors.blocks(part):
            scored = self.score(block)
            sums = [passes.added([*sums, self._of_rows(block, scored)])]
            for way, keys in enumerate(self._keys(block)):
                large = self.largest[way].index.get_indexer(keys) if way < len(self.largest) else np.full(len(keys), -1)
                parts, small = self._parts(scored, leaves_out=large < 0), large < 0
                table = pd.DataFrame(parts[small], columns=self.like.columns[2:])
                tables[way].append(table.assign(key=keys[small], stratum=block.strata[small]))
                if not small.all():
                    sums.append(self._of_large(way, large, parts, scored))
        totals = (pd.concat(own).groupby(["key", "stratum"], as_index=False, sort=False).sum() for own in tables)
        return passes.added(sums), *totals

    @property
    def like(self) -> pd.DataFrame:
        parts = {str(k): np.empty(0) for k in range(2 * len(self.combinations) + 1)}
        return pd.DataFrame(dict.fromkeys(["key", "stratum"], np.empty(0, np.uint64)) | parts)

    @property
    def groupings(self) -> int:
        """Two-way clusters have their cells too."""
        return 3 if len(self.largest) == 2 else len(self.largest)

    def _keys(self, block: Block) -> list[Array]:
        return [*block.clusters, reduce(mixed, block.clusters)][: self.groupings] if block.clusters else []

    def _parts(self, scored: Scored, leaves_out: Array | bool) -> Array:
        """Each row's term in each estimate, its share of the target, and its squared weight in each estimate."""
        leverage = scored.curvature * np.einsum("ij,ij->i", scored.basis, scored.basis)
        residual = scored.residual / (1 - np.minimum(leverage, MOST_LEVERAGE) * (leaves_out & self.small_sample))
        weights, shares = scored.weights @ self.combinations.T, scored.shares - scored.given * self.in_sample
        terms = weights * residual[:, None] + shares[:, None] * (scored.means @ self.combinations.T)
        return np.column_stack([terms, shares, weights**2])

    def _of_rows(self, block: Block, scored: Scored) -> Sums:
        weights, y, member = block.weights, block.y, block.arm == np.arange(self.arms)[:, None]
        contrasts = scored.weights @ self.combinations.T
        sums = {
            "estimates": scored.residual @ scored.weights + scored.shares @ scored.means,
            "rows": member.sum(axis=1),
            "events": member @ y,
            "inverse": member @ np.column_stack([scored.inverse, scored.inverse**2]),
            "outcome": weights @ np.column_stack([np.ones(len(y)), y, y**2, scored.residual**2]),
            "bounded": int(scored.bounded.sum()),
            "columns": member @ block.z,
            "in target": scored.shares @ block.z,
            # For each arm's rows, the totals of every column under each estimate's weights.
            "weighted": np.array([(scored.weights.T * own) @ block.z for own in member]),
            "squares": (contrasts**2).sum(axis=0),
        }
        if not block.clusters:
            return sums | _of_units(self._parts(scored, leaves_out=True), block.strata, self.strata)
        weighted = scored.basis * scored.curvature[:, None]
        return sums | {"weighted basis": weighted.T @ weighted}

    def _of_large(self, way: int, large: Array, parts: Array, scored: Scored) -> Sums:
        count, inside = len(self.largest[way]), large >= 0
        units = np.where(inside, large, count)

        def totals(values: Array, by: Array) -> Array:
            own = by_unit(units, by) @ values
            return np.pad(own, ((0, count + 1 - len(own)), (0, 0)))[:count]

        ones, weights, residual = np.ones(len(units)), scored.weights @ self.combinations.T, scored.residual
        return {
            (way, "parts"): totals(parts, ones),
            (way, "weights"): totals(weights, ones),
            (way, "residuals"): totals(np.column_stack([ones, residual, residual**2]), ones),
            (way, "basis"): totals(scored.basis, scored.curvature),
            (way, "loadings"): np.array([totals(scored.basis, own) for own in weights.T]),
            (way, "with errors"): np.array([totals(scored.basis, own * scored.curvature) for own in weights.T]),
        }


def _of_units(parts: Array, labels: Array, strata: Strata | None) -> Sums:
    """From some independent units' parts, and the hashes of their strata."""
    count = parts.shape[1] // 2
    terms, squares = parts[:, : count + 1], parts[:, count + 1 :]
    sums = {"units": len(parts), "sizes": np.array([squares, squares**2]).sum(axis=1)}
    return sums | ({"products": terms.T @ terms} if strata is None else strata.sums(labels, terms))


def _of_totals(totals: pd.DataFrame, strata: Strata | None) -> Sums:
    return _of_units(totals.to_numpy(dtype=float), totals.index.get_level_values("stratum"), strata)


def scored(parts: Sequence[Any], scoring: Scoring, rows: int) -> tuple[Sums, list[Sums]]:
    """The sums over rows, and for each way of grouping them those over the smaller groups."""
    answers, products = passes.mapped(scoring, parts), []
    for way in range(scoring.groupings):
        totals = passes.totals_by_key([own[1 + way] for own in answers], scoring.like, rows)
        products.append(passes.merged(passes.mapped(_of_totals, totals, scoring.strata)))
    sums, *groups = passes.computed(passes.merged([own[0] for own in answers]), *products)
    return sums, groups


class _Sandwich(NamedTuple):
    covariance: Array
    df: Array
    units: int
    strata: int


def with_errors(params: Array, scoring: Scoring, sums: Sums, groups: Sequence[Sums]) -> tuple[Estimate, list[int], int]:
    """The combined estimates with their covariance and degrees of freedom; and the clusters and strata, counted."""
    params = scoring.combinations @ params
    centring = np.column_stack([np.eye(len(params)), -params])
    each = [_sandwich(way, centring, scoring, sums, own) for way, own in enumerate(groups or [sums])]
    covariance = each[0].covariance
    if len(each) > 1:
        covariance = two_way(covariance, each[1].covariance, each[2].covariance, scoring.small_sample)
    estimate = Estimate(params, covariance=covariance, df=np.min([own.df for own in each[:2]], axis=0))
    return estimate, [own.units for own in each[: len(scoring.largest)]], each[0].strata


def _sandwich(way: int, centring: Array, scoring: Scoring, sums: Sums, small: Sums) -> _Sandwich:
    """Of the `small` units and the largest clusters."""
    (size, squares), count, strata = small["sizes"], len(centring), scoring.strata
    totals, labels = np.empty((0, count)), np.empty(0, np.uint64)
    if (way, "parts") in sums:
        parts, labels = sums[way, "parts"], scoring.largest[way].to_numpy()
        totals = parts[:, : count + 1] @ centring.T
    units, is_clustered = small["units"] + len(totals), bool(scoring.largest)
    if len(totals) and scoring.small_sample:
        each, own = _allowances(way, sums), parts[:, count + 1 :].sum(axis=0)
        unseen = [replace(one, unseen=one.unseen * share) for one, share in zip(each, own / (own + size))]
        require_seen(unseen, "cluster", MOST_UNSEEN)
        # The factors stand in for the G / (G - 1) that comes below.
        totals *= np.column_stack([one.factors for one in each]) * np.sqrt(1 - 1 / units)
        size, squares = size + own, squares + own**2 / [one.df for one in each]
    satterthwaite = size**2 / squares if scoring.small_sample else np.full(count, np.inf)
    if not is_clustered:  # leaving rows out already allows for all but a very few
        beyond = 1 / satterthwaite - 1 / MARGIN_DF
        satterthwaite = np.divide(1, beyond, out=np.full(count, np.inf), where=beyond > 0)
    products = centring @ small["products"] @ centring.T
    if strata is None:
        covariance = (products + totals.T @ totals) * (units / (units - 1) if is_clustered else 1)
        return _Sandwich(covariance, np.minimum(satterthwaite, units - 1 if is_clustered else np.inf), units, 0)
    by_stratum = np.column_stack([small["by stratum"][:, 0], small["by stratum"][:, 1:] @ centring.T])
    both = passes.added([{"products": products, "by stratum": by_stratum}, strata.sums(labels, totals)])
    covariance, used = strata.sandwich(both)
    return _Sandwich(covariance, survey_df(max(units - used, 1), satterthwaite), units, used)


def _allowances(way: int, sums: Sums) -> list[Allowance]:
    sizes, totals, squares = sums[way, "residuals"].T
    means = totals / sizes
    shared = shared_variance_of(sizes, means - totals.sum() / sizes.sum(), squares.sum() - totals @ means)
    unit_sums, each = sums[way, "basis"], []
    covariance = sums["weighted basis"] + shared * unit_sums.T @ unit_sums
    for k, (loadings, weights) in enumerate(zip(sums[way, "loadings"], sums[way, "weights"].T)):
        true = sums[way, "parts"][:, len(sums[way, "loadings"]) + 1 + k] + shared * weights**2
        with_errors = sums[way, "with errors"][k] + shared * weights[:, None] * unit_sums
        each.append(allowance_of(true, [(loadings, 2 * with_errors - loadings @ covariance)]))
    return each
