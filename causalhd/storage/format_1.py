"""Format 1: the plain pickles of version 0.1.0, which name its classes and hold their attributes."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.formula.factors import evaluate
from causalhd.formula.replay import may_read_other_rows
from causalhd.storage.state import Record, from_state

_KINDS_BY_MODULE = {
    "design.design": {"Design": "design", "Treatment": "treatment", "Controls": "controls", "Absorbed": "absorbed"},
    "forest.binning": {"Bins": "bins"},
    "forest.forest": {"Forest": "forest"},
    "forest.grow": {"Grove": "grove", "Training": "training"},
    "forest.local": {"LocalFit": "local_fit", "Solution": "local_solution"},
    "forest.moments": {"SmoothMoment": "smooth_moment", "weighted_quantiles": "weighted_quantiles"},
    "forest.relabel": {"LinearMoment": "linear_moment"},
    "forest.settings": {"Settings": "forest_settings"},
    "formula.factors": {"Factor": "factor"},
    "formula.matrix": {"Encoder": "encoder"},
    "generalized.fitted": {"FittedForest": "fitted_forest"},
    "inference.anderson_rubin": {"AndersonRubin": "anderson_rubin"},
    "inference.estimate": {"Estimate": "estimate", "Riesz": "riesz"},
    "inference.sup_score": {"SupScore": "sup_score"},
    "inference.variance": {"Sampling": "sampling"},
    "learners.lasso": {"lasso": "lasso"},
    "methods.forests.centering": {"Centred": "centred"},
    "methods.forests.conditional": {"EffectForest": "effect_forest"},
    "methods.panels.aggregation": {"GroupTime": "group_time"},
    "methods.panels.arco": {"bic_lasso": "arco_model"},
    "methods.panels.fspda": {"forward_selection": "fspda_model"},
    "methods.panels.hcw": {"least_criterion": "hcw_model"},
    "methods.panels.one_unit": {"Study": "one_unit_study"},
    "methods.sdr.effects": {"ConditionalEffect": "index_effect"},
    "methods.sdr.fitted": {"Fitted": "index_fit"},
    "methods.sdr.models": {"IndexModel": "index_model"},
    "methods.sdr.smoother": {"Smoother": "smoother"},
    "overlap": {"Overlap": "overlap"},
    "results.balance": {"Balance": "balance"},
    "results.comparison": {"Comparison": "comparison"},
    "results.effects": {"Effects": "effects", "Contrasts": "contrasts", "WaldTest": "wald_test"},
    "results.families.did": {
        "DifferenceResults": "did_results",
        "CellEffects": "cell_effects",
        "EventStudy": "event_study",
    },
    "results.families.forest": {"ForestResults": "forest_results"},
    "results.families.forest_tables": {"OneSided": "one_sided", "Rate": "rate"},
    "results.families.panel": {"OneUnitResults": "one_unit_results", "Placebo": "placebo"},
    "results.families.rd": {"DiscontinuityResults": "rd_results"},
    "results.families.sdr": {"IndexResults": "index_results"},
    "results.groups": {"GroupEffects": "group_effects"},
    "results.prediction": {"Prediction": "prediction"},
    "results.ratios": {"Ratios": "ratios"},
    "results.results": {"Results": "results"},
    "results.run": {"Run": "run"},
    "results.sensitivity": {"Sensitivity": "sensitivity", "Benchmark": "benchmark"},
}
KINDS_BY_MODULE = {f"causalhd.{module}": kinds for module, kinds in _KINDS_BY_MODULE.items()}

# The methods that have since come to winsorise by default.
_WINSORISING = (
    "arb",
    "auto",
    "cbps_lasso",
    "debiased_lasso",
    "dml",
    "double_selection",
    "farrell",
    "hdcbps",
    "lasso_aipw",
    "lasso_iv",
    "partialling_out",
    "rcal",
    "sparse_sdr",
)


_SIMPLE: dict[str, Any] = {
    "leverage_correction": True,
    "crossed": None,
    "strata": None,
    "drawn": None,
    "in_sample": False,
    "summarised": 0.0,
}


def _adding(**fields: Any) -> Callable[[Record], None]:
    return lambda record: record.fields.update(fields)


def _absorbed(record: Record) -> None:
    """Which effects were absorbed, and what they took from the outcome, was not kept."""
    record.fields |= {"names": (), "factors": (), "treated": None, "effects": None, "order": None}
    record.fields["outcome"] = np.nan if record.fields["rank"] else 0.0


def _controls(record: Record) -> None:
    """No column was derived or marked as long-tailed or a code, so a refit treats none as such."""
    count = len(record.fields["positions"])
    record.fields |= {name: np.zeros(count, dtype=bool) for name in ("long_tailed", "derived")}
    record.fields["code_rows"] = np.zeros(count, dtype=np.intp)


def _design(record: Record) -> None:
    design = record.fields
    sampling = {"weights": design.pop("weights"), "clusters": design.pop("clusters"), "small_sample": True}
    design |= {"recorded": None, "as_given": True, "sampling": Record("sampling", sampling | _SIMPLE)}
    design["missing_counts"] = None
    _learn_summaries(record.fields)


def _learn_summaries(design: dict[str, Any]) -> None:
    """A term such as `I(x - x.mean())` needs its summaries of the fit's rows, which format 1 did not record."""
    controls = design["controls"].fields

    def column(name: str) -> Any:
        if name in design["variables"]:
            return design["variables"][name]
        j = design["names"].index(name)
        values = controls["centre"][j] + controls["scale"][j] * design["x"][:, j]
        return values if design["missing"] is None else np.where(design["missing"][:, j], np.nan, values)

    for stored, state in controls["encoder"].fields["_states"].items():
        factor = from_state(stored)
        if may_read_other_rows(factor.code):
            with suppress(CausalError):  # the term then refuses new rows, and the rest of the result still opens
                evaluate(factor, {name: column(name) for name in factor.variables}, state)


