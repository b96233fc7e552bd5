"""The synthetic data set of the demo and of 'Load sample data'."""
