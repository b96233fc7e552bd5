"""The `auto` algorithm on series of precipitation, directions and temperature."""

import numpy as np
import pytest
from gis import EXTENT, TEMPORARY, run_algorithm, run_expecting_error, run_surface, write_raster
from station_series import (
    DEM,
    ELEVATIONS,
    INCOMPLETE_TABLE,
    XY,
    estimate_lapse_rates,
    make_long_layer,
)


def test_precipitation_series_preserves_zero_fraction_and_mean():
    rng = np.random.default_rng(1)
    front_x = rng.normal(507_000, 5000, (30, 1))
    precipitation = (
        np.maximum(XY[:, 0] - front_x, 0) / 400 * rng.lognormal(0, 0.3, (30, 40))
    ).round(1)
    bands = run_surface("auto", make_long_layer(precipitation), TIME_FIELD="day")
    assert not bands[precipitation.max(axis=1) == 0].any()
    assert np.mean(bands > 0) == pytest.approx(np.mean(precipitation > 0), abs=0.06)
    assert bands.mean() == pytest.approx(precipitation.mean(), rel=0.2)


def test_direction_series_is_interpolated_across_north():
    directions = (
        350 + 10 * INCOMPLETE_TABLE / INCOMPLETE_TABLE[np.isfinite(INCOMPLETE_TABLE)].std()
    ) % 360
    bands = run_surface("auto", make_long_layer(directions), TIME_FIELD="day", QUANTITY="direction")
    assert np.abs((bands + 180) % 360 - 180).max() < 60


def test_categorical_covariate_reduces_series_rmse():
    is_urban = np.arange(40) % 3 == 0
    site_types = np.tile(np.where(is_urban, "town", "field"), 30)
    layer = make_long_layer(INCOMPLETE_TABLE + 3 * is_urban, site=site_types)
    parameters = {"INPUT": layer, "FIELDS": ["v"], "TIME_FIELD": "day", "SUSPECTS": "keep"}
    categorical_rmse, baseline_rmse = (
        run_algorithm("auto", COVARIATE_FIELDS=fields, **parameters)["RMSE"]
        for fields in (["elev", "site"], ["elev"])
    )
    assert categorical_rmse < 0.6 * baseline_rmse


def test_monthly_normals_are_matched_to_daily_time_steps(tmp_path):
    normals = np.zeros((12, 40, 40))
    normals[11], normals[0] = DEM / 100, -DEM / 100
    daily_offsets = np.random.default_rng(1).normal(0, 2, (30, 1))
    # The first 12 days are in December, and the others are in January.
    table = np.where(np.arange(30)[:, None] < 12, ELEVATIONS, -ELEVATIONS) / 100 + daily_offsets
    normals_path = write_raster(tmp_path / "normals.tif", normals)
    bands = run_surface(
        "auto", make_long_layer(table), TIME_FIELD="day", TIME_COVARIATES=[normals_path]
    )
    np.testing.assert_allclose(estimate_lapse_rates(bands)[[0, 29]], [0.01, -0.01], atol=0.0015)
    parameters = {
        "INPUT": make_long_layer(table),
        "FIELDS": ["v"],
        "OUTPUT": TEMPORARY,
        "EXTENT": EXTENT,
    }
    assert "Set 'Time fields' (TIME_FIELD)" in run_expecting_error(
        "auto", TIME_COVARIATES=[normals_path], **parameters
    )
    five_band_path = write_raster(tmp_path / "five.tif", normals[:5])
    assert "5 band(s) without dates, for 30 time steps" in run_expecting_error(
        "auto", TIME_COVARIATES=[five_band_path], TIME_FIELD="day", **parameters
    )
