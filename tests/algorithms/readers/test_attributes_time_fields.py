"""Time fields of long-format tables, and models with one band per time step."""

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
)
from method_settings import FAST_PARAMETERS

XY, SMOOTH = make_scatter(30)
DATES = ["2024-02-15", "2023-12-15", "2024-01-15"]
GRID_PARAMETERS = {"EXTENT": EXTENT, "PIXEL_SIZE": 500, "OUTPUT": TEMPORARY}


def make_long_table(offsets=(20, 0, 10), **times):
    values = (SMOOTH[:, None] + np.array(offsets)).ravel()
    return make_points(
        np.repeat(XY, 3, 0), v=values, **{name: cells * 30 for name, cells in times.items()}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "names"),
    [
        ({"when": DATES}, sorted(DATES)),
        ({"when": [45337, 45275, 45306]}, sorted(DATES)),
        ({"year": [2024, 2023, 2024], "month": [2, 12, 1], "day": [15] * 3}, sorted(DATES)),
        ({"year": [2024, 2023, 2024], "month": [2, 12, 1]}, ["2023-12", "2024-01", "2024-02"]),
        ({"campaign": [3, 1, 2]}, ["1", "2", "3"]),
        ({"season": ["JJA", "DJF", "MAM"]}, ["DJF", "MAM", "JJA"]),
    ],
)
def test_bands_are_named_sorted_and_matched_by_time(times, names, tmp_path):
    table, model = make_long_table(**times), tmp_path / "model.json"
    result = run_algorithm(
        "kriging",
        INPUT=table,
        FIELDS=["v"],
        TIME_FIELD=list(times),
        OUTPUT_MODEL=model,
        **GRID_PARAMETERS,
    )
    raster = read_raster(result["OUTPUT"])
    assert raster.names == names
    np.testing.assert_allclose(np.diff(raster.values, axis=0), 10, atol=1e-3)
    output = run_algorithm("predictfeatures", MODEL=model, INPUT=table, OUTPUT=TEMPORARY)["OUTPUT"]
    np.testing.assert_allclose(
        read_column(output, "predicted"), read_column(output, "v"), atol=1e-3
    )


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_month_names_numbers_and_dates_give_same_surface(method):
    named, numbered, dated = (
        run_surface(
            method, make_long_table(month=cells), TIME_FIELD="month", **FAST_PARAMETERS[method]
        )
        for cells in (
            ["Jul", "JANUARY", "apr"],
            ["07", "1", "4"],
            ["2020-07-01", "2020-01-01", "2020-04-01"],
        )
    )
    np.testing.assert_array_equal(named, numbered)
    np.testing.assert_array_equal(named, dated)


def test_test_layer_is_scored_on_matching_time_step():
    xy, values = make_scatter(15, seed=4)
    settings = {"INPUT": make_long_table(when=DATES), "FIELDS": ["v"], "TIME_FIELD": "when"}
    series_result = run_algorithm(
        "kriging", TEST=make_points(xy, v=values + 10, when=["15/01/2024"] * 15), **settings
    )
    single_step_result = run_algorithm(
        "kriging", INPUT=make_points(XY, v=SMOOTH), FIELDS=["v"], TEST=make_points(xy, v=values)
    )
    assert series_result["RMSE"] == pytest.approx(single_step_result["RMSE"], abs=0.05)
    unmatched_points = make_points(xy, v=values, when=["2024-01-16"] * 15)
    assert "'2024-01-16'" in run_expecting_error("kriging", TEST=unmatched_points, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("method", FAST_PARAMETERS)
@pytest.mark.parametrize("offsets", [(20, 0, np.nan), (20, np.nan, 10)], ids=["second", "first"])
def test_time_step_without_values_gives_empty_band(method, offsets, tmp_path):
    log, empty_index = LogFeedback(), 1 if np.isnan(offsets[2]) else 0
    result = run_algorithm(
        method,
        log,
        INPUT=make_long_table(offsets, when=DATES),
        FIELDS=["v"],
        TIME_FIELD="when",
        FOLDS=2,
        OUTPUT_ERROR=TEMPORARY,
        OUTPUT_MODEL=tmp_path / "model.json",
        **GRID_PARAMETERS,
        **FAST_PARAMETERS[method],
    )
    prediction = run_algorithm("predictraster", MODEL=result["OUTPUT_MODEL"], OUTPUT=TEMPORARY)
    for raster in map(
        read_raster, (result["OUTPUT"], result["OUTPUT_ERROR"], prediction["OUTPUT"])
    ):
        assert raster.names == sorted(DATES)
        assert np.isnan(raster.values).mean(axis=(1, 2)).tolist() == np.eye(3)[empty_index].tolist()
    assert f"are empty: {sorted(DATES)[empty_index]}" in log.text


@pytest.mark.parametrize(
    "algorithm", ["temperaturemap", "compare", "sparsity", "variogram", "trendanalysis"]
)
def test_every_report_lists_empty_time_step(algorithm, tmp_path):
    zones = make_layer("Polygon", [make_box(*ORIGIN, *(ORIGIN + 5000))], name=["south-west"])
    run_algorithm(
        algorithm,
        INPUT=make_long_table((20, np.nan, 10), when=DATES),
        FIELDS=["v"],
        TIME_FIELD="when",
        METHOD="idw",
        METHODS=["idw"],
        ZONES=zones,
        PIXEL_SIZE=500,
        OUTPUT_REPORT=tmp_path / "report.html",
    )
    assert "are empty: 2023-12-15" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "cells", [["jul", "jan", "feb"], [7, 1, 2], ["2020-07-04", "1999-01-31", "2020-02-01"]]
)
def test_time_field_selects_band_of_wide_format_model(cells, tmp_path):
    columns = {
        "tmax_jan": SMOOTH,
        "tmax_jul": SMOOTH + 20,
        "tmin_jan": SMOOTH - 9,
        "tmin_jul": SMOOTH + 5,
    }
    model = tmp_path / "model.json"
    run_algorithm("idw", INPUT=make_points(XY, **columns), FIELDS=list(columns), OUTPUT_MODEL=model)
    query_points = make_points([XY[0]] * 3, when=cells)
    rows = read_rows(
        run_algorithm(
            "predictfeatures", MODEL=model, INPUT=query_points, TIME_FIELD="when", OUTPUT=TEMPORARY
        )["OUTPUT"]
    )
    assert [row["predicted_tmax"] for row in rows] == pytest.approx(
        [SMOOTH[0] + 20, SMOOTH[0], None]
    )
    assert [row["predicted_tmin"] for row in rows] == pytest.approx(
        [SMOOTH[0] + 5, SMOOTH[0] - 9, None]
    )
