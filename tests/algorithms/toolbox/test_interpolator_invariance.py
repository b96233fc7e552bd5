"""Invariance of every interpolator to field names, unrelated fields and the input CRS."""

import numpy as np
import pytest
from gis import (
    EXTENT,
    ORIGIN,
    TEMPORARY,
    UTM,
    make_points,
    read_raster,
    reproject_xy,
    run_algorithm,
)
from method_settings import FAST_PARAMETERS

ALL_METHODS = pytest.mark.parametrize("method", FAST_PARAMETERS)
ALL_SEEDS = pytest.mark.parametrize("seed", range(2))
FIXED_VARIOGRAM = {"VARIOGRAM": "exponential", "NUGGET": 0.05, "PARTIAL_SILL": 0.5, "RANGE": 3000}


def make_skewed_samples(seed, sample_count=50):
    """Return random coordinates and a spatially correlated lognormal value at each."""
    rng = np.random.default_rng(seed)
    xy, phases = rng.uniform(0, 10_000, (sample_count, 2)), rng.uniform(0, 6, 2)
    log_values = np.sin(xy / 2000 + phases).sum(axis=1) + rng.normal(0, 0.3, sample_count)
    return xy + ORIGIN, np.exp(log_values)


def predict_rasters(method, samples, fields, **overrides):
    """Return the mean and the standard error, with shape (2, bands, rows, columns)."""
    outputs = dict.fromkeys(("OUTPUT", "OUTPUT_ERROR"), TEMPORARY)
    parameters = {
        "EXTENT": EXTENT,
        "PIXEL_SIZE": 500,
        "TARGET_CRS": UTM,
        **FAST_PARAMETERS[method],
        **overrides,
    }
    result = run_algorithm(method, INPUT=samples, FIELDS=fields, FOLDS=0, **outputs, **parameters)
    return np.array([read_raster(result[name]).values for name in outputs])


@pytest.mark.slow
@ALL_SEEDS
@ALL_METHODS
def test_rasters_are_invariant_to_field_names(method, seed):
    xy, values = make_skewed_samples(seed)
    columns = values, np.log(values) + 9
    expected, *renamed_rasters = (
        predict_rasters(method, make_points(xy, **dict(zip(names, columns))), names)
        for names in (["pb", "v"], ["tempo", "precip"], ["jan", "feb"], ["sub_ph", "tmax_mar"])
    )
    for actual in renamed_rasters:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.slow
@ALL_SEEDS
@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        *((method, {}) for method in FAST_PARAMETERS),
        ("kriging", FIXED_VARIOGRAM),
        ("kriging", {**FIXED_VARIOGRAM, "TRANSFORM": "log"}),
        ("idw", {"POWER": 2}),
        ("idw", {"POWER": 2, "TRANSFORM": "log"}),
    ],
    ids=str,
)
def test_rasters_are_invariant_to_unrelated_fields(method, parameters, seed):
    xy, values = make_skewed_samples(seed)
    values[:3] = 0
    iron = np.random.default_rng(seed).uniform(9000, 40_000, 50)
    if parameters == FIXED_VARIOGRAM:
        iron /= 10_000  # A fixed variogram must be on the scale of every field.
    # Field `fe` has more samples than `cd`, and field `mn` has the same samples as `cd`.
    is_measured = np.arange(50) < 45
    cadmium, manganese = (np.where(is_measured, column, np.nan) for column in (values, iron[::-1]))
    samples = make_points(xy, cd=cadmium, fe=iron, mn=manganese)
    actual = predict_rasters(method, samples, ["fe", "mn", "cd"], **parameters)[:, 2:]
    expected = predict_rasters(method, samples, ["cd"], **parameters)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


# Geographic, rotated by 1.7°, rotated by 4° and scaled, and Web Mercator.
@pytest.mark.slow
@pytest.mark.parametrize(
    "crs",
    ["EPSG:4326", "PROJ:+proj=tmerc +lon_0=12.7 +datum=WGS84 +units=ft", "EPSG:3035", "EPSG:3857"],
)
@ALL_SEEDS
@ALL_METHODS
def test_mean_is_approximately_invariant_to_input_crs(method, seed, crs):
    xy, values = make_skewed_samples(seed)
    original, reprojected = (
        predict_rasters(
            method, make_points(reproject_xy(xy, UTM, input_crs), input_crs, v=values), ["v"]
        )[0]
        for input_crs in (UTM, crs)
    )
    scaled_difference = np.abs(reprojected - original) / values.std()
    assert np.sqrt(np.mean(scaled_difference**2)) < 0.05
    assert scaled_difference.max() < 0.25


def test_folds_are_invariant_to_input_crs():
    xy, values = make_skewed_samples(0)
    original_rmse, reprojected_rmse = (
        run_algorithm(
            "idw",
            INPUT=make_points(reproject_xy(xy, UTM, crs), crs, v=values),
            FIELDS=["v"],
            POWER=2,
        )["RMSE"]
        for crs in (UTM, "EPSG:3035")
    )
    assert reprojected_rmse == pytest.approx(original_rmse, rel=2e-3)
