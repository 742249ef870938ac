"""The estimating equations that methods share, and the top-up of their weights."""
