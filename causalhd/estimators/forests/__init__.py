"""Causal forests: effects that vary with the controls, and their averages."""
