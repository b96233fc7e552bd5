"""Tests of validation scores, probability calibration and the reliability assessment."""

import csv
import re
from pathlib import Path

import numpy as np
import planted_errors
import pytest
import sampling_layouts
import trust
from gis import (
    EXTENT,
    ORIGIN,
    TEMPORARY,
    UTM,
    LogFeedback,
    make_box,
    make_layer,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    run_algorithm,
    run_surface,
    write_raster,
)
from method_settings import COVARIATE_METHODS, FAST_PARAMETERS

pytestmark = pytest.mark.slow

HIGH_RELIABILITY_TEXT = "the map's pattern is reliable within the sampled area"
XY, VALUES = make_scatter(60)
RASTER_OUTPUTS = dict.fromkeys(("OUTPUT", "OUTPUT_ERROR", "OUTPUT_PROBABILITY"), TEMPORARY)


def compute_coverage(result):
    """Return the fraction of validation values inside their 90% prediction interval."""
    lower, value, upper = (
        read_column(result["OUTPUT_RESIDUALS"], name) for name in ("lower90", "observed", "upper90")
    )
    return np.mean((lower <= value) & (value <= upper))


def run_assessment(method, samples, **parameters):
    """Run `method`, and return the reliability assessment from its log."""
    log = LogFeedback()
    run_algorithm(method, log, INPUT=samples, **{"FIELDS": ["v"]} | parameters)
    return re.search(r"The validation RMSE \(typical error at held-out points\).*", log.text)[0]


@pytest.mark.parametrize("layout", ["even", "plots", "transects", "revisited"])
@pytest.mark.parametrize(("method", "run_count"), [("idw", 12), ("kriging", 6), ("auto", 3)])
def test_validation_rmse_matches_true_map_error(method, run_count, layout):
    scores = np.array(
        [
            sampling_layouts.score_against_true_field(method, layout, "rough", seed)
            for seed in range(run_count)
        ]
    )
    ratio, _, mean_coverage = scores.mean(axis=0)
    assert 0.8 < ratio < 1.25
    assert 0.8 < mean_coverage < 0.96


@pytest.mark.parametrize("method", trust.FUZZY_METHODS)
def test_fuzzy_intervals_cover_true_field_between_plots(method):
    parameters = {"FOLDS": 0} | FAST_PARAMETERS[method]
    coverages = [
        sampling_layouts.score_against_true_field(method, "plots", "rough", seed, **parameters)[2]
        for seed in range(6)
    ]
    assert np.mean(coverages) >= 0.8


def test_map_rmse_matches_true_error_for_regular_grid():
    """On a regular grid, cells are closer to the training samples than held-out samples are."""
    rmse_ratio, map_rmse_ratio, _ = np.mean(
        [
            sampling_layouts.score_against_true_field("kriging", "grid", "smooth", seed)
            for seed in range(4)
        ],
        0,
    )
    assert rmse_ratio > 1.5
    assert 0.8 < map_rmse_ratio < 1.25


def test_mask_changes_rmse_but_not_predictions():
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 300, (80, 2))
    samples = make_points(xy + ORIGIN, v=sampling_layouts.make_matern_field(rng, 0.5, 150)(xy))
    parameters = {
        "FIELDS": ["v"],
        "EXTENT": sampling_layouts.EXTENT,
        "PIXEL_SIZE": 20,
        "OUTPUT": TEMPORARY,
    }
    mask = make_layer("Polygon", [make_box(*ORIGIN, *(ORIGIN + 300))])
    unmasked_result, masked_result = (
        run_algorithm("kriging", INPUT=samples, **parameters, **extra_parameters)
        for extra_parameters in ({}, {"MASK": mask})
    )
    assert unmasked_result["MAP_RMSE"] > unmasked_result["RMSE"] > 1.2 * masked_result["RMSE"]
    unmasked, masked = (
        read_raster(result["OUTPUT"]).values for result in (unmasked_result, masked_result)
    )
    np.testing.assert_allclose(
        masked[np.isfinite(masked)], unmasked[np.isfinite(masked)], atol=1e-5
    )


