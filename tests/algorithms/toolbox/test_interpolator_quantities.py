"""Interpolation of unbounded, non-negative, bounded and circular variables."""

import re

import numpy as np
import pytest
from gis import (
    EXTENT,
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_box,
    make_layer,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    run_surface,
    write_raster,
)
from method_settings import COVARIATE_METHODS, FAST_PARAMETERS
from scattered_samples import GRID_XY, SMOOTH, VALUES, XY, parametrize_methods
from session import load_csv_points

from fuzzysurface.core.data.circular import compute_angle_difference

WIND_DIRECTIONS = [350, 10, 355, 5, 350, 10, 355, 5, 350]


@pytest.mark.slow
@parametrize_methods
@pytest.mark.parametrize("kind", ["zeros", "orders of magnitude"])
def test_nonnegative_variable_preserves_bound_mean_and_peaks(method, kind):
    xy, smooth = make_scatter(150)
    values = (
        np.maximum(smooth - 22, 0) ** 2
        if kind == "zeros"
        else 10 ** (4 * (smooth - smooth.min()) / np.ptp(smooth))
    )
    result = run_algorithm(
        method,
        INPUT=make_points(xy, v=values),
        FIELDS=["v"],
        FOLDS=3,
        PIXEL_SIZE=100,
        ESTIMATE="mean",
        OUTPUT=TEMPORARY,
        OUTPUT_RESIDUALS=TEMPORARY,
        **FAST_PARAMETERS[method],
    )
    surface = read_raster(result["OUTPUT"]).values
    assert surface.min() >= 0
    assert 0.3 * values.max() < surface.max() < 5 * values.max()
    assert read_column(result["OUTPUT_RESIDUALS"], "predicted").mean() == pytest.approx(
        values.mean(), rel=0.2
    )


def test_applies_bounds_and_custom_missing_value_codes():
    actual = run_surface(
        "kriging",
        make_points(XY, v=[-1, *VALUES[1:].tolist()]),
        MINIMUM=20,
        MAXIMUM=23,
        MISSING_VALUES="-1",
    )
    np.testing.assert_allclose(
        actual, run_surface("kriging", make_points(XY[1:], v=VALUES[1:])).clip(20, 23), atol=1e-4
    )


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("temperaturemap", {}), ("auto", {}), ("kriging", {"UNIT": "°C"})],
)
def test_temperature_extrapolates_below_zero_from_positive_samples(shared, algorithm, settings):
    stations = read_rows(load_csv_points(shared / "data/turkey/tmean_wide.csv", "lon", "lat"))
    lonlat = np.array([(row["lon"], row["lat"]) for row in stations])
    centre_index = next(
        i for i, row in enumerate(stations) if re.match("Eskisehir ?Bolge", row["name"])
    )
    nearest = np.argsort(np.hypot(*((lonlat - lonlat[centre_index]) * (0.77, 1)).T))[:20]
    jan, elevation = (np.array([stations[i][name] for i in nearest]) for name in ("jan", "elev"))
    (west, south), (east, north) = lonlat[nearest].min(axis=0), lonlat[nearest].max(axis=0)
    result = run_algorithm(
        algorithm,
        INPUT=make_points(lonlat[nearest], "EPSG:4326", jan=jan, elev=elevation),
        FIELDS=["jan"],
        COVARIATES=[str(shared / "data/turkey/dem.tif")],
        COVARIATE_FIELDS=["elev"],
        EXTENT=f"{west},{east},{south},{north} [EPSG:4326]",
        FOLDS=0,
        OUTPUT=TEMPORARY,
        **settings,
    )
    assert jan.min() > 0
    assert -7 < np.nanmin(read_raster(result["OUTPUT"]).values) < -3


