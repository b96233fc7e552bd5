"""Covariances, their likelihood, and the kriging solvers."""
