"""Interpolation of time series: lapse rates, table formats and time covariates."""

import numpy as np
import planted_errors
import pytest
import series
from gis import (
    TEMPORARY,
    make_points,
    read_raster,
    run_algorithm,
    run_expecting_error,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from station_series import (
    DAYS,
    DEM,
    INCOMPLETE_TABLE,
    LAPSE_RATES,
    STATION_CELLS,
    STATION_MEANS,
    XY,
    estimate_lapse_rates,
    make_long_layer,
)


@pytest.mark.parametrize(
    ("algorithm_id", "overrides"),
    [("auto", {}), ("kriging", {}), ("temperaturemap", {}), ("temperaturemap", {"METHOD": "idw"})],
)
def test_lapse_rate_is_estimated_per_time_step(algorithm_id, overrides, tmp_path):
    dem_path = write_raster(tmp_path / "dem.tif", DEM)
    parameters = {"TIME_FIELD": "day", "COVARIATES": [dem_path], "COVARIATE_FIELDS": ["elev"]}
    bands = run_surface(algorithm_id, make_long_layer(INCOMPLETE_TABLE), **parameters, **overrides)
    np.testing.assert_allclose(estimate_lapse_rates(bands), LAPSE_RATES[:, 0], atol=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("method", FAST_PARAMETERS)
@pytest.mark.parametrize("times", [planted_errors.MONTHS, DAYS[:12]], ids=["months", "days"])
def test_long_and_wide_formats_produce_equal_rasters(method, times):
    fields = {f"t_{time}": values for time, values in zip(times, INCOMPLETE_TABLE)}
    wide_bands = run_surface(
        method, make_points(XY, **fields), FIELDS=list(fields), **FAST_PARAMETERS[method]
    )
    long_bands = run_surface(
        method,
        make_long_layer(INCOMPLETE_TABLE[:12], times),
        TIME_FIELD="day",
        **FAST_PARAMETERS[method],
    )
    np.testing.assert_allclose(wide_bands, long_bands, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "idw", "anfis"])
def test_time_covariate_adds_detail_and_nodata_affects_only_its_time_step(method, tmp_path):
    covariate = (
        3
        * np.sin(np.arange(40) / 1.5 + np.arange(8)[:, None, None])
        * np.cos(np.arange(40)[:, None] / 2)
    )
    rows, columns = STATION_CELLS
    table, model_path = (
        0.2 * STATION_MEANS + 2 * covariate[:, rows, columns],
        tmp_path / "model.json",
    )
    cell_centres = np.column_stack([500_125 + 250 * columns, 5_009_875 - 250 * rows])
    layer = make_points(np.tile(cell_centres, (8, 1)), v=table.ravel(), day=np.repeat(DAYS[:8], 40))
    parameters = {"TIME_FIELD": "day", "SUSPECTS": "keep", "OUTPUT_MODEL": model_path}
    parameters |= FAST_PARAMETERS[method]

    complete_path = write_raster(tmp_path / "complete.tif", covariate)
    bands = run_surface(method, layer, TIME_COVARIATES=[complete_path], **parameters)
    assert np.std(bands - 2 * covariate) < 0.7
    prediction = run_algorithm(
        "predictraster", MODEL=model_path, TIME_COVARIATES=[complete_path], OUTPUT=TEMPORARY
    )
    np.testing.assert_allclose(read_raster(prediction["OUTPUT"]).values, bands, atol=1e-4)
    message = run_expecting_error("predictraster", MODEL=model_path, OUTPUT=TEMPORARY)
    assert "1 time-varying covariate(s) (complete)" in message

    incomplete = covariate.copy()
    incomplete[2, :8, :8], incomplete[5] = np.nan, np.nan
    incomplete_path = write_raster(tmp_path / "incomplete.tif", incomplete)
    bands = run_surface(method, layer, TIME_COVARIATES=[incomplete_path], **parameters)
    assert np.isnan(bands).sum(axis=(1, 2)).tolist() == [0, 0, 64, 0, 0, 0, 0, 0]
    assert np.nanstd(np.delete(bands - 2 * covariate, 5, axis=0)) < 1


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_colorado_series_rmse_is_below_best_reference_method():
    station_rmse, gap_rmse = series.read_best_peer_rmse()["colorado_tmin"]
    for benchmark, reference_rmse in (
        (series.predict_new_stations, station_rmse),
        (series.fill_gaps, gap_rmse),
    ):
        observed, predicted, is_covered = benchmark("colorado_tmin")
        assert series.compute_rmse(observed, predicted) < 0.92 * reference_rmse
        assert 0.85 < is_covered.mean() < 0.95
