"""Corrections of a fitted mean or variance, and the predictive distribution."""
