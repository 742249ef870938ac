"""Data checked once and turned into the arrays that every method works on."""

from causalhd.design.design import Design

__all__ = ["Design"]
