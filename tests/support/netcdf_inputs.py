"""Station time series and helpers for the tests of raster series input and output."""

import numpy as np
from gis import (
    EXTENT,
    UTM,
    make_box,
    make_layer,
    make_points,
    make_scatter,
    run_algorithm,
)

from fuzzysurface.algorithms.readers.raster import Raster

XY, VALUES = make_scatter(12)
DATES = ["2008-02-28", "2008-02-29", "2008-03-02"]
GRID_PARAMETERS = {"EXTENT": EXTENT, "PIXEL_SIZE": 500, "TARGET_CRS": UTM, "FOLDS": 0}
HALF_EXTENTS = [make_box(x, 5_000_000, x + 5000, 5_010_000) for x in (500_000, 505_000)]
ZONES = make_layer("Polygon", HALF_EXTENTS, name=["west", "east"])


def make_station_series(times):
    """Return one point per station and time. Field t rises by 10 per time step, and u = -t."""
    values = np.add.outer(VALUES, 10.0 * np.arange(len(times))).ravel()
    return make_points(
        np.repeat(XY, len(times), 0), t=values, u=-values, when=list(times) * len(XY)
    )


def interpolate_series(path, times=DATES, **parameters):
    """Interpolate field t at `times` with IDW and return the path of the output raster."""
    defaults = {
        "INPUT": make_station_series(times),
        "FIELDS": ["t"],
        "TIME_FIELD": "when",
        **GRID_PARAMETERS,
    }
    return run_algorithm("idw", POWER=2, OUTPUT=path, **defaults | parameters)["OUTPUT"]


def read_band_names_and_times(path):
    with Raster(str(path), "", "") as raster:
        return [
            raster.get_band_name(index + 1) for index in range(raster.band_count)
        ], raster.get_times()
