"""The model file: JSON that holds data only, checked against its schema as it loads."""

from .saved import SavedModel

__all__ = ["SavedModel"]
