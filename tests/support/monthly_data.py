"""A monthly station series for tests of the fuzzy estimators."""

import numpy as np

from fuzzysurface.core.data.bands import Band
from fuzzysurface.core.data.time_axis import Time
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites


def make_monthly_samples():
    """Return 12 monthly bands at 25 stations, with one missing value."""
    rng = np.random.default_rng(2)
    xy, months = rng.uniform(0, 1000, (25, 2)), np.arange(1.0, 13)
    values = (
        np.cos(months[:, None] * np.pi / 6) * xy[:, 0] / 300
        + np.sin(xy[:, 1] / 200)
        + rng.normal(0, 0.1, (12, 25))
    )
    values[3, 7] = np.nan
    return Samples(
        Sites(xy), values, tuple(Band(str(month), time=Time.from_month(month)) for month in months)
    )
