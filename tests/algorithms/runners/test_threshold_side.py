"""THRESHOLD_SIDE: every result for `below` is the complement of that for `above`."""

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
from scattered_samples import NOISY_VALUES, XY

SIDES = ("above", "below")
GRID = {"EXTENT": EXTENT, "PIXEL_SIZE": 500}


def run_both_sides(algorithm, **parameters):
    results = []
    for side in SIDES:
        log = LogFeedback()
        result = run_algorithm(
            algorithm, log, THRESHOLD_SIDE=side, **{"THRESHOLD": 22, **parameters}
        )
        results.append({**result, "log": log.text})
    return results


def sum_columns(results, output, *names):
    return sum(read_column(result[output], name) for result, name in zip(results, names * 2))


def sum_probability_rasters(results):
    return sum(read_raster(result["OUTPUT_PROBABILITY"]).values for result in results)


def read_report(result):
    return Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def results():
    outputs = ["OUTPUT", "OUTPUT_PROBABILITY", "OUTPUT_RESIDUALS", "OUTPUT_MODEL", "OUTPUT_REPORT"]
    points = make_points(XY, v=NOISY_VALUES)
    return run_both_sides(
        "kriging", INPUT=points, FIELDS=["v"], **GRID, **dict.fromkeys(outputs, TEMPORARY)
    )


def test_interpolator_outputs_are_complementary(results):
    above, below = results
    np.testing.assert_allclose(sum_probability_rasters(results), 1, atol=1e-6)
    np.testing.assert_allclose(sum_columns(results, "OUTPUT_RESIDUALS", "p_exceed"), 1)
    for first, second in ("", ""), ("_LOWER90", "_UPPER90"), ("_UPPER90", "_LOWER90"):
        total = above[f"AREA_ABOVE{first}"] + below[f"AREA_ABOVE{second}"]
        assert total == pytest.approx(1e8, rel=2e-3)
    assert below["AREA_ABOVE_LOWER90"] < below["AREA_ABOVE"] < below["AREA_ABOVE_UPPER90"]


def test_log_and_report_name_the_side(results):
    report, count = read_report(results[1]), np.count_nonzero(NOISY_VALUES <= 22)
    assert "Expected area of v at or below 22" in results[1]["log"]
    assert "The probability that v is at or below 22" in report
    assert f"{count} sample value(s) are at or below the threshold" in report
    assert re.search(rf"The threshold, 22</td><td[^>]*>[\d.]+</td><td[^>]*>{count}</td>", report)
    assert "above the threshold" not in report


def test_area_without_probability_raster_follows_the_side(results):
    points = make_points(XY, v=NOISY_VALUES)
    _, below = run_both_sides("kriging", INPUT=points, FIELDS=["v"], FOLDS=0, **GRID)
    assert below["AREA_ABOVE"] == pytest.approx(results[1]["AREA_ABOVE"], rel=1e-4)


def test_saved_model_predictions_are_complementary(results):
    model = {"MODEL": results[0]["OUTPUT_MODEL"], "OUTPUT": TEMPORARY}
    rasters = run_both_sides("predictraster", OUTPUT_PROBABILITY=TEMPORARY, **model)
    np.testing.assert_allclose(sum_probability_rasters(rasters), 1, atol=1e-6)
    features = run_both_sides("predictfeatures", INPUT=make_points(XY + 99, id=range(60)), **model)
    np.testing.assert_allclose(sum_columns(features, "OUTPUT", "p_exceed"), 1)
    proposals = run_both_sides("nextsamples", COUNT=3, **model)
    np.testing.assert_allclose(sum_columns(proposals, "OUTPUT", "p_exceed"), 1)


def test_zone_estimates_are_complementary_and_null_off_the_map(results):
    boxes = [make_box(x, 5_000_000, x + 4000, 5_004_000) for x in (500_000, 505_000, 600_000)]
    zones = run_both_sides(
        "zonalestimates",
        MODEL=results[0]["OUTPUT_MODEL"],
        INPUT=make_layer("Polygon", boxes, id=[1, 2, 3]),
        OUTPUT=TEMPORARY,
        OUTPUT_REPORT=TEMPORARY,
    )
    bounds = ("v_share_above_lower90", "v_share_above_upper90")
    for names in ("v_p_exceed",), ("v_share_above",), bounds:
        np.testing.assert_allclose(sum_columns(zones, "OUTPUT", *names), [1, 1, np.nan])
    assert sum_columns(zones, "OUTPUT", "v_area_above_m2")[:2] == pytest.approx(16e6, rel=2e-3)
    assert "Non-exceedance probability of the mean" in read_report(zones[1])


def test_dry_gauges_are_below_a_threshold_of_zero():
    rain = np.maximum(XY[:, 0] - 505_000, 0) / 300
    _, below = run_both_sides(
        "kriging",
        INPUT=make_points(XY, rain=rain),
        FIELDS=["rain"],
        UNIT="mm",
        THRESHOLD="0",
        FOLDS=0,
        OUTPUT_PROBABILITY=TEMPORARY,
        **GRID,
    )
    probability = read_raster(below["OUTPUT_PROBABILITY"]).values[0]
    assert probability[:, :4].mean() > 0.7
    assert probability[:, -4:].mean() < 0.1
