"""Directions that a raster's metadata declares."""

import numpy as np
import pytest
from gis import LogFeedback, write_raster
from osgeo import gdal
from raster_inputs import compute_zone_row

CIRCULAR_MEAN, LINEAR_MEAN = 10, 190


def write_angles(path, unit, metadata):
    dataset = gdal.Open(write_raster(path, np.array([[300, 80]])), gdal.GA_Update)
    dataset.GetRasterBand(1).SetUnitType(unit)
    dataset.GetRasterBand(1).SetMetadata(metadata)
    return str(path)


@pytest.mark.parametrize(
    ("unit", "metadata", "expected_mean"),
    [
        ("degree", {"standard_name": "wind_from_direction"}, CIRCULAR_MEAN),
        ("", {"standard_name": "sea_water_velocity_to_direction"}, CIRCULAR_MEAN),
        ("", {"standard_name": "direction_of_sea_ice_velocity"}, CIRCULAR_MEAN),
        ("", {"standard_name": "ground_slope_direction"}, CIRCULAR_MEAN),
        ("Degree true", {}, CIRCULAR_MEAN),
        ("", {"GRIB_UNIT": "[deg true]"}, CIRCULAR_MEAN),
        ("degree true", {"FUZZYSURFACE_QUANTITY": "any"}, LINEAR_MEAN),
        ("", {"standard_name": "wind_from_direction standard_error"}, LINEAR_MEAN),
        ("", {"standard_name": "sea_surface_wave_directional_spread"}, LINEAR_MEAN),
        ("degrees_east", {}, LINEAR_MEAN),
        ("degC", {}, LINEAR_MEAN),
        ("mm", {}, LINEAR_MEAN),
    ],
)
def test_metadata_declares_directions(tmp_path, unit, metadata, expected_mean):
    log = LogFeedback()
    row = compute_zone_row(write_angles(tmp_path / "r.tif", unit, metadata), log=log)
    assert row["b1_mean"] == pytest.approx(expected_mean)
    assert "is in degrees" not in log.text


def test_plain_degrees_are_linear_with_a_warning(tmp_path):
    log = LogFeedback()
    row = compute_zone_row(write_angles(tmp_path / "r.tif", "degrees", {}), log=log)
    assert row["b1_mean"] == pytest.approx(LINEAR_MEAN)
    assert "is in degrees" in log.text
    assert "'Quantity' (QUANTITY)" in log.text
