"""Tests of the expected area above THRESHOLD that the interpolators report."""

import re
from pathlib import Path

import decisions
import numpy as np
import pytest
from gis import (
    EXTENT,
    make_box,
    make_layer,
    make_points,
    read_raster,
    run_algorithm,
)
from kriging_model import (
    FIXED_VARIOGRAM,
    VALUES,
    XY,
    train_kriging_model,
)


@pytest.fixture(scope="module")
def kriging_result(tmp_path_factory):
    return train_kriging_model(tmp_path_factory.mktemp("kriging"))


def test_area_above_threshold_equals_integral_of_exceedance_probability(kriging_result):
    expected = read_raster(kriging_result["OUTPUT_PROBABILITY"]).values.sum() * 250**2
    assert kriging_result["AREA_ABOVE"] == pytest.approx(expected, rel=1e-5)
    assert (
        kriging_result["AREA_ABOVE_LOWER90"]
        < 0.9 * expected
        < 1.1 * expected
        < kriging_result["AREA_ABOVE_UPPER90"]
    )
    assert re.search(
        r"v above 24 °C: [\d.]+ km², or [\d.]+% of 100 km² \(90%", kriging_result["log"].text
    )
    assert "Expected (km²)" in Path(kriging_result["OUTPUT_REPORT"]).read_text(encoding="utf-8")


def test_area_above_threshold_respects_mask_without_raster_output(kriging_result):
    parameters = {"FIELDS": ["v"], "FOLDS": 0, "THRESHOLD": 24, "EXTENT": EXTENT, **FIXED_VARIOGRAM}
    northern_mask = make_layer(
        "Polygon", [make_box(500_000, 5_008_000, 510_000, 5_010_000)], id=[1]
    )
    result = run_algorithm(
        "kriging", INPUT=make_points(XY, v=VALUES), MASK=northern_mask, PIXEL_SIZE=5, **parameters
    )
    expected = read_raster(kriging_result["OUTPUT_PROBABILITY"]).values[0, :8].sum() * 250**2
    assert result["AREA_ABOVE"] == pytest.approx(expected, rel=0.01)


def test_area_above_threshold_is_accurate_with_many_near_zero_values(shared, tmp_path):
    true_values = read_raster(shared / "data/walker/exhaustive_u.tif").values[0]
    xy, _ = decisions.draw_random_samples(100, 0)
    samples = xy, true_values[300 - xy[:, 1].astype(int), xy[:, 0].astype(int) - 1]
    result = decisions.train_model(tmp_path, samples, THRESHOLD=500)
    assert result["AREA_ABOVE"] == pytest.approx(np.count_nonzero(true_values > 500), rel=0.5)
