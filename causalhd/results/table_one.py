"""The table of baseline characteristics that opens a clinical paper."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.design import is_binary
from causalhd.errors import CausalError, listing, nearest, require_count
from causalhd.formula.columns import level_name
from causalhd.overlap import effective_sizes
from causalhd.results.fitted import Fitted
from causalhd.results.table_formats import Cell, ModelTable
from causalhd.results.unabsorbed import before_absorbing
from causalhd.results.variables import main_controls, variable
from causalhd.storage import Stored

_ROUNDING = 1e-12  # of a mean: a smaller spread is none


@dataclass(frozen=True, repr=False, eq=False)
class TableOne(ModelTable, Stored):
    """Print it, show it in a notebook, or call `as_text`, `as_latex`, `as_html` or `as_csv`.

    Attributes:
        frame: The numbers, unrounded, with a row for each variable or level. Columns have three parts: "before"
            or "after" weighting; "mean" (for a level, its share), "sd" or "smd"; and the arm.
        missing: For each variable, the rows of the data that lack it.
    """

    frame: pd.DataFrame
    missing: pd.Series


@dataclass(frozen=True)
class _Characteristic:
    """One row of the table: a number, or the indicator of a level. It is NaN where it is missing."""

    variable: str
    level: str | None
    values: Array

    def label(self, labels: Mapping[str, str]) -> str:
        name = labels.get(self.variable, self.variable)
        return name if self.level is None else f"{name} = {self.level}"


def table_one(
    result: Fitted, labels: Mapping[str, str], decimals: int | None, design: Design, weights: Array | None
) -> TableOne:
    """`design` and `weights` are the result's, or those that stand for all of several imputations."""
    part = before_absorbing(result).assignment
    names = main_controls(design)
    if not result.run.entry.unconfounded or not part.levels or not names:
        raise CausalError(
            f"Table 1 compares the arms of a treatment on the controls, and this {result.method} fit does not. "
            "Fit a treatment that has arms, with the variables to describe as controls."
        )
    if decimals is not None:
        require_count("decimals", decimals, 0)
    arm, arms = part.arm, [f"{part.name} = {level}" for level in part.levels]
    _require_known(labels, [*names, *arms])
    stages = {"before": design.weights}
    if weights is not None:
        stages["after"] = weights

    rows = [row for name in names for row in _characteristics(design, name)]
    numbers = [_numbers(row, arm, stages) for row in rows]
    frame = pd.DataFrame([_flattened(own, arms) for own in numbers], index=[row.label({}) for row in rows])
    frame.columns = pd.MultiIndex.from_tuples(frame.columns)
    missing = pd.Series({name: _missing(design, name) for name in names}, name="missing")

    shown = [labels.get(name, name) for name in arms]
    header = ["", "Missing", *shown, "SMD"]
    if "after" in stages:
        header += [*(f"Weighted: {name}" for name in shown), "Weighted SMD"]
    body, previous = [], None
    for row, own in zip(rows, numbers):
        lacking = missing[row.variable]
        count = "" if row.variable == previous or np.isnan(lacking) else f"{lacking:,.0f}"
        kind = "mean (SD)" if row.level is None else "n (%)"
        body.append([Cell(f"{row.label(labels)}, {kind}"), Cell(count, True), *_cells(row, own, arm, decimals)])
        previous = row.variable
    return TableOne(header, [_sizes(arm, stages), body], _notes(result, len(arms), stages), frame, missing)


def _require_known(labels: Mapping[str, str], known: list[str]) -> None:
    if not isinstance(labels, Mapping) or not all(isinstance(text, str) for text in labels.values()):
        raise CausalError(f"labels= takes a dict from names to text, as in {{{known[0]!r}: 'A label'}}.")
    if unknown := [name for name in labels if name not in known]:
        hint = nearest(str(unknown[0]), known) or f" It has {listing(known)}."
        raise CausalError(f"labels= names {unknown[0]!r}, which is not in the table.{hint}")


def _characteristics(design: Design, name: str) -> Iterator[_Characteristic]:
    """A 0/1 variable has one row, and a factor one for each level."""
    values = variable(design, name)
    is_missing = pd.isna(values)
    factors = [factor for factor in design.controls.encoder.levels if factor.variables == (name,)]
    if isinstance(values, pd.Categorical) or any(f.lists_levels or f.code.startswith("C(_0.fillna") for f in factors):
        levels = pd.Categorical(values).remove_unused_categories()
        for code, level in enumerate(levels.categories):
            yield _Characteristic(name, level_name(level), np.where(is_missing, np.nan, levels.codes == code))
    else:
        yield _Characteristic(name, "1" if is_binary(values[~is_missing]) else None, values)


