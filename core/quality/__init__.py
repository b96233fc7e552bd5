"""Outlier detection and consistency checks."""
