"""Parsers from text to numbers, dates and categories."""
