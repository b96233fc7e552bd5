"""Training stages that run before the estimator."""
