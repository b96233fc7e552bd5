"""Accuracy metrics of predictions against observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import Array


@dataclass(frozen=True)
class AccuracyScores:
    """Accuracy metrics, each of which is NaN if it is undefined for the data.

    With e = predicted - observed: `nse` is the Nash–Sutcliffe efficiency 1 - Σe² / Σ(o - ō)², `r2`
    is the squared correlation, and `bias` is the mean of e. `nse` and `r2` are about each band's
    own means, and omit constant bands. About the overall mean, the seasonal cycle alone would give
    any monthly map a high score.
    """

    value_count: int
    rmse: float
    mae: float
    nse: float
    r2: float
    bias: float

    @classmethod
    def from_predictions(
        cls, observed: Array, predicted: Array, band_indices: Array | None = None
    ) -> AccuracyScores:
        """Score arrays of equal shape, ignoring pairs that are not finite. Default: one band."""
        finite = np.isfinite(observed + predicted)
        observed, predicted = observed[finite], predicted[finite]
        if not len(observed):
            return cls(0, *[np.nan] * 5)
        bands = np.zeros(len(observed), int) if band_indices is None else band_indices[finite]
        errors, counts = predicted - observed, np.bincount(bands)[bands]
        x, y = (v - np.bincount(bands, v)[bands] / counts for v in (observed, predicted))
        varies = (np.bincount(bands, x**2) > 1e-20 * np.bincount(bands, observed**2))[bands]
        # Pool the sums: in a mean over bands, a nearly dry day would weigh as much as a storm.
        x, y = x[varies], y[varies]
        nse = 1 - np.sum(errors[varies] ** 2) / (x @ x) if len(x) else np.nan
        r2 = (x @ y) ** 2 / (x @ x) / (y @ y) if y.any() else np.nan
        rmse, mae = np.sqrt(np.mean(errors**2)), np.abs(errors).mean()
        return cls(len(errors), *map(float, (rmse, mae, nse, r2, errors.mean())))
