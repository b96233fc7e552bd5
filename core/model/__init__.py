"""The `Method` and `Model` interfaces, and composite models."""
