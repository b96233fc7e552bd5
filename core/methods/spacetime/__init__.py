"""Estimators for variables with many time steps."""
