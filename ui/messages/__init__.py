"""Sentences shared by the log and the reports."""
