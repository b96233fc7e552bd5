"""Features with invalid coordinates or without geometry."""

import re

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    LogFeedback,
    make_layer,
    make_points,
    make_scatter,
    read_column,
    run_algorithm,
)
from station_inputs import LONLAT, LONLAT_VALUES, get_idw_error, interpolate_idw


@pytest.mark.parametrize("location", [(-986.6, -98.6), (7.1, 451.0), (7.1, 95.0)])
def test_station_with_invalid_degrees_is_skipped_and_logged(location):
    stations = make_points(
        [*LONLAT[:4], location, *LONLAT[4:]],
        "EPSG:4326",
        v=[*map(str, LONLAT_VALUES[:4]), "broken", *map(str, LONLAT_VALUES[4:])],
        name=[*"ABCD", "Lost", *"EFGHI"],
    )
    log = LogFeedback()
    expected = interpolate_idw(make_points(LONLAT, "EPSG:4326", v=LONLAT_VALUES))
    np.testing.assert_array_equal(interpolate_idw(stations, log), expected)
    assert f"row 5 (name 'Lost') at ({location[0]:g}, {location[1]:g})" in log.text
    assert "missing" not in log.text


def test_station_outside_projection_domain_is_skipped_and_logged():
    (xy, values), log = make_scatter(12), LogFeedback()
    stations = make_points([*xy, (5.05e9, 5e6)], v=[*values.tolist(), 99])
    actual = interpolate_idw(stations, log, PIXEL_SIZE=500)
    np.testing.assert_array_equal(
        actual, interpolate_idw(make_points(xy, v=values), PIXEL_SIZE=500)
    )
    assert "row 13 at (5050000000, 5000000)" in log.text


def test_layer_with_wrong_crs_or_axis_order_is_rejected():
    projected = make_points([*make_scatter(6)[0], *LONLAT[:3]], "EPSG:4326", v=LONLAT_VALUES)
    assert "6 of its 9 points" in get_idw_error(projected)
    # With all nine stations swapped, only the three west of 90° W have an invalid latitude.
    lonlat = np.column_stack([np.linspace(-96, -76, 9), [35, 40, 38] * 3])
    assert "axis order" in get_idw_error(make_points(lonlat[:, ::-1], "EPSG:4326", v=LONLAT_VALUES))
    # Two swapped stations are skipped, and the layer is accepted.
    lonlat[:2], log = lonlat[:2, ::-1].copy(), LogFeedback()
    interpolate_idw(make_points(lonlat, "EPSG:4326", v=LONLAT_VALUES), log)
    assert "2 point(s) at impossible coordinates" in log.text


def test_attributes_of_features_without_geometry_are_ignored(tmp_path):
    xy, values = make_scatter(24)
    geometries = [f"POINT({x} {y})" for x, y in xy.tolist()]
    columns = {"v": values, "h": xy[:, 0] % 97, "t": [1, 2] * 12, "f": [1, 1, 2, 2, 3, 3] * 4}
    columns = {name: [str(cell) for cell in cells] for name, cells in columns.items()}
    header_columns = {
        name: ["Survey of 2020", name.upper(), *cells] for name, cells in columns.items()
    }
    parameters = {"FIELDS": ["v"], "COVARIATE_FIELDS": ["h"], "TIME_FIELD": "t", "FOLD_FIELD": "f"}
    header_layer = make_layer("Point", [None, None, *geometries], UTM, **header_columns)
    clean_layer = make_layer("Point", geometries, UTM, **columns)
    log, model_path = LogFeedback(), tmp_path / "m.json"
    actual = run_algorithm(
        "kriging", log, INPUT=header_layer, OUTPUT_MODEL=model_path, **parameters
    )
    expected = run_algorithm(
        "kriging", INPUT=clean_layer, OUTPUT_MODEL=tmp_path / "clean.json", **parameters
    )
    assert actual["RMSE"] == expected["RMSE"]
    assert re.findall(r"\d+ \S+ .*skipped", log.text) == ["2 feature(s) without a location skipped"]
    results = (
        run_algorithm("predictfeatures", MODEL=model_path, INPUT=layer, OUTPUT=TEMPORARY)
        for layer in (header_layer, clean_layer)
    )
    actual_values, expected_values = (
        read_column(result["OUTPUT"], "predicted") for result in results
    )
    np.testing.assert_array_equal(actual_values, [np.nan, np.nan, *expected_values])
