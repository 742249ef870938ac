"""The last pass: the score's totals and its sandwich, with the corrections of `inference/` taken from sums.

The largest clusters get the allowance of `inference/few_units.py`. The rows of any others, and rows that are in no
cluster, count as if each had been left out (HC3).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import two_way
from causalhd.inference import Estimate
from causalhd.inference.corrections import MARGIN_DF, MOST_UNSEEN, require_seen
from causalhd.inference.few_units import Allowance, allowance_of, by_unit, shared_variance_of
from causalhd.inference.jackknife import MOST_LEVERAGE
from causalhd.partitions import passes
from causalhd.partitions.passes import Sums
from causalhd.partitions.reading import mixed
from causalhd.partitions.regressors import Block, Regressors
from causalhd.partitions.scores import Score, Scored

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
    largest: Sequence[pd.Index]  # for each clustering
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
                large = self.largest[way].get_indexer(keys) if way < len(self.largest) else np.full(len(keys), -1)
                parts, small = self._parts(scored, leaves_out=large < 0), large < 0
                tables[way].append(pd.DataFrame(parts[small], columns=self.like.columns[1:]).assign(key=keys[small]))
                if not small.all():
                    sums.append(self._of_large(way, large, parts, scored))
        totals = (pd.concat(own).groupby("key", as_index=False, sort=False).sum() for own in tables)
        return passes.added(sums), *totals

    @property
    def like(self) -> pd.DataFrame:
        parts = {str(k): np.empty(0) for k in range(2 * len(self.combinations) + 1)}
        return pd.DataFrame({"key": np.empty(0, np.uint64)} | parts)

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
            return sums | products_of(self._parts(scored, leaves_out=True))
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


def products_of(parts: Array | pd.DataFrame) -> Sums:
    """Of some independent units' parts."""
    parts = np.asarray(parts, dtype=float)
    count = parts.shape[1] // 2
    terms, squares = parts[:, : count + 1], parts[:, count + 1 :]
    return {"units": len(parts), "products": terms.T @ terms, "sizes": np.array([squares, squares**2]).sum(axis=1)}


def scored(parts: Sequence[Any], scoring: Scoring, rows: int) -> tuple[Sums, list[Sums]]:
    """The sums over rows, and for each way of grouping them the `products_of` the smaller groups."""
    answers = passes.mapped(scoring, parts)
    by_group = [
        passes.totals_by_key([own[1 + way] for own in answers], scoring.like, rows) for way in range(scoring.groupings)
    ]
    products = [passes.merged(passes.mapped(products_of, own)) for own in by_group]
    sums, *groups = passes.computed(passes.merged([own[0] for own in answers]), *products)
    return sums, groups


def with_errors(params: Array, scoring: Scoring, sums: Sums, groups: Sequence[Sums]) -> tuple[Estimate, list[int]]:
    """The combined estimates with their covariance and degrees of freedom, and the number of clusters."""
    params = scoring.combinations @ params
    centring = np.column_stack([np.eye(len(params)), -params])
    if not groups:
        beyond = sums["sizes"][1] / sums["sizes"][0] ** 2 - 1 / MARGIN_DF
        df = np.divide(1, beyond, out=np.full(len(params), np.inf), where=(beyond > 0) & scoring.small_sample)
        return Estimate(params, covariance=centring @ sums["products"] @ centring.T, df=df), []
    covariances, dfs, counts = zip(*(_clustered(k, centring, scoring, sums, own) for k, own in enumerate(groups)))
    covariance = (
        covariances[0]
        if len(groups) == 1
        else two_way(covariances[0], covariances[1], covariances[2], scoring.small_sample)
    )
    return Estimate(params, covariance=covariance, df=np.min(dfs[:2], axis=0)), list(counts[:2])


def _clustered(way: int, centring: Array, scoring: Scoring, sums: Sums, small: Sums) -> tuple[Array, Array, int]:
    covariance, (size, squares) = centring @ small["products"] @ centring.T, small["sizes"]
    count, estimates = small["units"], len(centring)
    if (way, "parts") in sums:
        parts = sums[way, "parts"]
        totals, count = parts[:, : estimates + 1] @ centring.T, count + len(parts)
        if scoring.small_sample:
            each, own = _allowances(way, sums), parts[:, estimates + 1 :].sum(axis=0)
            shares = own / (own + size)
            require_seen(
                [Allowance(a.factors, a.df, a.unseen * s) for a, s in zip(each, shares)], "cluster", MOST_UNSEEN
            )
            totals *= np.column_stack([allowance.factors for allowance in each])
            size, squares = size + own, squares + own**2 / [allowance.df for allowance in each]
        covariance += totals.T @ totals
    if not scoring.small_sample:
        return covariance * count / (count - 1), np.full(estimates, count - 1.0), count
    return covariance, np.minimum(size**2 / squares, count - 1), count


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
