"""One Processing wrapper for each algorithm id. None imports NumPy when it loads."""