@pytest.mark.parametrize("method", ["auto", "idw", "anfis"])
def test_replicates_without_time_field_keep_coverage_and_log_hint(method):
    log, year = LogFeedback(), np.tile(np.arange(2010, 2020), 60)
    values = np.repeat(VALUES, 10) + np.random.default_rng(0).normal(0, 1.5, 600)
    samples = make_points(
        np.repeat(XY, 10, 0), id=range(600), v=values, year=year, wind=values[::-1]
    )
    result = run_algorithm(
        method,
        log,
        INPUT=samples,
        FIELDS=["v"],
        OUTPUT_RESIDUALS=TEMPORARY,
        **FAST_PARAMETERS[method],
    )
    assert 0.86 < compute_coverage(result) < 0.94
    assert "The rows differ in field 'year'" in log.text


@pytest.mark.parametrize("method", COVARIATE_METHODS)
def test_30_covariates_on_25_points_do_not_overfit(method):
    rng, xy = np.random.default_rng(0), make_scatter(425)[0]
    columns = {f"c{index}": rng.normal(size=425) for index in range(30)}
    columns["v"], fold = rng.normal(0, 1.2, 425), (np.arange(425) >= 25).astype(float)
    parameters = {
        "FIELDS": ["v"],
        "COVARIATE_FIELDS": list(columns)[:30],
        "FOLD_FIELD": "fold",
    } | FAST_PARAMETERS[method]
    result = run_algorithm(
        method,
        INPUT=make_points(xy, fold=fold, **columns),
        OUTPUT_RESIDUALS=TEMPORARY,
        **parameters,
    )
    baseline_rmse = np.sqrt(np.mean((columns["v"][25:] - columns["v"][:25].mean()) ** 2))
    assert result["RMSE"] < 1.1 * baseline_rmse
    assert compute_coverage(result) > 0.75
    columns["v"] = columns["v"] + 3 * columns["c7"]
    assert (
        run_algorithm(method, INPUT=make_points(xy, fold=fold, **columns), **parameters)["RMSE"]
        < 1.4 * baseline_rmse
    )


@pytest.mark.parametrize("method", ["auto", "kriging", "takagisugeno"])
def test_intervals_cover_precipitation_above_highest_gauge(method, shared):
    with open(shared / "data/colorado/normals_long.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["prcp"]]
    coverages = []
    for month in ("1", "4", "7", "10"):
        table = [
            [row[name] for name in ("lon", "lat", "elev", "prcp")]
            for row in rows
            if row["month"] == month
        ]
        lon, lat, elev, precipitation = np.array(table, float).T
        gauges = make_points(
            np.column_stack([lon, lat]),
            "EPSG:4326",
            v=precipitation,
            elev=elev,
            fold=1.0 * (elev > 2200),
        )
        parameters = {
            "COVARIATE_FIELDS": ["elev"],
            "FOLD_FIELD": "fold",
            "OUTPUT_RESIDUALS": TEMPORARY,
        }
        coverages.append(
            compute_coverage(run_algorithm(method, INPUT=gauges, FIELDS=["v"], **parameters))
        )
    assert np.mean(coverages) >= 0.8


def make_hot_spot_samples():
    steps = np.arange(10) * 20.0 + 11
    xy = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) + ORIGIN
    values = np.random.default_rng(0).normal(40, 8, 100)
    values[44:46] = 1304, 792
    return xy, make_points(xy, v=values, name=[f"P{index}" for index in range(100)])


