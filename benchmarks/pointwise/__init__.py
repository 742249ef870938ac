"""Conditional effects on new points: their error beside grf's, and the coverage of their intervals."""
