"""Cross-validation, accuracy metrics, and the analyses that are based on them."""
