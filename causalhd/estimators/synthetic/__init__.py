"""Synthetic controls: a weighted mean of untreated units stands in for one or several treated ones."""
