"""Parsing of value fields: missing, censored, trace and duplicate values."""

import re

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    LogFeedback,
    make_points,
    read_column,
    read_rows,
    run_algorithm,
    run_expecting_error,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from scattered_samples import (
    GRID_XY,
    NOISY_VALUES,
    XY,
    parametrize_methods,
)
from session import load_csv_points


@parametrize_methods
def test_missing_value_excludes_row_from_its_field_only(method):
    bands = run_surface(
        method,
        make_points(XY, v=NOISY_VALUES, w=[None, *NOISY_VALUES[1:].tolist()]),
        FIELDS=["v", "w"],
        **FAST_PARAMETERS[method],
    )
    np.testing.assert_allclose(
        bands[0],
        run_surface(method, make_points(XY, v=NOISY_VALUES), **FAST_PARAMETERS[method])[0],
        atol=1e-4,
    )
    np.testing.assert_allclose(
        bands[1],
        run_surface(method, make_points(XY[1:], v=NOISY_VALUES[1:]), **FAST_PARAMETERS[method])[0],
        atol=1e-2,
    )


def test_text_and_censored_values_match_numeric_equivalents():
    text_values = ["12.5", " 12,5 ", ",7", "1.234,5", "−3", "<0.5", ">1000", "NA", "null", "-"]
    numeric_values, log = [12.5, 12.5, 0.7, 1234.5, -3, 0.25, 1000, None, None, None], LogFeedback()
    np.testing.assert_array_equal(
        run_surface("idw", make_points(XY[:10], v=text_values), log),
        run_surface("idw", make_points(XY[:10], v=numeric_values)),
    )
    assert "censored value(s) are below a limit" in log.text


@pytest.mark.slow
@parametrize_methods
@pytest.mark.parametrize("separation", [0, 1e-6])
def test_duplicates_are_merged_and_assigned_to_same_fold(method, separation):
    duplicated_points = make_points(
        np.vstack([XY, XY + separation]), v=np.concatenate([NOISY_VALUES - 1, NOISY_VALUES + 1])
    )
    np.testing.assert_allclose(
        run_surface(method, duplicated_points, **FAST_PARAMETERS[method]),
        run_surface(method, make_points(XY, v=NOISY_VALUES), **FAST_PARAMETERS[method]),
        atol=1e-3,
    )
    residuals = run_algorithm(
        method,
        INPUT=duplicated_points,
        FIELDS=["v"],
        FOLDS=2,
        OUTPUT_RESIDUALS=TEMPORARY,
        **FAST_PARAMETERS[method],
    )["OUTPUT_RESIDUALS"]
    first, second = read_column(residuals, "predicted").reshape(2, -1)
    np.testing.assert_array_equal(first, second)


def test_rejects_empty_field_and_empty_layer():
    assert "'w' has no usable" in run_expecting_error(
        "idw",
        INPUT=make_points(XY, v=NOISY_VALUES, w=[None] * 60),
        FIELDS=["v", "w"],
        OUTPUT=TEMPORARY,
    )
    assert "no points" in run_expecting_error(
        "idw", INPUT=make_points(np.zeros((0, 2)), v=[]), FIELDS=["v"], OUTPUT=TEMPORARY
    )


def test_duplicate_directions_merge_to_circular_mean():
    duplicated_points = make_points([XY[0], XY[0]], v=[350, 20])
    np.testing.assert_allclose(
        run_surface("idw", duplicated_points, QUANTITY="direction"), 5, atol=1e-3
    )


@pytest.mark.parametrize("trace", ["T", "tr", "Ip", "ND", "BDL", "<LOD"])
def test_trace_values_are_read_as_zero(trace):
    log = LogFeedback()
    surface = run_surface("auto", make_points(GRID_XY, v=[trace] * 6 + ["0", "8", "12"]), log)
    np.testing.assert_array_equal(
        surface, run_surface("auto", make_points(GRID_XY, v=[0] * 7 + [8, 12]))
    )
    assert 1 < surface.mean() < 2.6
    assert "6 trace value(s) read as 0" in log.text


def test_detection_limit_is_parsed_and_logged():
    log = LogFeedback()
    surface = run_surface("idw", make_points(GRID_XY, v=["ND<10"] * 6 + ["30", "18", "12"]), log)
    np.testing.assert_array_equal(
        surface, run_surface("idw", make_points(GRID_XY, v=["<10"] * 6 + ["30", "18", "12"]))
    )
    assert 0 < surface.min() < 10
    assert "a non-negative variable, never below 0, with detection limits 10" in log.text


