"""Checks that covariate fields at the points agree with the covariate rasters.

A model trained on feet and applied to metres gives a plausible map that is wrong.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.variables import Covariate
from ..errors import InputError
from ..numerics.arrays import Array

# Categorical maps are generalised, so many samples differ from the mapped category.
MIN_CATEGORY_AGREEMENT = 0.5
# A field that is linearly related to its raster has another unit if their standard deviations
# differ by this ratio, or if it is offset by this many standard deviations.
MAX_SCALE_RATIO, MAX_OFFSET_DEVIATIONS = 1.5, 5
# Any field has another unit if its magnitude differs from the raster's by this ratio.
MAX_MAGNITUDE_RATIO = 8


def check_covariate_agreement(
    labels: Sequence[str], measured: Array, rasters: Sequence[Covariate], sampled: Array
) -> None:
    """Raise InputError if a row of `measured` disagrees with its raster's row of `sampled`.

    Both are (covariates, points). The fields in `labels` correspond to the first `rasters`.
    """
    for label, values, raster, cells in zip(labels, measured, rasters, sampled):
        finite = np.isfinite(values + cells)
        if not finite.any():
            continue
        if not raster.can_be_continuous:
            agreement = np.mean(values[finite] == cells[finite])
            if agreement < MIN_CATEGORY_AGREEMENT and finite.sum() >= 5:
                raise InputError(
                    f"Covariate {label} has the same category as raster '{raster.name}' at only "
                    f"{agreement:.0%} of the points. Check that they have the same codes, and that "
                    "fields and rasters are in the same order."
                )
        elif _is_inconsistent(values, cells, sampled):
            raise InputError(
                f"Covariate {label} (median {np.nanmedian(values):.4g}) disagrees with raster "
                f"'{raster.name}' at the points (median {np.nanmedian(cells):.4g}). Check that "
                "they have the same units, and that fields and rasters are in the same order."
            )


def _is_inconsistent(field_values: Array, raster_values: Array, sampled: Array) -> bool:
    """Return whether another raster in `sampled`, or another unit, fits the field much better.

    Correct elevations may differ greatly from a coarse DEM, but then no alternative fits either.
    """
    discrepancy = _compute_discrepancy(field_values, raster_values)
    if not discrepancy > 0.5 * np.nanstd(raster_values):
        return False
    if any(_compute_discrepancy(field_values, row) < discrepancy / 2 for row in sampled):
        return True
    finite = np.isfinite(field_values + raster_values)
    field, raster = field_values[finite], raster_values[finite]
    magnitudes = _compute_discrepancy(field, 0 * raster), _compute_discrepancy(raster, 0 * raster)
    if max(magnitudes) > MAX_MAGNITUDE_RATIO * min(magnitudes):
        return True
    if not (np.ptp(field) and np.ptp(raster)):
        return False
    converted = field.mean() + (raster - raster.mean()) * field.std() / raster.std()
    is_linear = _compute_discrepancy(field, converted) < min(discrepancy / 3, field.std() / 2)
    is_scaled = abs(np.log(field.std() / raster.std())) > np.log(MAX_SCALE_RATIO)
    return bool(is_linear and (is_scaled or discrepancy > MAX_OFFSET_DEVIATIONS * raster.std()))


def _compute_discrepancy(field_values: Array, raster_values: Array) -> float:
    """Return the upper quartile of the absolute differences, ignoring NaN."""
    differences = np.abs(field_values - raster_values)
    return float(np.nanpercentile(differences, 75)) if np.isfinite(differences).any() else np.nan


def map_to_raster_codes(categories: Array, sampled: Array) -> Array:
    """Map each of a field's `categories` to the most frequent `sampled` raster code for it."""
    codes = np.full(len(categories), np.nan)
    for category in np.unique(categories[np.isfinite(categories + sampled)]):
        mask = categories == category
        raster_codes, counts = np.unique(sampled[mask & np.isfinite(sampled)], return_counts=True)
        codes[mask] = raster_codes[counts.argmax()]
    return codes
