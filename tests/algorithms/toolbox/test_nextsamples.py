"""Tests of the `nextsamples` algorithm."""

import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    make_layer,
    make_points,
    read_column,
    run_algorithm,
    run_expecting_error,
)
from kriging_model import FIXED_VARIOGRAM, GRID_PARAMETERS, HALF_BOXES, train_kriging_model


@pytest.fixture(scope="module")
def kriging_result(tmp_path_factory):
    return train_kriging_model(tmp_path_factory.mktemp("kriging"))


def test_samples_are_proposed_in_unsampled_area_or_along_threshold_contour(tmp_path):
    xy = np.array(list(np.ndindex(10, 10))) * 1000.0 + 500
    xy = xy[np.hypot(*(xy - (2000, 7000)).T) > 1800]
    model = tmp_path / "model.json"
    values = xy[:, 0] / 500 + np.random.default_rng(0).normal(0, 1, len(xy))
    parameters = {"FIELDS": ["v"], "FOLDS": 0, **FIXED_VARIOGRAM, **GRID_PARAMETERS}
    run_algorithm(
        "kriging", INPUT=make_points(xy + ORIGIN, v=values), OUTPUT_MODEL=model, **parameters
    )

    def propose_locations(**parameters):
        result = run_algorithm("nextsamples", MODEL=model, OUTPUT=TEMPORARY, **parameters)
        assert result["GAIN"] == pytest.approx(read_column(result["OUTPUT"], "gain").sum())
        return [
            tuple(feature.geometry().asPoint()) for feature in result["OUTPUT"].getFeatures()
        ] - ORIGIN

    assert np.hypot(*(propose_locations(COUNT=1)[0] - (2000, 7000))) < 500
    report = tmp_path / "plan.html"
    contour_locations = propose_locations(COUNT=4, THRESHOLD=14, OUTPUT_REPORT=report)
    assert np.abs(contour_locations[:, 0] - 7000).max() < 1000
    assert np.diff(np.sort(contour_locations[:, 1])).min() > 800
    assert "misclassified area from" in report.read_text(encoding="utf-8")
    assert (
        propose_locations(COUNT=3, MASK=make_layer("Polygon", HALF_BOXES[1:], id=[1]))[:, 0].min()
        > 5000
    )


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"THRESHOLD": 1e9}, "probability is 0 or 1 in every cell"),
        ({"PIXEL_SIZE": 5000}, "4 candidate cell(s)"),
    ],
)
def test_invalid_parameters_are_rejected(kriging_result, overrides, expected_message):
    parameters = {"MODEL": kriging_result["OUTPUT_MODEL"], "OUTPUT": TEMPORARY}
    assert expected_message in run_expecting_error("nextsamples", **parameters | overrides)
