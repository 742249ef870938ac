"""The default method: the lasso estimators, with a search for nonlinear terms when the data show any."""

from causalhd.auto.method import auto

__all__ = ["auto"]
