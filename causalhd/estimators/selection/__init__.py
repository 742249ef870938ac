"""Estimators that select controls with the lasso, or learn nuisances out of fold."""
