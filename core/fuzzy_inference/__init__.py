"""Fuzzy inference systems: data model, readers, writers and engine."""
