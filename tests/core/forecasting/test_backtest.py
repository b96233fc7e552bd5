"""Forecasts and backtests on series with a known optimal forecast."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from time_steps_data import make_time_steps

from fuzzysurface.core.catalogue import METHODS
from fuzzysurface.core.data.variables import Variable
from fuzzysurface.core.forecasting import backtest
from fuzzysurface.core.forecasting.backtest import compute_forecast, run_backtest
from fuzzysurface.core.forecasting.forecaster import TimeSeries
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.surface import Recipe

FAST_RECIPE = Recipe(
    METHODS["fuzzyneural"](memberships=4, bootstraps=4, consensus=0.5, max_neurons=40)
)
STEP_COUNT = 480
MONTHS = np.arange("1980-01", "2020-01", dtype="M8[M]").astype(str)
SEASONAL_CYCLE = 5 * np.sin(np.arange(STEP_COUNT) * np.pi / 6)
NOISE, PREDICTOR = np.random.default_rng(0).normal(size=(2, STEP_COUNT))
ANOMALY = lfilter([1], [1, -0.7], NOISE)


@pytest.fixture(autouse=True)
def no_regression_baselines(monkeypatch):
    """Disable the regression baselines, which are slow to fit."""
    monkeypatch.setattr(backtest, "REGRESSION_BASELINES", {})


def make_series(values, selection=slice(None), times=MONTHS, **predictors):
    steps = make_time_steps(times[selection])
    expanded_predictors = {
        name: steps.expand_to_steps(column[selection]) for name, column in predictors.items()
    }
    return TimeSeries(
        Variable("v"), steps, steps.expand_to_steps(values[selection]), expanded_predictors
    )


def backtest_series(series, horizon=2):
    return run_backtest(FAST_RECIPE, series, horizon, 0.3, 0, Progress())


@pytest.mark.parametrize("missing_fraction", [0, 0.25])
def test_rmse_is_close_to_true_model_with_or_without_gaps(missing_fraction):
    series = make_series(
        SEASONAL_CYCLE + ANOMALY, np.random.default_rng(1).random(STEP_COUNT) >= missing_fraction
    )
    result = backtest_series(series)
    anomaly = (
        series.values[:-2] - SEASONAL_CYCLE[series.observed_indices[0] :][: len(series.values) - 2]
    )
    for lead_time, score in enumerate(result.model_validations, 1):
        errors = (
            anomaly[result.last_training_step + lead_time :]
            - 0.7**lead_time * anomaly[result.last_training_step : -lead_time]
        )
        assert score.validation.scores.value_count == np.isfinite(errors).sum()
        assert score.validation.scores.rmse == pytest.approx(np.nanmean(errors**2) ** 0.5, rel=0.07)
        assert 0.82 < score.validation.coverage < 0.97
    for baseline in ("Monthly climatology", "Persistence"):
        assert (
            result.compute_rmse_by_lead_time("Forecast")
            < result.compute_rmse_by_lead_time(baseline)
        ).all()


def test_forecast_is_independent_of_values_after_origin():
    series = make_series(SEASONAL_CYCLE + ANOMALY, other=PREDICTOR)
    original = backtest_series(series)
    future_mask = np.arange(len(series.values)) > original.last_training_step + 5
    perturbed_predictors = {"other": series.predictors["other"] - 9 * future_mask}
    perturbed = backtest_series(
        replace(series, values=series.values + 50 * future_mask, predictors=perturbed_predictors)
    )
    for method, scores in original.validations.items():
        for original_score, perturbed_score in zip(scores, perturbed.validations[method]):
            for attribute in ("predicted", "lower", "upper"):
                expected, actual = (
                    getattr(original_score.validation, attribute),
                    getattr(perturbed_score.validation, attribute),
                )
                np.testing.assert_allclose(expected[:6], actual[:6], rtol=1e-12)
    assert (
        original.model_validations[0].validation.predicted[6]
        != perturbed.model_validations[0].validation.predicted[6]
    )


def test_leading_predictor_reduces_rmse_only_within_its_lead_time():
    values = SEASONAL_CYCLE + np.roll(PREDICTOR, 1) + 0.1 * NOISE
    one_step_rmse, two_step_rmse = backtest_series(
        make_series(values, other=PREDICTOR)
    ).compute_rmse_by_lead_time("Forecast")
    assert one_step_rmse < 0.35
    assert two_step_rmse > 0.95 * PREDICTOR[337:].std()


def test_forecast_captures_nonlinear_predictor_effect():
    values = SEASONAL_CYCLE + 2 * np.abs(np.roll(PREDICTOR, 1)) + 0.1 * NOISE
    result = backtest_series(make_series(values, other=PREDICTOR), 1)
    assert result.compute_rmse_by_lead_time("Forecast") < 0.6 * result.compute_rmse_by_lead_time(
        "Monthly climatology"
    )


def test_forecast_follows_linear_trend():
    result = backtest_series(make_series(SEASONAL_CYCLE + NOISE + np.arange(STEP_COUNT) / 100))
    assert (result.compute_rmse_by_lead_time("Forecast") < 1.2).all()
    assert (result.compute_rmse_by_lead_time("Monthly climatology") > 2).all()


def test_hourly_forecast_follows_daily_cycle():
    hours = np.arange("2020-01-01T00", "2020-01-21T00", dtype="M8[h]").astype("M8[s]").astype(str)
    values = 5 * np.sin(np.arange(STEP_COUNT + 2) * np.pi / 12)
    forecast = compute_forecast(
        FAST_RECIPE, make_series(values[:-2] + 0.1 * NOISE, times=hours), 2, Progress()
    )
    np.testing.assert_allclose(forecast.estimates[0], values[-2:], atol=0.1)


def test_constant_series_has_constant_forecast():
    forecast = compute_forecast(FAST_RECIPE, make_series(np.full(STEP_COUNT, 3.0)), 1, Progress())
    np.testing.assert_allclose(forecast.estimates[:, 0], [3, 3, 3, 0], atol=1e-9)
