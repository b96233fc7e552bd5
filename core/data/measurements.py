"""Censoring and replication of sample values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..numerics.arrays import Array

LEFT_CENSORED, RIGHT_CENSORED = -1, 1


@dataclass(frozen=True, eq=False)
class Measurements:
    """Arrays with the shape of the values. A left-censored value is stored as half its limit."""

    censoring: Array  # LEFT_CENSORED, RIGHT_CENSORED or 0
    replicate_counts: Array  # the number of measurements that each value is the mean of
    sum_of_squares: Array  # of those measurements about their mean
    latent_limits: Array | None = None  # the limits of the censored values, if those are imputed

    @classmethod
    def create_single(cls, shape: tuple[int, ...]) -> Measurements:
        """Return the record of one uncensored measurement for each value."""
        return cls(np.zeros(shape, np.int8), np.ones(shape, np.int8), np.zeros(shape))

    def take(self, index: Any) -> Measurements:
        arrays = {name: data[index] for name, data in vars(self).items() if data is not None}
        return Measurements(**arrays)

    def estimate_replicate_variance(self, values: Array, proportional: bool) -> tuple[float, float]:
        """Return the variance of one measurement beyond that of the mean `values`, as (a, b).

        It is a + b * mean², with a = 0 if `proportional` and b = 0 otherwise. A mean of n
        replicates already contains 1 / n of the pooled within-location variance.
        """
        finite = np.isfinite(values)
        counts = self.replicate_counts[finite].astype(float)
        squares = self.sum_of_squares[finite].sum()
        if not (squares and (counts > 1).any()):
            return 0.0, 0.0
        excess = float(np.mean(1 - 1 / counts) * squares)
        if proportional:
            return 0.0, excess / float((counts - 1) @ values[finite] ** 2)
        return excess / float((counts - 1).sum()), 0.0


def restore_detection_limits(values: Array, censoring: Array) -> Array:
    """Return `values` with each left-censored value replaced by its detection limit."""
    return np.where(censoring == LEFT_CENSORED, 2 * values, values)
