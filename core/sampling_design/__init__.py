"""Selection of additional sample locations."""
