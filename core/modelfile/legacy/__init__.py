"""Prediction code for the nodes and distributions that only formats 1 to 4 contain."""
