"""ESTIMATE: which outputs hold the median, and which always hold the mean."""

import re
from pathlib import Path

import numpy as np
import pytest
from gis import (
    EXTENT,
    TEMPORARY,
    LogFeedback,
    make_box,
    make_layer,
    make_points,
    read_column,
    read_raster,
    run_algorithm,
)
from loaded_layers import run_and_load
from scattered_samples import NOISY_VALUES, XY

# The values span about five orders of magnitude.
VALUES = np.exp(NOISY_VALUES - 18)


def run_logged(algorithm, **parameters):
    log = LogFeedback()
    return {**run_algorithm(algorithm, log, **{"OUTPUT": TEMPORARY, **parameters}), "log": log.text}


def interpolate(algorithm="kriging", values=VALUES, **parameters):
    defaults = {"TRANSFORM": "log", "UNIT": "µg/l", "EXTENT": EXTENT, "PIXEL_SIZE": 500, "FOLDS": 0}
    points = make_points(XY, v=values)
    return run_logged(algorithm, INPUT=points, FIELDS=["v"], **{**defaults, **parameters})


def read_surface(result):
    return read_raster(result["OUTPUT"]).values[0]


def make_zone():
    return make_layer("Polygon", [make_box(500_000, 5_000_000, 510_000, 5_010_000)], id=[1])


@pytest.fixture(scope="module")
def median(tmp_path_factory):
    outputs = dict.fromkeys(("OUTPUT_MODEL", "OUTPUT_REPORT", "OUTPUT_RESIDUALS"), TEMPORARY)
    return interpolate(FOLDS=3, OUTPUT=str(tmp_path_factory.mktemp("median") / "v.tif"), **outputs)


@pytest.fixture(scope="module")
def mean():
    return interpolate(ESTIMATE="mean", OUTPUT_MODEL=TEMPORARY)


def test_automatic_median_is_below_the_mean_and_is_named(median, mean):
    assert np.mean(read_surface(median) < read_surface(mean)) > 0.9
    assert "The prediction of v is the median" in median["log"]
    assert "is the median" not in mean["log"]
    assert "The predicted median of v" in Path(median["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    style = Path(median["OUTPUT"]).with_suffix(".qml").read_text(encoding="utf-8")
    assert all(label in style for label in ("2 to 5 µg/l", "200 to 500 µg/l"))


def test_layer_names_give_the_estimate_and_the_threshold_side(median, project):
    outputs = dict.fromkeys(("OUTPUT", "OUTPUT_PROBABILITY"), TEMPORARY)
    threshold = {"THRESHOLD": "5", "THRESHOLD_SIDE": "below"}
    run_and_load("predictraster", MODEL=median["OUTPUT_MODEL"], **threshold, **outputs)
    names = {layer.name() for layer in project.mapLayers().values()}
    assert {"Median surface (v)", "Non-exceedance probability (v)"} <= names


def test_variable_within_one_order_of_magnitude_keeps_the_mean():
    result = interpolate(values=NOISY_VALUES, FOLDS=3)
    assert not re.search("is the median|a factor of", result["log"])


def test_assessment_gives_the_error_as_a_factor(median):
    observed, predicted = (
        read_column(median["OUTPUT_RESIDUALS"], n) for n in ("observed", "predicted")
    )
    factor = np.exp(np.sqrt(np.mean(np.log(predicted / observed) ** 2)))
    assert f"was a factor of {factor:.2g}." in median["log"]
    assert "expect an RMSE" not in median["log"]


def test_saved_model_keeps_its_estimate_unless_another_is_chosen(median, mean):
    cell = make_points([(500_250, 5_009_750)], id=[1])
    for trained, estimate, expected in [
        (median, "auto", median),
        (mean, "auto", mean),
        (median, "mean", mean),
        (mean, "median", median),
    ]:
        model = {"MODEL": trained["OUTPUT_MODEL"], "ESTIMATE": estimate}
        surface = read_surface(expected)
        np.testing.assert_allclose(
            read_surface(run_logged("predictraster", **model)), surface, 1e-4
        )
        features = run_logged("predictfeatures", INPUT=cell, **model)
        assert read_column(features["OUTPUT"], "predicted") == pytest.approx(surface[0, 0], 1e-4)


def test_zone_means_of_a_median_model_come_from_the_mean(median, mean):
    expected = read_surface(mean)
    zones = run_logged("zonalestimates", MODEL=median["OUTPUT_MODEL"], INPUT=make_zone())
    assert read_column(zones["OUTPUT"], "v_mean") == pytest.approx(expected.mean(), rel=1e-3)
    result = interpolate(
        "temperaturemap",
        METHOD="kriging",
        QUANTITY="amount",
        ZONES=make_zone(),
        STATISTICS=["mean", "sum"],
        OUTPUT_ZONES=TEMPORARY,
    )
    np.testing.assert_allclose(read_surface(result), read_surface(median), rtol=1e-4)
    assert read_column(result["OUTPUT_ZONES"], "v_mean") == pytest.approx(expected.mean(), rel=1e-3)
    assert read_column(result["OUTPUT_ZONES"], "v_sum") == pytest.approx(expected.sum(), rel=1e-3)


@pytest.mark.parametrize("extension", ["tif", "nc"])
@pytest.mark.parametrize("estimate", ["mean", "median"])
def test_zonal_statistics_warn_only_of_a_median_raster(median, estimate, extension, tmp_path):
    path = str(tmp_path / f"v.{extension}")
    run_logged("predictraster", MODEL=median["OUTPUT_MODEL"], ESTIMATE=estimate, OUTPUT=path)
    result = run_logged("zonalstatistics", INPUT=make_zone(), INPUT_RASTER=path)
    assert ("not zone means" in result["log"]) == (estimate == "median")
