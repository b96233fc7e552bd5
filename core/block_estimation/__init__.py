"""Estimates of zone means and areas, with confidence intervals."""
