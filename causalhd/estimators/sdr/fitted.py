"""Index models on chosen columns of a design, and what is reported of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted
from causalhd.estimators.sdr.mave import Tuning
from causalhd.estimators.sdr.models import NAMES, IndexModel, Rows, joint_models, separate_models
from causalhd.inference import Estimate
from causalhd.scores.checks import arm_name

LEAST_ARM = 30  # rows; in fewer, a kernel window holds too few for a local line
ROWS_PER_COLUMN = 5  # in the smaller arm, as the balancing methods ask of an unpenalised fit
_SHOWN_TERMS = 5  # of an index, so that its note stays short


def smallest_arm(design: Design, rows: Array, where: str = "") -> int:
    """Refuse an arm that is too small to smooth in."""
    for arm in (0, 1):
        own = rows[design.d[rows] == arm]
        if len(own) < LEAST_ARM:
            raise CausalError(
                f"Kernel regression needs {LEAST_ARM} rows in each arm, and {arm_name(design, arm)} has "
                f"{counted(len(own), 'row')}{where}. Use {'fewer folds=' if where else 'another method'}."
            )
        if design.clusters is not None and np.ptp(design.clusters[own]) == 0:
            raise CausalError(
                f"One cluster holds all of {arm_name(design, arm)}{where}. Use fewer folds=.", {"folds": None}
            )
    return int(np.bincount(design.treatment.arm[rows]).min())


def require_few_columns(design: Design, columns: Array, rows: Array, what: str, remedy: str) -> None:
    """Refuse more free parameters in a direction than the smaller arm can fit."""
    smallest = smallest_arm(design, rows)
    most = smallest // ROWS_PER_COLUMN
    if len(columns) > most and (
        len(columns) > 2 * most + 2 or np.linalg.matrix_rank(design.x[:, columns], rtol=1e-6) > most
    ):
        raise CausalError(
            f"{len(columns):,} {what} are too many for the {smallest:,} rows of the smaller arm, "
            f"which can fit directions in {most:,}. {remedy}",
            {"method": "sparse_sdr"},
        )


def all_columns(design: Design, rows: Array) -> tuple[Array, Array]:
    columns = np.arange(design.p)
    require_few_columns(design, columns, rows, "controls", "Use a method that selects among them.")
    return columns, columns


@dataclass(frozen=True, eq=False)
class Fitted:
    """The models of `NAMES`; the last is absent where the propensity is not estimated."""

    columns: Array  # in the indices
    selected: Array  # those, and weaker ones that are adjusted for linearly
    models: Sequence[IndexModel]
    centre: float  # of the outcome
    scale: float

    def predict(self, x: Array, groups: Array | None = None, count: int = 3) -> Array:
        """The first `count` models in rows, at rows of the design's x; each without its own group, if given."""
        chosen = x[:, self.columns]
        predicted = np.array([model.predict(chosen, groups) for model in self.models[:count]])
        predicted[:2] = self.centre + self.scale * predicted[:2]
        return predicted


@dataclass(frozen=True)
class Reduction:
    """How one method gets from rows to models."""

    tuning: Tuning
    shared: bool = False  # one set of indices serves every model
    select: Callable[[Design, Array], tuple[Array, Array]] = all_columns  # the first two fields of `Fitted`

    def models(self, rows: Rows, count: int, starts: Sequence[IndexModel] = ()) -> list[IndexModel]:
        return (joint_models if self.shared else separate_models)(rows, count, self.tuning, starts)

    def fit(self, design: Design, rows: Array, count: int) -> Fitted:
        columns, selected = self.select(design, rows)
        # Evenly spaced rows then span the outcome. The first row sets the direction, so its sign does not matter.
        rows = rows[np.argsort(design.y[rows] * np.sign(design.y[0] - design.y.mean()), kind="stable")]
        models = self.models(Rows.of(design, rows, columns), count)
        return Fitted(columns, selected, models, design.y.mean(), design.y.std())


def with_directions(estimate: Estimate, design: Design, fitted: Fitted, reduction: Reduction) -> Estimate:
    """Record each model's directions and bandwidth, and spell out the largest terms of each index."""
    columns, tuning = fitted.columns, reduction.tuning
    subjects = [*(f"{design.outcome} in {arm_name(design, arm)}" for arm in (0, 1)), "the propensity"]
    order = np.argsort(design.controls.positions[columns])
    names, scale = design.named(columns), design.controls.scale[columns][order]
    directions, notes = {}, []
    titles = [("joint", "all models")] if reduction.shared else list(zip(NAMES, subjects))
    for (name, subject), model in zip(titles, fitted.models):
        raw = _unit_columns(model.directions[order] / scale[:, None])
        if model.dim:  # the largest term of each index is positive
            raw *= np.sign(raw[np.abs(raw).argmax(axis=0), np.arange(model.dim)])
        directions[name] = pd.DataFrame(raw, index=names, columns=range(1, model.dim + 1))
        sums = [f"({k}) {_spelled(own, names)}" for k, own in enumerate(_unit_columns(raw * scale[:, None]).T, 1)]
        if sums:
            notes.append(
                f"Indices for {subject}, per standard deviation of each control: {'; '.join(sums)}".removesuffix(".")
                + "."
            )
    dimension = {name: frame.shape[1] for name, frame in directions.items()}
    if tuning.dim is None and max(dimension.values()) == tuning.most < len(columns):
        notes.append(f"A model uses all {tuning.most} indices that max_dim= allows, and may need more.")
    if len(columns) and design.controls.two_valued[columns].all():
        notes.append("No fitted control is continuous, so the indices take few values and little is smoothed.")
    return estimate.described(
        notes,
        {"Indices": " / ".join(map(str, dimension.values()))},
        directions=directions,
        dimension=dimension,
        bandwidth={name: model.bandwidth for name, model in zip(NAMES, fitted.models)},
    )


def _unit_columns(matrix: Array) -> Array:
    return matrix / np.linalg.norm(matrix, axis=0)


def _spelled(direction: Array, names: Sequence[str]) -> str:
    """'0.71 x1 - 0.69 x2 + ...'."""
    shown = [
        j for j in np.argsort(-np.abs(direction))[:_SHOWN_TERMS] if abs(direction[j]) >= np.abs(direction).max() / 5
    ]
    terms = " ".join(f"{'-' if direction[j] < 0 else '+'} {abs(direction[j]):.2f} {names[j]}" for j in shown)
    return (terms[2:] if terms[0] == "+" else f"-{terms[2:]}") + (" + ..." if len(shown) < len(names) else "")
