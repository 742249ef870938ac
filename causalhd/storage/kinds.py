"""The names under which our classes and functions are stored. Moving or renaming one changes only its line here."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

KINDS = {
    "results": "results.results:Results",
    "auto_results": "results.families.auto:AutoResults",
    "forest_results": "results.families.forest:ForestResults",
    "index_results": "results.families.sdr:IndexResults",
    "did_results": "results.families.did:DifferenceResults",
    "one_unit_results": "results.families.panel:OneUnitResults",
    "synthetic_results": "results.families.synthetic:SyntheticResults",
    "rd_results": "results.families.rd:DiscontinuityResults",
    "linear_results": "results.families.linear:LinearResults",
    "two_stage_results": "results.families.linear:TwoStageResults",
    "several_outcomes": "results.outcomes:SeveralOutcomes",
    "survival_results": "results.survival:SurvivalResults",
    "pooled_results": "results.pooled:PooledResults",
    "partitioned_results": "partitions.results:PartitionedResults",
    "comparison": "results.comparison:Comparison",
    "fitted_forest": "generalized.fitted:FittedForest",
    "run": "results.run:Run",
    "overlap": "overlap.check:Overlap",
    # Derived tables
    "effects": "results.effects:Effects",
    "contrasts": "results.effects:Contrasts",
    "wald_test": "results.effects:WaldTest",
    "randomization_test": "results.randomization:RandomizationTest",
    "density_test": "results.families.rd:DensityTest",
    "ratios": "results.ratios:Ratios",
    "rare_event_ratios": "results.ratios:RareEventRatios",
    "group_effects": "results.groups:GroupEffects",
    "group_ratios": "results.groups:GroupRatios",
    "cell_effects": "results.families.did:CellEffects",
    "event_study": "results.families.did:EventStudy",
    "one_sided": "results.ranking_tables:OneSided",
    "rate": "results.ranking_tables:Rate",
    "curve": "results.curves:Curve",
    "dose_response": "results.curves:DoseResponse",
    "survival_curves": "results.survival_curves:SurvivalCurves",
    "policy": "results.policy:Policy",
    "condition": "results.rules:Condition",
    "placebo": "results.families.panel:Placebo",
    "sensitivity": "results.sensitivity:Sensitivity",
    "benchmark": "results.sensitivity:Benchmark",
    "prediction": "results.prediction:Prediction",
    "row_intervals": "results.prediction:RowIntervals",
    "balance": "results.balance:Balance",
    "table_one": "results.table_one:TableOne",
    "table_cell": "results.table_formats:Cell",
    "e_value": "results.e_value:EValue",
    # The design
    "design": "design.design:Design",
    "treatment": "design.design:Treatment",
    "controls": "design.design:Controls",
    "absorbed": "design.design:Absorbed",
    "fixed_effects": "design.absorb:FixedEffects",
    "absorbed_groups": "design.absorb:_Groups",
    "direct_system": "design.absorb_system:Direct",
    "iterative_system": "design.absorb_system:Iterative",
    "blocks": "matrices.blocks:Blocks",
    "entries": "matrices.entries:Entries",
    "encoder": "formula.matrix:Encoder",
    "factor": "formula.factors:Factor",
    # Inference
    "estimate": "inference.estimate:Estimate",
    "riesz": "inference.estimate:Riesz",
    "two_risks": "inference.rare_events:TwoRisks",
    "sampling": "design.sampling:Sampling",
    "anderson_rubin": "inference.anderson_rubin:AndersonRubin",
    "sup_score": "inference.sup_score:SupScore",
    # Censoring
    "follow_up": "design.follow_up:FollowUp",
    "hazards": "censoring.hazards:Hazards",
    "arm_hazards": "censoring.hazards:ArmHazards",
    "hazard": "censoring.hazards:Hazard",
    "baseline": "censoring.cox:Baseline",
    # The default method
    "auto_effects": "estimators.auto.effects:ConditionalEffects",
    # Forests
    "effect_forest": "estimators.forests.conditional:EffectForest",
    "refined_effect": "estimators.forests.refinement:Refined",
    "effect_trend": "estimators.forests.refinement:Trend",
    "centred": "estimators.forests.centering:Centred",
    "forest": "forest.forest:Forest",
    "forest_settings": "forest.settings:Settings",
    "grove": "forest.grow:Grove",
    "training": "forest.grow:Training",
    "bins": "forest.binning:Bins",
    "local_fit": "forest.local:LocalFit",
    "local_solution": "forest.local:Solution",
    "linear_moment": "forest.relabel:LinearMoment",
    "smooth_moment": "forest.moments:SmoothMoment",
    "weighted_quantiles": "forest.moments:weighted_quantiles",
    # Dimension reduction
    "index_effect": "estimators.sdr.effects:ConditionalEffect",
    "on_tamed_controls": "learners.taming:OnTamedControls",
    "index_fit": "estimators.sdr.fitted:Fitted",
    "index_model": "estimators.sdr.models:IndexModel",
    "smoother": "estimators.sdr.smoother:Smoother",
    # Panels
    "group_time": "estimators.did.aggregation:GroupTime",
    "did_carriers": "estimators.did.carriers:Carriers",
    "one_unit_study": "estimators.one_unit.study:Study",
    "synthetic_study": "estimators.synthetic.study:Study",
    "synthetic_fit": "estimators.synthetic.study:CohortFit",
    "arco_model": "estimators.one_unit.arco:bic_lasso",
    "fspda_model": "estimators.one_unit.fspda:forward_selection",
    "hcw_model": "estimators.one_unit.hcw:least_criterion",
    "lasso": "learners.lasso:lasso",
}
_BY_PLACE = {f"causalhd.{place}": kind for kind, place in KINDS.items()}


def kind_of(definition: Any) -> str | None:
    """Of a class or a function; None for one that is not ours."""
    return _BY_PLACE.get(f"{definition.__module__}:{definition.__qualname__}")


@cache
def definition_of(kind: str) -> Any:
    """It is imported on demand, since most belong to higher layers."""
    return resolve_name(f"causalhd.{KINDS[kind]}")