@pytest.mark.parametrize("pixel_size", [1, 5])
@pytest.mark.parametrize("method", ["auto", "kriging", "idw"])
def test_hot_spot_cells_are_predicted_above_threshold(method, pixel_size):
    xy, samples = make_hot_spot_samples()
    result = run_algorithm(
        method,
        INPUT=samples,
        FIELDS=["v"],
        THRESHOLD=400,
        PIXEL_SIZE=pixel_size,
        FOLDS=0,
        **RASTER_OUTPUTS,
    )
    mean, probability = read_raster(result["OUTPUT"]), read_raster(result["OUTPUT_PROBABILITY"])
    for x, y in xy[44:46]:
        cell = 0, np.abs(mean.y - y).argmin(), np.abs(mean.x - x).argmin()
        assert mean.values[cell] > 400
        assert probability.values[cell] > 0.5
    assert np.median(probability.values) < 0.05


def test_report_lists_false_negative_samples():
    parameters = {
        "FIELDS": ["v"],
        "THRESHOLD": 400,
        "OUTPUT": TEMPORARY,
        "OUTPUT_REPORT": TEMPORARY,
    }
    smooth_report, exact_report = (
        Path(
            run_algorithm(
                method, INPUT=make_hot_spot_samples()[1], **parameters, **extra_parameters
            )["OUTPUT_REPORT"]
        ).read_text("utf-8")
        for method, extra_parameters in (
            ("takagisugeno", {"CLUSTERS": 1, "SUSPECTS": "keep"}),
            ("idw", {}),
        )
    )
    assert re.search(
        r"The prediction is below it at 2 of them.*<td>P44 \(row 45\)</td>", smooth_report, re.S
    )
    assert "The prediction is also above it at each of these samples" in exact_report
    assert "Triangles are the samples above 400" in exact_report
    assert re.search(r"The threshold, 400</td><td[^>]*>[\d.]+</td><td[^>]*>2</td>", exact_report)


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("element", ["pb", "zn", "as"])
def test_expected_exceedance_counts_match_observed_at_high_percentiles(element):
    expected, observed = np.sum(
        [trust.count_exceedances(element, seed) for seed in range(2)], axis=0
    ).T
    assert (np.abs(np.log(expected / observed)) < np.log([1.5, 2, 2])).all()


@pytest.mark.usefixtures("shared")
def test_expected_exceedance_counts_match_observed_at_lead_thresholds():
    expected, observed = trust.count_exceedances("pb", 0, [100, 200]).T
    assert (np.abs(np.log(expected / observed)) < np.log(2)).all()


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_exceedance_probability_is_near_zero_in_zero_precipitation_region(method):
    xy = make_scatter(120)[0]
    precipitation = (
        np.maximum(xy[:, 0] - 506_000, 0) / 150 * np.random.default_rng(1).lognormal(0, 0.4, 120)
    )
    parameters = {
        "EXTENT": EXTENT,
        "PIXEL_SIZE": 250,
        "THRESHOLD": 0.1,
        "FOLDS": 0,
    } | FAST_PARAMETERS[method]
    result = run_algorithm(
        method,
        INPUT=make_points(xy, v=precipitation.round(1)),
        FIELDS=["v"],
        **parameters,
        **RASTER_OUTPUTS,
    )
    probability = read_raster(result["OUTPUT_PROBABILITY"]).values[0]
    assert probability[:, :16].mean() < 0.05
    assert probability[:, 32:].mean() > 0.95


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_high_detection_limit_does_not_imply_exceedance(method):
    xy = make_scatter(90)[0]
    text_values = np.where(xy[:, 0] < 503_500, "<5", "<0.1").astype(object)
    text_values[np.flatnonzero(xy[:, 0] > 504_000)[:3]] = "0.3"
    parameters = {
        "EXTENT": EXTENT,
        "PIXEL_SIZE": 250,
        "THRESHOLD": 1,
        "FOLDS": 0,
    } | FAST_PARAMETERS[method]
    result = run_algorithm(
        method, INPUT=make_points(xy, v=text_values), FIELDS=["v"], **parameters, **RASTER_OUTPUTS
    )
    assert read_raster(result["OUTPUT_PROBABILITY"]).values.max() < 0.5


