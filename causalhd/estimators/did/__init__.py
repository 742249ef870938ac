"""Difference in differences: several units start treatment, at once or in turn."""
