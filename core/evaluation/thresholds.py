"""The threshold of each band, and the side of it that probabilities and areas refer to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..fitted_surface import Surface, SurfacePrediction
from ..numerics.arrays import Array


@dataclass(frozen=True)
class Thresholds:
    """One threshold per band, or none. The event is value > threshold or, if `is_below`, ≤.

    The two sides are complementary, so a dry day is below a threshold of 0.
    """

    values: tuple[float, ...] = ()
    is_below: bool = False

    def __bool__(self) -> bool:
        return bool(self.values)

    @property
    def relation(self) -> str:
        return "at or below" if self.is_below else "above"

    @property
    def opposite_relation(self) -> str:
        return "above" if self.is_below else "below"

    @property
    def probability_name(self) -> str:
        return "Non-exceedance probability" if self.is_below else "Exceedance probability"

    def orient_probability(self, probability: Array) -> Array:
        """Convert an exceedance probability or fraction to that of the event, or the reverse."""
        return 1 - probability if self.is_below else probability

    def compute_probability(self, surface: Surface, prediction: SurfacePrediction) -> Array:
        """Return the probability (bands, sites) of the event."""
        return self.orient_probability(surface.exceedance(prediction, np.array(self.values)))

    def orient_statistics(self, statistics: dict[str, Array]) -> dict[str, Array]:
        """Convert the exceedance statistics of zones to those of the event."""
        if not (self and self.is_below):
            return statistics
        bounds = ["share_above_lower90", "share_above_upper90"]
        names = zip(
            ["p_exceed", "share_above", *bounds], ["p_exceed", "share_above", *bounds[::-1]]
        )
        return statistics | {name: 1 - statistics[source] for name, source in names}

    def classify_outcomes(self, low: Array, high: Array, levels: Array) -> tuple[Array, Array]:
        """Return masks of the values in the event at `levels`, and of those whose side is known.

        `low` and `high` bound each value, and differ if it is censored.
        """
        is_above = (low > levels) | ((low == levels) & (high == np.inf))
        is_below = high <= levels
        return is_below if self.is_below else is_above, is_above | is_below


NO_THRESHOLDS = Thresholds()
