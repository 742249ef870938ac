"""Rows of units in periods, read into a table of the two."""
