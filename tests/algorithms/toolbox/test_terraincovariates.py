"""The `terraincovariates` algorithm."""

import numpy as np
import pytest
from gis import TEMPORARY, read_raster, run_algorithm, write_raster


def test_terrain_covariates_match_synthetic_coast_and_plateau(tmp_path):
    elevations = np.full((100, 700), 10.0)
    elevations[:, :50], elevations[45:55, 600:610] = np.nan, 510
    dem_path = write_raster(tmp_path / "dem.tif", elevations, size=100)
    result = run_algorithm("terraincovariates", INPUT=dem_path, RADIUS=3000, OUTPUT=TEMPORARY)
    raster = read_raster(result["OUTPUT"])
    valley_depth, smoothed_elevation, sea_distance = raster.values
    assert raster.names == ["valley_depth", "smoothed_height", "sea_distance"]
    actual = valley_depth[50, 605], valley_depth[50, 300], smoothed_elevation[50, 300]
    assert actual == pytest.approx((500, 0, 10), abs=1e-3)
    assert 15 < smoothed_elevation[50, 605] < 30
    assert sea_distance[50, 550] == pytest.approx(50, abs=0.5)
    np.testing.assert_array_equal(np.isnan(sea_distance), np.isnan(elevations))
