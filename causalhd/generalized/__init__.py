"""Generalized random forests for what is not a treatment effect: means, quantiles and any moment condition."""

from causalhd.generalized.forests import moment_forest, quantile_forest, regression_forest

__all__ = ["moment_forest", "quantile_forest", "regression_forest"]
