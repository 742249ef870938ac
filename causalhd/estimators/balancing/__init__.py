"""Estimators that choose weights so that the arms have like controls."""