@pytest.mark.parametrize(
    "values",
    [
        [-10, -10, 12, -10, -10, 15, -10, 11, 25],
        [-1, 0, 0, 0, 0, 12, 0, 25, 60],
        [-1, 7, 8, 6, 7, 8, 7, 6, 8],
    ],
)
def test_rejects_negative_code_and_lists_three_interpretations(values):
    samples, code = make_points(GRID_XY, v=values), str(values[0])
    message = run_expecting_error("auto", INPUT=samples, FIELDS=["v"], OUTPUT=TEMPORARY)
    assert re.search(f"contains {code}, .*MISSING_VALUES.*TRACE_VALUES.*QUANTITY", message)
    missing, trace, real = (
        run_surface("idw", samples, **parameters)
        for parameters in ({"MISSING_VALUES": code}, {"TRACE_VALUES": code}, {"QUANTITY": "any"})
    )
    assert missing.mean() > trace.mean() > real.mean()
    assert real.min() < 0 <= trace.min()


def read_observed_values(values, **parameters):
    result = run_algorithm(
        "idw",
        INPUT=make_points(XY[: len(values)], v=values),
        FIELDS=["v"],
        FOLDS=2,
        SUSPECTS="keep",
        OUTPUT_RESIDUALS=TEMPORARY,
        **parameters,
    )
    return read_column(result["OUTPUT_RESIDUALS"], "observed")


@pytest.mark.parametrize(
    ("value", "parameters"),
    [
        *((value, {"UNIT": "mg/kg"}) for value in (999, 6666, 9990)),
        (99.9, {"UNIT": "mm"}),
        (9999, {"UNIT": "mg/kg", "MISSING_VALUES": "none"}),
        (-99, {"MISSING_VALUES": "none"}),
    ],
)
def test_real_value_that_resembles_a_code_is_kept(value, parameters):
    assert value in read_observed_values([value, *NOISY_VALUES[:20].tolist()], **parameters)


def test_qualified_results_map_as_censored_and_measured_values():
    qualified = ["0.5 U", "1.2 J", "0.5 UJ", "3 B", "9 R", "Not Reported", "4", "6", "2"]
    plain = ["<0.5", "1.2", "<0.5", "3", "", "", "4", "6", "2"]
    np.testing.assert_array_equal(
        run_surface("idw", make_points(GRID_XY, v=qualified), MISSING_VALUES="Not reported"),
        run_surface("idw", make_points(GRID_XY, v=plain)),
    )


def test_nd_among_temperatures_without_unit_is_ambiguous(shared):
    stations = read_rows(load_csv_points(shared / "data/turkey/tmean_wide.csv", "lon", "lat"))
    lonlat = np.array([(row["lon"], row["lat"]) for row in stations])
    samples = make_points(lonlat, "EPSG:4326", v=["ND"] * 3 + [str(r["jul"]) for r in stations[3:]])
    message = run_expecting_error("idw", INPUT=samples, FIELDS=["v"], OUTPUT=TEMPORARY)
    assert re.search("'ND' .*MISSING_VALUES.*TRACE_VALUES", message)


def test_ambiguous_covariate_code_is_refused_only_without_a_raster(tmp_path):
    samples = make_points(XY, v=NOISY_VALUES, h=[9999.0] + [500.0] * 59)
    parameters = {"INPUT": samples, "FIELDS": ["v"], "COVARIATE_FIELDS": ["h"], "FOLDS": 0}
    parameters["OUTPUT_MODEL"] = tmp_path / "model.json"
    assert "'h' contains 9999" in run_expecting_error("kriging", **parameters)
    log, dem = LogFeedback(), write_raster(tmp_path / "dem.tif", np.full((40, 40), 500.0))
    run_algorithm("kriging", log, COVARIATES=[dem], **parameters)
    assert "1 value(s) of 9999 read as missing" in log.text
    assert "at 60 locations" in log.text


@pytest.mark.parametrize(
    ("cells", "is_suggested"),
    [
        (["2020-01-15", "2020-02-15"], True),
        (["Jan", "Feb"], True),
        ([2019, 2020], True),
        ([0, 12], False),
        ([45120.5, 45121.3], False),
        (["north", "south"], False),
    ],
)
def test_duplicates_warning_suggests_only_fields_of_times(cells, is_suggested):
    log = LogFeedback()
    run_surface("idw", make_points(np.repeat(GRID_XY, 2, 0), v=range(18), other=cells * 9), log)
    assert "9 duplicate value(s)" in log.text
    assert ("differ in field 'other'" in log.text) == is_suggested
