"""Synthetic samples and a DEM on the default test extent."""

import numpy as np
import pytest
from gis import ORIGIN, make_scatter
from method_settings import FAST_PARAMETERS

XY, SMOOTH = make_scatter()
NOISE = np.random.default_rng(1).normal(size=60)
VALUES = SMOOTH + 0.2 * NOISE
HILL = 1500 * np.exp(-(((np.mgrid[:40, :40] - 20) / 11) ** 2).sum(axis=0))
CELLS = ((5_010_000 - XY[:, 1]) // 250).astype(int), ((XY[:, 0] - 500_000) // 250).astype(int)
ELEVATION = HILL[CELLS]
GRID_XY = ORIGIN + 1250 + 3750 * np.array(list(np.ndindex(3, 3)))
NOISY_VALUES = SMOOTH + np.random.default_rng(1).normal(0, 0.3, 60).round(2)
parametrize_methods = pytest.mark.parametrize("method", FAST_PARAMETERS)
