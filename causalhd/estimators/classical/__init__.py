"""Textbook estimators for few controls: least squares in each arm and a logit propensity."""
