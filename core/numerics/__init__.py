"""Numerical routines on arrays, independent of sites and samples."""
