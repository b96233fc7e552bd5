"""Interpolation estimators."""
