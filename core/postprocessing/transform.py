"""The monotone transform between a variable's values and its latent Gaussian field."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import Array

TRANSFORM_KINDS = IDENTITY, SQUARE_ROOT, LOGARITHM = "none", "sqrt", "log"
# With zeros, the logarithm's offset is this fraction of the median positive value.
LOG_OFFSET_FRACTION = 0.1


@dataclass(frozen=True)
class Transform:
    """latent = value, sqrt(value) or log(value + `offset`).

    Above `knee`, the largest sample, the logarithm continues as its tangent. No data support an
    exponential tail there, and it would dominate every mean. A latent value below that of zero
    stands for zero, which makes zeros censored values.
    """

    kind: str = IDENTITY
    offset: float = 0.0
    knee: float = 1.0
    censors_zero: bool = False  # extends that to the kind "none"

    def __post_init__(self) -> None:
        if self.kind not in TRANSFORM_KINDS or not self.knee + self.offset > 0:
            raise ValueError(f"Expected a kind in {TRANSFORM_KINDS} and knee > 0, got {self}.")

    @classmethod
    def from_values(cls, kind: str, values: Array) -> Transform:
        """Return the transform for non-negative `values`, of which some are positive."""
        if kind != LOGARITHM:
            return cls(kind)
        offset = LOG_OFFSET_FRACTION * np.median(values[values > 0]) if (values == 0).any() else 0
        return cls(kind, float(offset), float(np.nanmax(values)))

    @property
    def is_identity(self) -> bool:
        return self.kind == IDENTITY and not self.censors_zero

    def to_latent(self, values: Array) -> Array:
        if self.kind != LOGARITHM:
            return values if self.kind == IDENTITY else np.sqrt(np.maximum(values, 0))
        excess = np.maximum(values - self.knee, 0) / (self.knee + self.offset)
        return np.log(np.maximum(np.minimum(values, self.knee) + self.offset, 1e-300)) + excess

    def compute_slope(self, values: Array) -> Array:
        """Return the derivative of `to_latent` at positive `values`."""
        if self.kind == LOGARITHM:
            return 1 / (np.minimum(values, self.knee) + self.offset)
        return np.ones_like(values) if self.kind == IDENTITY else 0.5 / np.sqrt(values)

    def from_latent(self, latent: Array) -> Array:
        if self.kind != LOGARITHM:
            values = latent if self.is_identity else np.maximum(latent, 0)
            return values if self.kind == IDENTITY else np.square(values)
        top = self.knee + self.offset
        limited = np.minimum(latent, float(np.log(top)))
        values = np.exp(limited) + top * (latent - limited)
        return np.maximum(values - self.offset, 0) if self.offset else values
