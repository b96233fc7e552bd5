"""A synthetic temperature series of 30 days at 40 stations, with its DEM."""

from datetime import date, timedelta

import numpy as np
from gis import make_points, make_scatter


def make_dates(start, day_count):
    """Return `day_count` consecutive ISO dates, beginning at `start`."""
    return [str(start + timedelta(offset)) for offset in range(day_count)]


XY, STATION_MEANS = make_scatter(40)
DAYS = make_dates(date(2023, 12, 20), 30)
DEM = 500 + 400 * np.sin(np.arange(40) / 3) * np.cos(np.arange(40)[:, None] / 4)
# The (row, column) indices of the DEM cell that contains each station.
STATION_CELLS = (
    ((5_010_000 - XY[:, 1]) // 250).astype(int),
    ((XY[:, 0] - 500_000) // 250).astype(int),
)
ELEVATIONS = DEM[STATION_CELLS]
# The first ten days have a temperature inversion.
LAPSE_RATES = np.where(np.arange(30) < 10, 0.004, -0.0065)[:, None]
_RNG = np.random.default_rng(0)
# Both tables have shape (days, stations).
COMPLETE_TABLE = (
    STATION_MEANS
    - 22
    + _RNG.normal(0, 4, (30, 1))
    + LAPSE_RATES * ELEVATIONS
    + _RNG.normal(0, 0.2, (30, 40))
)
INCOMPLETE_TABLE = np.where(_RNG.random(COMPLETE_TABLE.shape) < 0.15, np.nan, COMPLETE_TABLE)


def make_long_layer(table, days=DAYS, row_mask=None, **extra_columns):
    """Return `table` as a point layer in long format, with one row per day and station.

    The fields are `v`, `day`, `elev`, `name` and `extra_columns`. Rows where `row_mask` is false
    are omitted.
    """
    columns = {
        "v": table.ravel(),
        "day": np.repeat(days, 40),
        "elev": np.tile(ELEVATIONS, len(days)),
    }
    columns |= {"name": [f"S{index}" for index in range(40)] * len(days)} | extra_columns
    row_mask = np.ones(table.size, bool) if row_mask is None else row_mask.ravel()
    return make_points(
        np.tile(XY, (len(days), 1))[row_mask],
        **{name: np.array(column)[row_mask] for name, column in columns.items()},
    )


def estimate_lapse_rates(bands):
    """Return each band's slope on `DEM`, from the differences between adjacent cells."""
    elevation_steps = np.diff(DEM, axis=0).ravel()
    value_steps = np.diff(bands, axis=1).reshape(len(bands), -1)
    return value_steps @ elevation_steps / (elevation_steps @ elevation_steps)