def _missing(design: Design, name: str) -> float:
    """A result of format 1 did not record its dropped rows' gaps."""
    if design.missing_counts is None:
        return np.nan
    return design.missing_counts.get(name, 0)


def _moments(row: _Characteristic, arm: Array, weights: Array) -> tuple[Array, Array]:
    """Each arm's mean and standard deviation, over the rows that have a value."""
    seen = ~np.isnan(row.values)
    values, weights = np.where(seen, row.values, 0), weights * seen
    with np.errstate(invalid="ignore", divide="ignore"):  # an arm may have no values, or negative weights
        shares = weights / np.bincount(arm, weights)[arm]
        means = np.bincount(arm, shares * values)
        variances = np.bincount(arm, shares * (values - means[arm]) ** 2)
        if row.level is None:  # with equal weights, the usual n - 1
            variances /= 1 - np.bincount(arm, shares**2)
        return means, np.sqrt(variances)


def _numbers(row: _Characteristic, arm: Array, stages: dict[str, Array]) -> dict[str, dict[str, Array]]:
    """Both stages' differences are on one scale, so that weights cannot shrink one by widening the spread."""
    moments = {stage: _moments(row, arm, weights) for stage, weights in stages.items()}
    means, spreads = moments["before"]
    pooled = np.sqrt(np.mean(spreads**2))
    scale = pooled if pooled > _ROUNDING * np.abs(means).max() else np.nan
    return {stage: {"mean": mean, "sd": sd, "smd": (mean - mean[0]) / scale} for stage, (mean, sd) in moments.items()}


def _flattened(numbers: dict[str, dict[str, Array]], arms: list[str]) -> dict[tuple[str, str, str], float]:
    return {
        (stage, statistic, arm): value
        for stage, own in numbers.items()
        for statistic, values in own.items()
        for arm, value in zip(arms, values)
        if statistic != "smd" or arm != arms[0]
    }


def _cells(row: _Characteristic, numbers: dict[str, dict[str, Array]], arm: Array, decimals: int | None) -> list[Cell]:
    if decimals is None:
        decimals = _enough_decimals(numbers["before"]["sd"].max())
    texts = []
    for stage, own in numbers.items():
        if row.level is None:
            pairs = zip(own["mean"], own["sd"])
            texts += [f"{_written(mean, decimals)} ({_written(sd, decimals)})" for mean, sd in pairs]
        else:
            counts = np.bincount(arm, row.values == 1)
            for count, share in zip(counts, own["mean"]):
                percent = f"({_written(100 * share, 1)})"
                texts.append(f"{count:,.0f} {percent}" if stage == "before" else percent)
        texts.append(_written(own["smd"][1] if len(own["smd"]) == 2 else np.ptp(own["smd"]), 3))
    return [Cell(text, is_number=True) for text in texts]


def _enough_decimals(spread: float) -> int:
    """For three digits of the standard deviation."""
    return max(0, 2 - math.floor(math.log10(spread))) if spread > _ROUNDING else 1


def _written(value: float, decimals: int) -> str:
    return "" if np.isnan(value) else f"{value:z.{decimals}f}"


def _sizes(arm: Array, stages: dict[str, Array]) -> list[list[Cell]]:
    def line(label: str, by_stage: list[Array]) -> list[Cell]:
        texts = [text for sizes in by_stage for text in (*(f"{size:,.0f}" for size in sizes), "")]
        return [Cell(label), Cell(""), *(Cell(text, is_number=True) for text in texts)]

    lines = [line("Rows", [np.bincount(arm)] * len(stages))]
    if any(np.ptp(weights) for weights in stages.values()):
        lines.append(line("Effective rows", [effective_sizes(arm, weights) for weights in stages.values()]))
    return lines


def _notes(result: Fitted, arms: int, stages: dict[str, Array]) -> list[str]:
    design = result.design
    gap = "the second arm's mean less the first's" if arms == 2 else "the largest gap between two arms' means"
    notes = [f"SMD is {gap}, over the root of the arms' average variance before weighting."]
    if "after" in stages:
        notes.append(
            f"The weights are those of {result.method} for the estimand {result.estimand}, before any adjustment by "
            "an outcome model."
        )
    else:
        notes.append(f"This {result.method} fit has no weights to show.")
    if design.controls.codes[~design.controls.of_factors].any():
        notes.append("Only the commonest codes, and those that predict most, are shown. balance() has them all.")
    if "weights" in design.sources:
        notes.append(f"Means, SDs and percentages use the sampling weights {design.sources['weights']}; counts do not.")
    if design.n < len(design.index):
        notes.append(
            f"Missing counts are of all {len(design.index):,} rows of the data. The other columns describe the "
            f"{design.n:,} that were analysed."
        )
    return notes
