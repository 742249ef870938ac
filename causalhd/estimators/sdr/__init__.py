"""Sufficient dimension reduction: kernel regressions on a few fitted indices of the controls."""
