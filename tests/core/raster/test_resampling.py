"""Bilinear and nearest-neighbour sampling of rasters."""

import numpy as np

from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.raster.resampling import sample_raster, sample_tile


def test_sample_raster_interpolates_bilinearly_and_respects_nodata():
    cells = np.array([[0.0, 10], [20, np.nan]])
    offsets = np.array([[0.75, 0.5], [0.1, 0.1], [0.5, 0.75], [1.2, 1.2], [2.5, 0.5]])
    actual = sample_raster(
        Grid((0, 1, 0, 0, 0, -1), 2, 2),
        offsets,
        lambda window: cells[None, window.row :, window.column :],
    )
    np.testing.assert_allclose(actual, [2.5, 0, 5, np.nan, np.nan])


def test_sample_tile_matches_sample_raster():
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((9, 14)) < 0.2, np.nan, rng.normal(size=(9, 14)))
    grid = Grid((0, 1, 0, 0, 0, -1), 9, 14)

    def read_window(window):
        remainder = cells[None, window.row :, window.column :]
        return remainder[:, : window.row_count, : window.column_count]

    # The offsets exceed the raster on three sides, descend in y, and hit cell edges and centres.
    x, y = np.arange(3, 16, 0.25)[None], np.arange(10, -1, -0.25)[:, None]
    offsets = np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])
    for nearest in (False, True):
        actual = sample_tile(grid, x, y, read_window, nearest)
        np.testing.assert_allclose(actual, sample_raster(grid, offsets, read_window, nearest))
        assert 0.3 < np.isfinite(actual).mean() < 0.7
    assert np.isnan(sample_tile(grid, x + 20, y, read_window)).all()
