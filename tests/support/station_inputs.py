"""Synthetic station data and an IDW wrapper, shared by the algorithm tests."""

import numpy as np
from gis import TEMPORARY, make_scatter, read_raster, run_algorithm, run_expecting_error

# 60 scattered samples of a smooth surface, without and with Gaussian noise.
XY, SMOOTH_VALUES = make_scatter()
NOISE = np.random.default_rng(5).normal(size=60)
NOISY_VALUES = SMOOTH_VALUES + 0.3 * NOISE

# A 3 x 3 grid of stations in EPSG:4326.
LONLAT = np.array([(7 + x / 4, 45 + y / 4) for x in range(3) for y in range(3)])
LONLAT_VALUES = [3.0, 5, 4, 8, 6, 7, 2, 9, 1]


def interpolate_idw(stations, log=None, **overrides):
    """Return the IDW raster values of field `v` of `stations`, without validation."""
    parameters = {"FIELDS": ["v"], "FOLDS": 0, "PIXEL_SIZE": 0.05, "OUTPUT": TEMPORARY, **overrides}
    return read_raster(run_algorithm("idw", log, INPUT=stations, **parameters)["OUTPUT"]).values


def get_idw_error(stations):
    """Return the error message with which IDW rejects `stations`."""
    return run_expecting_error("idw", INPUT=stations, FIELDS=["v"], OUTPUT=TEMPORARY)
