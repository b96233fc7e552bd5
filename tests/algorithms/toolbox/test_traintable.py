"""Tests of the `traintable` algorithm: forecasts, lags and baselines of a time series."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    LogFeedback,
    make_table,
    read_column,
    read_rows,
    run_algorithm,
    run_expecting_error,
)
from qgis.core import QgsProcessingUtils

FAST_PARAMETERS = {"MEMBERSHIPS": "2", "BOOTSTRAPS": 4, "CONSENSUS": 0.5}
DATES = np.arange("2000-01", "2010-01", dtype="M8[M]").astype(str)
MONTH = np.arange(120) % 12 + 1
RNG = np.random.default_rng(0)
PRECIPITATION = np.maximum((1.1 + np.cos(MONTH * np.pi / 6)) * RNG.gamma(3, 30, 120) - 10, 0)
CLOUD_COVER = PRECIPITATION + RNG.normal(size=120)


def make_parameters(row_selection=slice(None), precipitation=PRECIPITATION):
    """Return `traintable` parameters for the rows of the monthly series in `row_selection`."""
    columns = {"date": DATES, "month": MONTH, "precipitation": precipitation, "cloud": CLOUD_COVER}
    layer = make_table(**{name: values[row_selection] for name, values in columns.items()})
    return {"INPUT": layer, "FIELD": "precipitation", "ORDER_FIELD": "date", **FAST_PARAMETERS}


def approximate_rmse(errors):
    return pytest.approx(np.sqrt(np.mean(errors**2)))


def compute_monthly_normals(month_count):
    return np.tile(PRECIPITATION[:month_count].reshape(-1, 12).mean(axis=0), 10)


def test_forecast_with_default_outputs_reports_scores_intervals_and_baselines(tmp_path):
    log = LogFeedback()
    outputs = dict.fromkeys(("OUTPUT", "OUTPUT_FORECAST", "OUTPUT_MODEL"), TEMPORARY)
    parameters = make_parameters(RNG.permutation(120)) | {"PREDICTORS": ["cloud"], "HORIZON": 6}
    result = run_algorithm(
        "traintable", log, OUTPUT_REPORT=tmp_path / "r.html", **parameters, **outputs
    )
    scores = {(row["method"], row["step"]): row for row in read_rows(result["OUTPUT"])}
    assert len(scores) == 36
    for step in range(1, 7):
        assert scores["Persistence", step]["rmse"] == approximate_rmse(
            PRECIPITATION[83 + step :] - PRECIPITATION[83:-step]
        )
        assert scores["Monthly climatology", step]["rmse"] == approximate_rmse(
            (PRECIPITATION - compute_monthly_normals(84))[83 + step :]
        )
        # Leakage of 'cloud' from the target row would give an RMSE of about 1.
        assert 20 < scores["Forecast", step]["rmse"] < scores["Persistence", step]["rmse"]
        assert scores["Forecast", step]["coverage"] > 0.7
    forecast = result["OUTPUT_FORECAST"]
    assert [row["time"] for row in read_rows(forecast)] == [
        f"2010-0{month}" for month in range(1, 7)
    ]
    lower, mean, upper = (
        read_column(forecast, name) for name in ("lower90", "predicted", "upper90")
    )
    assert ((lower >= 0) & (lower <= mean) & (mean <= upper)).all()
    assert read_column(forecast, "std_error")[0] > 3 * read_column(forecast, "std_error")[5]
    np.testing.assert_allclose(read_column(forecast, "normal"), compute_monthly_normals(120)[:6])
    assert not result.get("OUTPUT_MODEL")
    assert "No model was saved" in log.text
    report = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "2010-06" in report
    for method in {method for method, _ in scores} - {"Forecast"}:
        baseline_error, forecast_error = (
            sum(row["mse"] * row["count"] for key, row in scores.items() if key[0] == name)
            for name in (method, "Forecast")
        )
        for text in (log.text, report):
            assert (f"{method} did better" in text) == (baseline_error < forecast_error)


def test_forecast_is_same_for_missing_rows_null_values_and_month_field():
    retained_mask = ~np.isin(np.arange(120), [7, 40, 41, 100, 118])
    missing_rows, null_values = (
        make_parameters(retained_mask),
        make_parameters(precipitation=np.where(retained_mask, PRECIPITATION, None)),
    )
    undated = missing_rows | {"ORDER_FIELD": None, "PREDICTORS": ["month"]}
    expected, *actual = (
        read_column(
            run_algorithm(
                "traintable", HORIZON=1, TEST_FRACTION=0, OUTPUT_FORECAST=TEMPORARY, **parameters
            )["OUTPUT_FORECAST"],
            "predicted",
        )
        for parameters in (missing_rows, null_values, undated)
    )
    np.testing.assert_allclose(actual, [expected, expected], rtol=1e-6)


def test_concurrent_predictors_produce_estimates_and_no_forecast():
    log = LogFeedback()
    outputs = {"OUTPUT": TEMPORARY, "OUTPUT_FORECAST": TEMPORARY}
    result = run_algorithm(
        "traintable", log, PREDICTORS=["month", "cloud"], **make_parameters(), **outputs
    )
    scores = {row["method"]: row["rmse"] for row in read_rows(result["OUTPUT"])}
    assert scores["Persistence"] == approximate_rmse(PRECIPITATION[84:] - PRECIPITATION[83:-1])
    assert scores["Monthly climatology"] == approximate_rmse(
        (PRECIPITATION - compute_monthly_normals(84))[84:]
    )
    assert "not a forecast: each value is estimated from the same row's cloud." in log.text
    assert not result.get("OUTPUT_FORECAST")


def test_lags_log_missing_time_steps_without_concurrent_predictor_warning():
    log = LogFeedback()
    run_algorithm(
        "traintable", log, PREDICTORS=["month"], LAGS=1, **make_parameters(np.arange(120) != 50)
    )
    assert "not a forecast" not in log.text
    assert "skips 1 time step(s)" in log.text


def test_unordered_rows_have_no_persistence_baseline():
    parameters = make_parameters() | {
        "ORDER_FIELD": None,
        "PREDICTORS": ["cloud"],
        "OUTPUT": TEMPORARY,
    }
    assert len(read_rows(run_algorithm("traintable", **parameters)["OUTPUT"])) == 4


@pytest.mark.parametrize("method", ["fuzzyneural", "takagisugeno", "anfis", "fuzzygenetic"])
def test_shuffled_series_is_split_chronologically_and_uses_lags(tmp_path, method):
    rng = np.random.default_rng(0)
    day = rng.permutation(120)
    flow = np.sin(day / 3) + rng.normal(0, 0.02, 120)
    layer = make_table(day=[str(np.datetime64("2020-01-01") + offset) for offset in day], flow=flow)
    result = run_algorithm(
        "traintable",
        INPUT=layer,
        FIELD="flow",
        ORDER_FIELD="day",
        LAGS=2,
        METHOD=method,
        GENERATIONS=10,
        OUTPUT=TEMPORARY,
        OUTPUT_MODEL=tmp_path / "m.json",
    )
    assert [row["method"] for row in read_rows(result["OUTPUT"])][1:] == [
        "Linear regression",
        "Gaussian process",
        "Multilayer perceptron",
        "Monthly climatology",
        "Persistence",
    ]
    assert read_column(result["OUTPUT"], "rmse")[:4].max() < 0.12
    predicted = read_column(
        run_algorithm(
            "predictfeatures", MODEL=result["OUTPUT_MODEL"], INPUT=layer, OUTPUT=TEMPORARY
        )["OUTPUT"],
        "predicted",
    )
    np.testing.assert_array_equal(np.isnan(predicted), day < 2)
    assert result["MSE"] == pytest.approx(np.mean((predicted - flow)[day >= 85] ** 2))


def test_unavailable_output_is_rejected_unless_temporary(tmp_path):
    model = tmp_path / "m.json"
    model.write_text("existing content")
    assert "Leave 'Model' (OUTPUT_MODEL)" in run_expecting_error(
        "traintable", HORIZON=1, OUTPUT_MODEL=model, **make_parameters()
    )
    assert model.read_text() == "existing content"
    table_file = tmp_path / "f.csv"
    assert "requires 'Steps to forecast'" in run_expecting_error(
        "traintable", LAGS=1, OUTPUT_FORECAST=table_file, **make_parameters()
    )
    temporary_path = QgsProcessingUtils.generateTempFilename("m.json")
    assert (
        run_algorithm("traintable", HORIZON=1, OUTPUT_MODEL=temporary_path, **make_parameters())[
            "RMSE"
        ]
        > 0
    )


@pytest.mark.parametrize(
    ("row_selection", "overrides", "expected_message"),
    [
        (slice(20), {}, "needs 18"),
        (slice(1), {}, "a series needs 2"),
        (slice(0), {"ORDER_FIELD": None}, "no usable values"),
        (slice(None), {"HORIZON": 40}, "37 step(s) apart"),
        (np.arange(130) % 120, {}, "repeats"),
        (slice(None), {"TRANSFORM": "log"}, "log transform cannot be used"),
        (PRECIPITATION < 360, {"QUANTITY": "direction"}, "directions"),
        (slice(None), {"MINIMUM": 5, "MAXIMUM": 1}, "must be below"),
    ],
)
def test_invalid_forecast_input_is_rejected(row_selection, overrides, expected_message):
    assert expected_message in run_expecting_error(
        "traintable", **{"HORIZON": 2, **make_parameters(row_selection), **overrides}
    )
