"""Designs that do not assume unconfoundedness: panels and cutoffs."""
