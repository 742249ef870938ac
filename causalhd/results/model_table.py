"""A paper's table: a column for each model, and each estimate above its error."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from causalhd.errors import CausalError, listing, nearest, require_count
from causalhd.inference.anderson_rubin import WEAK_F
from causalhd.inference.variance import critical_value
from causalhd.results.effects import Effects
from causalhd.results.families.linear import LinearResults
from causalhd.results.numbers import number
from causalhd.results.results import Results
from causalhd.results.table_formats import Cell, ModelTable

USUAL_STARS = (0.1, 0.05, 0.01)  # as in economics journals
_SIGNED = ("R-squared", "Mean of outcome")  # rows that may be negative, so they are set as numbers


def model_table(
    models: Mapping[str, Results],
    refusals: Mapping[str, str],
    stars: bool | Sequence[float],
    labels: Mapping[str, str],
    controls: Sequence[str],
    decimals: int | None,
) -> ModelTable:
    if decimals is not None:
        require_count("decimals", decimals, 0)
    levels, results, offered = _star_levels(stars), list(models.values()), set[str]()

    def label(name: str) -> str:
        offered.add(name)
        return str(labels.get(name, name))

    names = [*dict.fromkeys(name for result in results for name in result.params.index)]
    shown: list[Effects] = [_with_controls(result) if controls else result for result in results]
    available = [name for whole in shown for name in whole.params.index]
    if unknown := [name for name in controls if name not in available]:
        raise CausalError(
            f"No `ols` or `2sls` model here has a coefficient {unknown[0]!r}.{nearest(unknown[0], available)}"
        )
    estimates = []
    for name in dict.fromkeys([*names, *controls]):
        # A control of one model that is the treatment of another shows only where it is asked for.
        sources = [r if name in r.params or name not in controls else whole for r, whole in zip(results, shown)]
        top, beneath = zip(*(_cells(source, name, levels, decimals) for source in sources))
        estimates += [[Cell(label(name)), *top], [Cell(""), *beneath]]

    described = [_description(result, label) for result in results]
    effects = [_fixed_effects(result, label) for result in results]
    # A panel method removes its units' and periods' effects in its own way.
    lacking = ["" if result.design.per_row.keys() & {"unit", "time"} else "no" for result in results]
    absorbed = {
        row: ["yes" if row in own else word for own, word in zip(effects, lacking)] for rows in effects for row in rows
    }
    statistics = [_statistics(result, label) for result in results]
    sections = [estimates]
    for rows in (_by_row(described) | absorbed, _by_row(statistics)):
        sections.append([[Cell(label(name)), *(Cell(v, name in _SIGNED) for v in rows[name])] for name in rows])
    # A name that only repeats the method, which has a row of its own, gives way to the column's number.
    header = [""] + [
        label(f"({k})" if name in (result.method, f"{result.method} ({k})") else name)
        for k, (name, result) in enumerate(models.items(), 1)
    ]
    if unused := [name for name in labels if name not in offered]:
        raise CausalError(f"labels= names {unused[0]!r}, which is not in the table.{nearest(unused[0], offered)}")
    return ModelTable(header, sections, _notes(list(zip(header[1:], results)), refusals, levels))


def _star_levels(stars: bool | Sequence[float]) -> list[float]:
    if isinstance(stars, bool | np.bool_):
        return list(USUAL_STARS) if stars else []
    if not isinstance(stars, list | tuple) or not all(isinstance(p, float) and 0 < p < 1 for p in stars):
        raise CausalError("stars= is True, False, or p-values between 0 and 1, as in stars=[0.05, 0.01].")
    return sorted(set(stars), reverse=True)


def _with_controls(result: Results) -> Effects:
    return result.coefficients() if isinstance(result, LinearResults) else result


def _cells(effects: Effects, name: str, levels: list[float], decimals: int | None) -> tuple[Cell, Cell]:
    if name not in effects.params:
        return Cell(""), Cell("")
    error = effects.bse[name]

    def written(value: float) -> str:
        return number(value, error) if decimals is None else f"{value:.{decimals}f}"

    top = Cell(written(effects.params[name]), True, sum(bool(effects.pvalues[name] < level) for level in levels))
    if (weak := effects.estimate.weak) is not None:
        pieces = weak.accepted(critical_value(0.05, effects.df_resid))
        return top, Cell(" or ".join(f"[{written(low)}, {written(high)}]" for low, high in pieces), True)
    return top, Cell("" if np.isnan(error) else f"({written(error)})", True)


def _description(result: Results, label: Callable[[str], str]) -> dict[str, str]:
    design, facts = result.design, result._facts()
    instruments = design.instrument.labels if design.instrument else ()
    return {
        "Outcome": label(design.outcome),
        "Method": label(result.method),
        "Estimand": ("sample " if result.target == "sample" else "")
        + facts["Estimand"]
        + (", trimmed" if result.run.trimmed else ""),
        "Instruments": listing(map(label, instruments)) if len(instruments) <= 2 else f"{len(instruments):,}",
        "Controls": f"{design.p:,}",
        "Weights": label(design.sources["weights"]) if "weights" in design.sources else "",
    }


def _fixed_effects(result: Results, label: Callable[[str], str]) -> list[str]:
    """'firm[year]' is a level and a slope for each firm, and 'firm[[year]]' the slope alone."""
    rows = []
    for term in result.design.absorbed.names:
        group, _, slopes = term.partition("[")
        if not slopes.startswith("["):
            rows.append(f"{label(group)} fixed effects")
        if slopes:
            rows.append(f"{label(group)} slopes on {label(slopes.strip('[]'))}")
    return rows


def _statistics(result: Results, label: Callable[[str], str]) -> dict[str, str]:
    design, facts, strength = result.design, result._facts(), result.details.get("first_stage_f")
    by = [label(name) for name in design.sources["cluster"].split(" + ")] if "cluster" in design.sources else []
    clusters, is_clustered, _ = facts["Std. errors"].partition(" clusters")
    mean, spread = result.details.get("outcome_moments") or (
        np.average(design.y + design.absorbed.outcome, weights=design.weights),
        design.y.std(),
    )
    return {
        "Std. errors": f"by {listing(by)}" if by else facts["Std. errors"].split(", ")[0],
        "Clusters": clusters if is_clustered else facts.get("Clusters", "").partition(" (")[0],
        "Strata": label(design.sources["strata"]) if "strata" in design.sources else "",
        "Rows": f"{result.nobs:,}",
        "Rows within h": facts.get("Rows within h", ""),
        "First-stage F": "" if strength is None else f"{min(strength, 1e9):,.1f}",
        "R-squared": facts.get("R-squared", ""),
        "Mean of outcome": "" if "Horizon" in facts else number(float(mean), float(spread)),
        "Horizon": facts.get("Horizon", ""),
        "Imputations": facts.get("Imputations", ""),
    }


def _by_row(columns: list[dict[str, str]]) -> dict[str, list[str]]:
    """The rows that say something."""
    return {name: values for name in columns[0] if any(values := [column[name] for column in columns])}


def _notes(models: list[tuple[str, Results]], refusals: Mapping[str, str], levels: list[float]) -> list[str]:
    notes = ["Standard errors are in brackets."]
    if levels:
        notes.append(", ".join(f"{'*' * k} p < {level:g}" for k, level in enumerate(levels, 1)) + ".")
    if allowed := [label for label, result in models if result.estimate.weak is not None]:
        notes.append(f"The first stage is weak in {listing(allowed, 99)}, so a robust 95% set replaces the error.")
    weak = [label for label, result in models if result.details.get("first_stage_f", np.inf) < WEAK_F]
    if ignored := [label for label in weak if label not in allowed]:
        notes.append(f"The first stage is weak in {listing(ignored, 99)}, and the errors do not allow for that.")
    return notes + [f"{label} refused: {reason}" for label, reason in refusals.items()]
