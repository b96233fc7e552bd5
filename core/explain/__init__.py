"""Explanations of fitted models, and their export as fuzzy systems."""
