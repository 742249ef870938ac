"""The default method: the lasso estimators, with a search for nonlinear terms when the data show any."""
