"""Retyping a fitted variogram in the `kriging` algorithm."""

import re

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    LogFeedback,
    make_points,
    read_column,
    read_raster,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from session import load_csv_points
from station_inputs import NOISY_VALUES, XY

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites


@pytest.fixture
def zinc_inputs(shared):
    layer = load_csv_points(shared / "data/meuse/meuse.csv", crs="EPSG:28992")
    return {"INPUT": layer, "FIELDS": ["zinc"], "PIXEL_SIZE": 100, "OUTPUT": TEMPORARY}


def predict_uncalibrated(model_path, covariate_count):
    """Return the latent mean and variance along a transect of the Meuse flood plain."""
    model = SavedModel.load(model_path).surface.model
    xy = np.linspace((179_000, 330_000), (181_200, 333_300), 20)
    sites = Sites(xy, np.tile(np.linspace(0.1, 0.7, 20)[:, None], covariate_count))
    latent = model.predict(sites, True)
    return np.array([latent.mean, latent.variance])


@pytest.mark.parametrize("covariate_names", [[], ["dist.tif"]])
def test_logged_settings_repeat_the_map(shared, zinc_inputs, covariate_names, tmp_path):
    covariates = [str(shared / "data/meuse" / name) for name in covariate_names]
    inputs = {**zinc_inputs, "COVARIATES": covariates, "FOLDS": 0, "OUTPUT_ERROR": TEMPORARY}
    log = LogFeedback()
    fitted = run_algorithm("kriging", log, **inputs, OUTPUT_MODEL=tmp_path / "fitted.json")
    (line,) = re.findall("To repeat the map of 'zinc'.*", log.text)
    settings = dict(re.findall(r"(\w+)=(\S+)", line))
    retyped = run_algorithm("kriging", **inputs, **settings, OUTPUT_MODEL=tmp_path / "retyped.json")
    expected, actual = (
        predict_uncalibrated(result["OUTPUT_MODEL"], len(covariates))
        for result in (fitted, retyped)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
    mean_ratios, error_ratios = (
        read_raster(retyped[name]).values / read_raster(fitted[name]).values
        for name in ("OUTPUT", "OUTPUT_ERROR")
    )
    # The calibration and the regional variance cannot be typed, and affect both rasters.
    assert np.all(np.nanpercentile(np.abs(mean_ratios - 1), [50, 99]) < [0.01, 0.05])
    assert 2 / 3 < np.nanmedian(error_ratios) < 3 / 2
    assert "cannot be typed" in log.text


def test_sill_of_logarithms_without_transform_is_refused(zinc_inputs):
    variogram = {"VARIOGRAM": "exponential", "NUGGET": 0.028, "PARTIAL_SILL": 1.41, "RANGE": 2000}
    assert "(TRANSFORM)" in run_expecting_error("kriging", **zinc_inputs, **variogram)


def test_interval_of_fixed_variogram_follows_its_standard_error(zinc_inputs):
    def validate(variance_factor):
        variances = {"NUGGET": 25e3 * variance_factor, "PARTIAL_SILL": 135e3 * variance_factor}
        parameters = {**zinc_inputs, **variances, "VARIOGRAM": "spherical", "RANGE": 830}
        points = run_algorithm("kriging", **parameters, OUTPUT_RESIDUALS=TEMPORARY)[
            "OUTPUT_RESIDUALS"
        ]
        lower, observed, upper = (
            read_column(points, n) for n in ("lower90", "observed", "upper90")
        )
        return np.mean(upper - lower), np.mean((lower <= observed) & (observed <= upper))

    (width, coverage), (small_width, small_coverage) = validate(1), validate(1 / 25)
    assert small_width / width == pytest.approx(1 / 5, rel=0.2)
    assert coverage > 0.85
    assert small_coverage < 0.6


def test_log_says_that_direction_fit_cannot_be_typed():
    log = LogFeedback()
    run_surface("kriging", make_points(XY, v=NOISY_VALUES * 9 % 360), log, QUANTITY="direction")
    assert "No fixed variogram repeats this map" in log.text
    assert "NUGGET=" not in log.text


def test_dense_points_in_degrees_without_crs_are_distinct_from_test_points():
    def make_grid_layer(offset):
        indices = np.indices((12, 12)).reshape(2, -1).T + offset
        return make_points(indices * 7.2e-6 + (5.7, 50.9), "", v=np.sin(indices / 4).sum(axis=1))

    inputs = {"INPUT": make_grid_layer(0), "TEST": make_grid_layer(0.3), "FIELDS": ["v"]}
    assert run_algorithm("kriging", **inputs, OUTPUT=TEMPORARY)["RMSE"] < 0.02
