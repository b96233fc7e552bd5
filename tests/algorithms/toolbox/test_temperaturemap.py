"""The `temperaturemap` algorithm: series reports and derived terrain covariates."""

from pathlib import Path

import numpy as np
import pytest
import series
from gis import (
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_points,
    read_column,
    read_raster,
    run_algorithm,
    run_expecting_error,
    run_surface,
    write_raster,
)
from station_series import (
    COMPLETE_TABLE,
    DAYS,
    DEM,
    ELEVATIONS,
    INCOMPLETE_TABLE,
    XY,
    make_long_layer,
)

from fuzzysurface.core.modelfile import SavedModel


@pytest.fixture(scope="module")
def dem_path(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("dem") / "dem.tif", DEM)


@pytest.mark.slow
def test_log_and_report_summarise_daily_series_by_month(dem_path):
    log = LogFeedback()
    for method in ("auto", "idw"):
        parameters = {"TIME_FIELD": "day", "COVARIATES": [dem_path], "METHOD": method, "FOLDS": 2}
        result = run_algorithm(
            "temperaturemap",
            log,
            INPUT=make_long_layer(INCOMPLETE_TABLE),
            FIELDS=["v"],
            OUTPUT_REPORT=TEMPORARY,
            **parameters,
        )
        report = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
        assert "<td>2024-01</td>" in report
        assert sum(day in report + log.text for day in DAYS) < 10


def test_saved_model_recomputes_terrain_covariates_from_dem(dem_path, tmp_path):
    model_path = tmp_path / "model.json"
    expected = run_surface(
        "temperaturemap",
        make_long_layer(INCOMPLETE_TABLE),
        TIME_FIELD="day",
        COVARIATES=[dem_path],
        OUTPUT_MODEL=model_path,
    )
    assert SavedModel.load(model_path).surface.covariates[1].name == "valley_depth"
    parameters = {"MODEL": model_path, "COVARIATES": [dem_path], "OUTPUT": TEMPORARY}
    raster = run_algorithm("predictraster", **parameters)["OUTPUT"]
    np.testing.assert_allclose(read_raster(raster).values, expected, atol=1e-5)
    first_cell_centre = make_points([ORIGIN + np.array([125, 9875])], day=DAYS[:1])
    features = run_algorithm("predictfeatures", INPUT=first_cell_centre, **parameters)["OUTPUT"]
    assert read_column(features, "predicted") == pytest.approx(expected[0, 0, 0], abs=1e-4)
    message = run_expecting_error("predictraster", MODEL=model_path, OUTPUT=TEMPORARY)
    assert "uses 1 covariate(s) (dem)" in message


def test_stations_outside_dem_are_retained_with_terrain_covariates(tmp_path):
    log, partial_dem_path = LogFeedback(), write_raster(tmp_path / "west.tif", DEM[:, :30])
    parameters = {"COVARIATES": [partial_dem_path], "COVARIATE_FIELDS": ["elev"], "FOLDS": 0}
    stations = make_points(XY, v=COMPLETE_TABLE[20], elev=ELEVATIONS)
    run_algorithm("temperaturemap", log, INPUT=stations, FIELDS=["v"], **parameters)
    assert "40 values at 40 locations" in log.text


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_terrain_covariates_meet_rmse_targets_in_turkey_and_colorado():
    assert series.score_temperature_map("turkey") <= 0.77
    baseline_rmse = series.score_temperature_map("colorado", TERRAIN=False)
    assert series.score_temperature_map("colorado") <= baseline_rmse
