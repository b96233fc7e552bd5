"""Synthetic rasters for the zoning and connected-component tests."""

import numpy as np
from scipy.ndimage import gaussian_filter


def generate_smooth_bands(band_count=3, raster_size=40, seed=0):
    """Return smooth random fields without distinct clusters."""
    noise = np.random.default_rng(seed).normal(size=(band_count, raster_size, raster_size))
    fields = gaussian_filter(noise, (0, 4, 4))
    return fields / fields.std()
