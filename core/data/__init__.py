"""Descriptors of variables, bands, covariates and measurements."""
