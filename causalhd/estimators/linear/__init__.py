"""Least squares and two-stage least squares, with every control kept."""
