"""Grid geometry, tile sizes and cell dimensions on the ellipsoid."""

import numpy as np
import pytest

from fuzzysurface.core.frame import Frame, compute_latitude_band_area, project_to_plane
from fuzzysurface.core.raster.grid import Grid


def test_prediction_tile_size_depends_on_grid_size_bands_and_covariates():
    def choose_tile_size(grid_size, band_count=1, covariate_count=0):
        return Grid((0, 1, 0, 0, 0, -1), grid_size, grid_size).choose_prediction_tile_size(
            band_count, covariate_count
        )

    assert [choose_tile_size(500), choose_tile_size(1000), choose_tile_size(4000)] == [
        256,
        512,
        1024,
    ]
    assert [
        choose_tile_size(4000, band_count=2),
        choose_tile_size(4000, covariate_count=1),
        choose_tile_size(500, band_count=366),
    ] == [512, 512, 64]


def test_from_bounds_keeps_cell_size_and_top_left_corner():
    assert Grid.from_bounds((0, 0, 1050, 300), 100) == Grid((0, 100, 0, 300, 0, -100), 3, 11)


def test_geographic_areas_and_distances_match_wgs84():
    assert 720 * compute_latitude_band_area(np.array(90)) / 1e6 == pytest.approx(510_065_622, abs=1)
    lonlat = np.array([[179.5, 0], [-179.5, 0]])
    frame = Frame.geographic(lonlat)
    positions = frame.positions(lonlat)
    assert np.linalg.norm(positions[0] - positions[1]) == pytest.approx(111_319.5, rel=2e-5)
    np.testing.assert_allclose(frame.to_coordinates(project_to_plane(positions)), lonlat, atol=1e-4)
