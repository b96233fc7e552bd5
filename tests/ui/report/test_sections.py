"""Grouping of bands in report tables."""

import numpy as np

from fuzzysurface.core.data.bands import Band
from fuzzysurface.ui.report.sections import average_by_period


def test_periods_never_average_different_variables():
    bands = [Band(f"{name}_{i}", variable_group=name) for name in ("lead", "pH") for i in range(31)]
    means, names = average_by_period(np.repeat([1000.0, 7.0], 31)[:, None], bands)
    assert means.ravel().tolist() == [1000] * 12 + [7] * 12
    assert names[12] == "pH_0, pH_1, pH_2"