def test_censored_values_are_imputed_from_neighbours():
    xy = make_scatter(120)[0]
    true_values = np.exp((xy[:, 0] - 505_000) / 1200 + np.random.default_rng(0).normal(0, 0.3, 120))
    text_values = [">20" if v > 20 else "<1" if v < 1 else str(v) for v in true_values.tolist()]
    profile = run_surface("idw", make_points(xy, v=text_values))[0].mean(axis=0)
    assert profile[0] < profile[16] < 1
    assert profile[-1] > 25
    with_high_limit = np.where(
        np.arange(120) == np.abs(true_values - 5).argmin(), "<100", text_values
    )
    np.testing.assert_allclose(
        run_surface("idw", make_points(xy, v=with_high_limit)),
        run_surface("idw", make_points(xy, v=text_values)),
        rtol=0.5,
    )


def test_standard_error_of_dense_data_is_continuous_across_tiles():
    rng, xy = np.random.default_rng(0), make_scatter(6000)[0]
    x, y = (xy - ORIGIN).T
    yields = 8 + np.sin(x / 1000) * np.cos(y / 1400) + rng.normal(size=6000) * (0.2 + x / 20_000)
    parameters = {
        "FIELDS": ["v"],
        "EXTENT": EXTENT,
        "PIXEL_SIZE": 25,
        "SUSPECTS": "keep",
        "FOLDS": 0,
        "OUTPUT_ERROR": TEMPORARY,
    }
    log_std_error = np.log(
        read_raster(
            run_algorithm("kriging", INPUT=make_points(xy, v=yields), **parameters)["OUTPUT_ERROR"]
        ).values[0]
    )
    assert log_std_error[:, -40:].mean() - log_std_error[:, :40].mean() > np.log(2)
    assert max(np.abs(np.diff(log_std_error, axis=axis)).max() for axis in (0, 1)) < 0.02


@pytest.mark.usefixtures("shared")
def test_assessment_recommends_dem_for_temperature_without_elevation():
    parameters = planted_errors.build_parameters(
        "turkey", planted_errors.read_station_table("turkey")
    )
    samples = parameters.pop("INPUT")
    without_dem = run_assessment(
        "temperaturemap", samples, FIELDS=["jan"], METHOD="kriging", PIXEL_SIZE=0.2
    )
    assert "add a DEM" in without_dem
    assert HIGH_RELIABILITY_TEXT not in without_dem
    assert "DEM" not in run_assessment("kriging", samples, **parameters)


def test_extrapolation_and_low_coverage_lower_assessed_reliability(tmp_path):
    samples = make_points(XY, v=VALUES)
    assert run_assessment("kriging", samples).endswith(f"so {HIGH_RELIABILITY_TEXT}.")
    large_extent = run_assessment(
        "kriging", samples, EXTENT=f"480000,530000,4980000,5030000 [{UTM}]"
    )
    assert re.search(
        r"(rough approximation|do not rely).* 9\d% of the map lies farther", large_extent
    )
    undercovered = run_assessment("kriging", make_points(XY + 99, v=VALUES + 3), TEST=samples)
    assert "intervals contained 0%" in undercovered
    assert "too narrow" in undercovered
    assert HIGH_RELIABILITY_TEXT not in undercovered
    assert "rely on the map's broad pattern" not in undercovered
    dem = np.indices((40, 40))[0] * 10.0
    dem[:, 24:] += 2000
    is_valley = XY[:, 0] < 505_500
    valley, raster = (
        make_points(XY[is_valley], v=VALUES[is_valley]),
        write_raster(tmp_path / "dem.tif", dem),
    )
    extrapolated = run_assessment("kriging", valley, COVARIATES=[raster], DETECT_CLASSES=False)
    assert re.search(r"4\d% of the map has covariates, such as 'dem'", extrapolated)
    assert HIGH_RELIABILITY_TEXT not in extrapolated