def _run(record: Record) -> None:
    run = record.fields
    run["trimmed"] = any(note.endswith("The effect is for the population that remains.") for note in run["notes"])
    run["arguments"] = None  # they were not kept, so a refusal suggests no other call
    if run["method"] in _WINSORISING:
        run["options"] = run["options"] | {"winsorize": False}


def _effects(record: Record) -> None:
    """The corrections for clusters were made on demand, and are now in the covariance."""
    table = record.fields
    estimate, sampling = table["estimate"].fields, table["sampling"].fields
    if estimate["arm_means"] is not None:
        _correct(estimate["arm_means"].fields, sampling)
    _correct(estimate, sampling)


def _correct(estimate: dict[str, Any], sampling: dict[str, Any]) -> None:
    influence, clusters, weights = estimate["influence"], sampling["clusters"], sampling["weights"]
    if influence is None or len(influence) != len(weights):
        return
    inflation = np.ones((len(weights), 1))
    if clusters is not None and sampling["small_sample"]:
        sizes = np.bincount(clusters, weights)
        if estimate["jackknifed"]:
            inflation *= 1 - 1 / len(sizes)
        elif sizes.sum() ** 2 < 50 * (sizes @ sizes) * (1 - 1e-9):
            slope = (weights if estimate["slope"] is None else estimate["slope"]).reshape(len(weights), -1)
            shares = np.column_stack([np.bincount(clusters, own) / own.sum() for own in slope.T])
            inflation = (1 - 1 / len(sizes)) / (1 - shares.clip(0, 0.9))[clusters]
    if estimate["covariance"] is None:
        estimate |= {"covariance": Sampling(weights, clusters).sandwich(influence * inflation), "inflation": inflation}


def _group_time(record: Record) -> None:
    """No period was without outcomes. The units' weights were not kept, and only groups of under 5 need them."""
    cells = record.fields
    treated = cells["cohort"][:, None] == cells["cohort_of_unit"]
    compared = ~treated & (cells["effects"].fields["influence"].T != 0)
    sizes = [np.maximum(group.sum(axis=1, keepdims=True), 1) for group in (treated, compared)]
    weights = treated / sizes[0] - compared / sizes[1]
    carriers = {"weights": weights, "members": treated, "controls": np.empty((treated.shape[1], 0))}
    carriers["wave"] = np.zeros(treated.shape[1], dtype=np.intp)
    is_needed = cells.pop("small_sample") and np.min(sizes) < 5
    cells["carriers"] = Record("did_carriers", carriers) if is_needed else None
    cells["latest_seen"] = np.arange(len(cells["periods"]))


def _prediction(record: Record) -> None:
    """It had one column, and kept its mean only after clipping."""
    fields = record.fields
    mean, most = fields.pop("_centre") + fields["bias"].to_numpy(), fields.pop("_limits")[1]
    table = np.array([mean, fields["bias"], fields["se_mean"], fields["forest_se"]])[:, :, None]
    fields |= {"_table": table, "_index": fields["bias"].index, "_names": ["mean"], "_most": most}
    fields["clipped"] = int((np.abs(mean) > most).sum())


STEPS = {
    "absorbed": _absorbed,
    "controls": _controls,
    "design": _design,
    "effect_forest": _adding(refinement=None),
    "estimate": _adding(residuals=None, tilt=None, inflation=None, explained=None, between=None),
    "sampling": _adding(**_SIMPLE),
    **dict.fromkeys(("results", "forest_results", "index_results", "effects", "group_effects", "ratios"), _effects),
    "group_time": _group_time,
    "prediction": _prediction,
    "run": _run,
    "wald_test": _adding(df_resid=np.inf),  # it printed as a chi-square
}
