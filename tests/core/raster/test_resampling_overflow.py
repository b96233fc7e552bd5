"""Window sizes above 2³¹, the limit of the default integer of NumPy 1 on Windows."""

import numpy as np

from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.raster.resampling import sample_raster


def test_distant_points_are_read_in_separate_windows_without_overflow():
    def read_window(window):
        assert window.row_count * window.column_count <= 4
        return np.full((1, window.row_count, window.column_count), float(window.row))

    offsets = np.array([[0.5, 0.5], [100.5, 2**21 + 0.5]])
    grid = Grid((0, 1, 0, 0, 0, -1), 2**22, 2**22)
    assert sample_raster(grid, offsets, read_window).tolist() == [0, 2**21]
