"""Fuzzy rule bases, their trainers, and the fuzzy neural network."""
