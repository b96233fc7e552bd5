"""Conditional simulation of any surface, with spatially correlated errors."""