@pytest.mark.parametrize("settings", [{}, {"UNIT": "mm"}], ids=str)
@pytest.mark.parametrize("method", COVARIATE_METHODS)
def test_precipitation_extrapolates_above_highest_gauge(method, settings, tmp_path):
    rng = np.random.default_rng(0)
    dem = 1100 * rng.beta(1.2, 3, (40, 40))
    dem[20, 20], cells = 2800, rng.choice(800, 80, replace=False) * 2 + 1
    xy = ORIGIN + np.column_stack([cells % 40 + 0.5, 39.5 - cells // 40]) * 250
    gauges = make_points(xy, v=400 + 0.7 * dem.flat[cells] + rng.normal(0, 25, 80))
    rasters = [write_raster(tmp_path / "dem.tif", dem)]
    surface = run_surface(method, gauges, COVARIATES=rasters, **settings, **FAST_PARAMETERS[method])
    assert surface[0, 20, 20] == pytest.approx(2360, rel=0.05)


def test_log_transformed_variable_extrapolates_towards_zero(tmp_path):
    elevation = np.random.default_rng(0).uniform(0, 100, 60)
    samples = make_points(XY, v=np.exp(5 - elevation / 40), h=elevation)
    model = tmp_path / "model.json"
    run_algorithm(
        "kriging",
        INPUT=samples,
        FIELDS=["v"],
        COVARIATE_FIELDS=["h"],
        TRANSFORM="log",
        OUTPUT_MODEL=model,
    )
    query_points = make_points([XY[0]] * 3, h=[100, 110, 130])
    predicted = read_column(
        run_algorithm("predictfeatures", MODEL=model, INPUT=query_points, OUTPUT=TEMPORARY)[
            "OUTPUT"
        ],
        "predicted",
    )
    assert np.exp(2.5) * 1.05 > predicted[0] > predicted[1] > predicted[2] > 0


@pytest.mark.parametrize("transform", ["log", "sqrt"])
@pytest.mark.parametrize("method", ["idw", "kriging"])
def test_transformed_model_is_exact_at_samples(method, transform, tmp_path):
    values = np.exp(SMOOTH / 3 + np.random.default_rng(0).standard_t(3, 60) / 2)
    samples, model = make_points(XY, v=values), tmp_path / "model.json"
    run_algorithm(
        method, INPUT=samples, FIELDS=["v"], TRANSFORM=transform, FOLDS=0, OUTPUT_MODEL=model
    )
    # IDW is continuous at its samples; kriging is exact only at zero distance (nugget effect).
    query_points = make_points(XY + (0.01 if method == "idw" else 0), id=range(60))
    output = run_algorithm("predictfeatures", MODEL=model, INPUT=query_points, OUTPUT=TEMPORARY)[
        "OUTPUT"
    ]
    np.testing.assert_allclose(read_column(output, "predicted"), values, rtol=2e-3)


@parametrize_methods
@pytest.mark.parametrize(("upper_bound", "unit"), [(100, "%"), (1, "")])
def test_proportion_and_prediction_interval_stay_within_bounds(method, upper_bound, unit, tmp_path):
    proportions = np.clip((SMOOTH - 22) * 60 + 50, 0, 100) if unit else (SMOOTH > 22) * 1.0
    model = tmp_path / "model.json"
    surface = run_surface(
        method,
        make_points(XY, v=proportions),
        UNIT=unit,
        OUTPUT_MODEL=model,
        **FAST_PARAMETERS[method],
    )
    assert 0 <= surface.min() < 0.2 * upper_bound < 0.8 * upper_bound < surface.max() <= upper_bound
    result = run_algorithm(
        "predictfeatures", MODEL=model, INPUT=make_points(XY + 90, id=range(60)), OUTPUT=TEMPORARY
    )
    assert read_column(result["OUTPUT"], "upper90").max() <= upper_bound
    assert read_column(result["OUTPUT"], "lower90").min() >= 0


@parametrize_methods
def test_northerly_directions_use_circular_mean_in_surface_and_zones(method):
    log = LogFeedback()
    result = run_algorithm(
        method,
        log,
        INPUT=make_points(GRID_XY, v=WIND_DIRECTIONS),
        FIELDS=["v"],
        QUANTITY="direction",
        EXTENT=EXTENT,
        PIXEL_SIZE=500,
        OUTPUT=TEMPORARY,
        OUTPUT_ERROR=TEMPORARY,
        **FAST_PARAMETERS[method],
    )
    surface = read_raster(result["OUTPUT"]).values
    assert "v: a direction" in log.text
    assert 0 <= surface.min() <= surface.max() < 360
    assert np.abs(compute_angle_difference(0, surface)).max() < 20
    assert read_raster(result["OUTPUT_ERROR"]).values.max() < 30
    assert result["RMSE"] < 20
    zone = make_layer("Polygon", [make_box(*ORIGIN, *(ORIGIN + 10_000))], id=[1])
    table = run_algorithm(
        "zonalstatistics", INPUT=zone, INPUT_RASTER=result["OUTPUT"], OUTPUT=TEMPORARY
    )
    assert abs(compute_angle_difference(0, read_column(table["OUTPUT"], "v_mean")[0])) < 5


def test_full_circle_directions_have_calibrated_prediction_intervals(tmp_path):
    xy, rng = make_scatter(150)[0], np.random.default_rng(0)
    east, north = (xy - ORIGIN - (5000, -1500)).T
    wind = (3 * np.degrees(np.arctan2(east, north)) + rng.normal(0, 8, 150)) % 360
    model = tmp_path / "model.json"
    result = run_algorithm(
        "auto",
        INPUT=make_points(xy, v=wind),
        FIELDS=["v"],
        QUANTITY="direction",
        OUTPUT_RESIDUALS=TEMPORARY,
        OUTPUT_MODEL=model,
        OUTPUT_REPORT=tmp_path / "report.html",
    )
    observed, predicted, residual, lower, upper = (
        read_column(result["OUTPUT_RESIDUALS"], name)
        for name in ("observed", "predicted", "residual", "lower90", "upper90")
    )
    np.testing.assert_allclose(observed, wind)
    np.testing.assert_allclose(residual, compute_angle_difference(predicted, observed), atol=1e-9)
    assert result["RMSE"] == pytest.approx(np.sqrt(np.mean(residual**2)))
    assert result["RMSE"] < 14
    assert 0.8 <= np.mean((observed - lower) % 360 <= (upper - lower) % 360) <= 0.96
    straddling_points = make_layer(
        "MultiPoint", ["MULTIPOINT((504500 5005000),(505500 5005000))"], id=[1]
    )
    output = run_algorithm(
        "predictfeatures", MODEL=model, INPUT=straddling_points, OUTPUT=TEMPORARY
    )["OUTPUT"]
    assert abs(compute_angle_difference(0, read_column(output, "predicted")[0])) < 10
    assert "directions" in run_expecting_error(
        "predictraster", MODEL=model, THRESHOLD=90, OUTPUT=TEMPORARY
    )


@pytest.mark.parametrize(
    ("values", "unit"),
    [([15, 330] * 12 + [15], "m"), ([*np.linspace(4, 25, 22).tolist(), 340, 348, 355], "")],
)
def test_values_near_0_and_360_are_interpolated_linearly(values, unit):
    log = LogFeedback()
    surface = run_surface("idw", make_points(XY[:25], v=values), log, UNIT=unit)
    assert "a direction" not in log.text
    assert np.any((surface > 100) & (surface < 250))


def test_undeclared_directions_are_ambiguous_and_invalid_direction_is_named():
    samples = make_points(GRID_XY, v=[350, 10, 355, 5, 990, 10, 355, 5, 350])
    parameters = {"INPUT": samples, "FIELDS": ["v"], "OUTPUT": TEMPORARY}
    assert "(QUANTITY) to direction" in run_expecting_error("idw", **parameters)
    assert "contains 990" in run_expecting_error("idw", QUANTITY="direction", **parameters)
    surface = run_surface("idw", samples, QUANTITY="direction", MISSING_VALUES="990")
    assert np.abs(compute_angle_difference(0, surface)).max() <= 10
