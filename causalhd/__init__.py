"""Treatment effects with many covariates: `fit("y ~ d | x1 + x2", data).summary()`."""

from causalhd import datasets
from causalhd.api import fit
from causalhd.catalogue import methods
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.generalized import moment_forest, quantile_forest, regression_forest
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.results import Results
from causalhd.results.comparison import Comparison
from causalhd.results.outcomes import SeveralOutcomes
from causalhd.results.pooled import PooledResults
from causalhd.results.survival import SurvivalResults
from causalhd.storage import load
from causalhd.studies.compare import compare
from causalhd.studies.monte_carlo import monte_carlo
from causalhd.studies.placebo import placebo_study

__version__ = "0.1.0"
__all__ = [
    "CausalError",
    "Comparison",
    "Design",
    "Estimate",
    "PooledResults",
    "Results",
    "SeveralOutcomes",
    "SurvivalResults",
    "compare",
    "datasets",
    "fit",
    "load",
    "methods",
    "moment_forest",
    "monte_carlo",
    "placebo_study",
    "quantile_forest",
    "register",
    "regression_forest",
]
