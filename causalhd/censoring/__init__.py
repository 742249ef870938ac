"""Outcomes that some rows lack, in part or whole, turned into ones that every row has and whose means are the same."""
