"""Additive fuzzy rules, distilled from a Gaussian process."""
