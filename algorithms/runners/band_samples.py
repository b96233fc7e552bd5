"""Per-band samples for the exploratory algorithms, `variogram` and `trendanalysis`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.data.circular import unwrap_about_mean
from ...core.errors import TooFewPointsError
from ...core.methods.kriging.categorical_effects import fit_categorical_effects
from ...core.preprocessing.covariate_selection import CovariateSelection
from ...core.quality.inspection import split_outliers
from ...core.samples import Samples
from ..readers.point_dataset import PointDataset
from .context import RunContext


def iterate_band_samples(run: RunContext, dataset: PointDataset, seed: int) -> Iterator[Samples]:
    """Yield the samples of each non-empty band, without outliers or categorical effects."""
    samples = split_outliers(dataset.samples, dataset.settings.keep_outliers)[0]
    for band in run.progress.create_child(0.8).track(range(len(samples.bands))):
        band_samples = samples.select_measured([band])
        if not len(band_samples):
            continue
        if len(band_samples) < 3:
            raise TooFewPointsError(
                f"Field '{band_samples.bands[0].name}' has usable values at {len(band_samples)} "
                "distinct location(s); at least 3 are required."
            )
        selection = CovariateSelection.fit(band_samples, forward_selection=False)
        run.log.log_warning(*selection.warnings)
        band_samples, values = selection.samples, band_samples.values
        if band_samples.variable.is_direction:
            values = unwrap_about_mean(values)
        if selection.categorical_indices and np.ptp(values):
            effects = fit_categorical_effects(replace(band_samples, values=values), seed).model
            values = values - effects.predict(band_samples.sites).mean
        yield replace(band_samples, values=values)
