"""Backtests on the last rows of a table against the baselines, and forecasts past the last row.

`train_series` fits one model of the values on each row's predictors. `run_backtest` fits one model
of the anomalies for each lead time. Both report a `MethodScore` for each method.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import InputError
from ..evaluation.metrics import AccuracyScores
from ..evaluation.validation import Validation, predict_estimates
from ..numerics.arrays import Array
from ..preprocessing.covariate_selection import CovariateSelection
from ..progress import Progress
from ..samples import Samples
from ..surface import Recipe, TrainingResult
from ..threads import map_parallel
from . import baselines
from .baselines import (
    PERSISTENCE_LABEL,
    REGRESSION_BASELINES,
    find_last_valid_indices,
    predict_baseline,
)
from .forecaster import Forecaster, LeadTimeModel, TimeSeries, find_training_origins

# The fuzzy method's label would mislead: its rules are one ensemble member, and may be dropped.
FORECAST_LABEL = "Forecast"


@dataclass(frozen=True, eq=False)
class MethodScore:
    """One method's predictions of the test rows, and the seconds taken to fit and predict."""

    method: str
    validation: Validation
    seconds: float
    lead_time: int = 0  # in steps; 0 for a prediction from the row's own predictors

    @property
    def scores(self) -> AccuracyScores:
        """The error metrics of `validation`."""
        return self.validation.scores

    @property
    def table_row(self) -> tuple[str, float, float, float, float, float]:
        """The method, RMSE, MSE, MAE, NSE and seconds."""
        s = self.scores
        return self.method, s.rmse, s.rmse**2, s.mae, s.nse, round(self.seconds, 4)


def _score_baselines(
    predictors: Mapping[str, Callable[[], Array]],
    observed: Array,
    progress: Progress,
    circular: bool = False,
    lead_time: int = 0,
) -> Iterator[MethodScore]:
    """Time each of `predictors`, which give no interval, and score it against `observed`."""
    for method in progress.track(list(predictors)):
        start, estimates = time.perf_counter(), np.full((3, len(observed)), np.nan)
        estimates[0] = predictors[method]()
        validation = Validation.of(observed, estimates, circular)
        yield MethodScore(method, validation, time.perf_counter() - start, lead_time)


@dataclass(frozen=True, eq=False)
class SeriesTrainingResult:
    training_result: TrainingResult
    training_row_count: int
    validation: Validation | None
    method_scores: list[MethodScore]  # the recipe's method, then the baselines


@dataclass(frozen=True, eq=False)
class SeriesHistory:
    """The target field in all rows of a table, in time order, even where predictors are missing."""

    values: Array
    months: Array | None
    sample_indices: Array  # the rows that are samples
    has_unique_times: bool  # if False, the previous row is undefined


def train_series(
    recipe: Recipe,
    samples: Samples,
    test_fraction: float,
    seed: int,
    progress: Progress,
    history: SeriesHistory | None = None,
) -> SeriesTrainingResult:
    """Train on the first rows of `samples` (one band, in time order), and test on the remainder.

    `history` adds the climatology and persistence baselines.
    """
    row_count = len(samples)
    training_count = round(row_count * (1 - test_fraction))
    method = recipe.method
    if training_count < method.min_points:
        raise InputError(
            f"Field '{samples.bands[0].name}' has {row_count} complete row(s), of which "
            f"{training_count} would be used for training; {method.label} needs at least "
            f"{method.min_points}. Reduce the test fraction or the number of lags, or remove "
            "predictors with missing values."
        )
    training = samples.take(np.arange(training_count))
    test = samples.take(np.arange(training_count, row_count))
    columns = CovariateSelection.fit(training, forward_selection=False).continuous_indices
    if not columns:
        names = ", ".join(covariate.name for covariate in samples.covariates)
        raise InputError(
            f"Every predictor ({names}) is constant in the training rows. Choose other predictors."
        )
    start = time.perf_counter()
    result = recipe.train(training, progress.create_child(0.8))
    if not len(test):
        return SeriesTrainingResult(result, training_count, None, [])
    circular = samples.variable.is_direction
    estimates = predict_estimates(result.surface, test.sites)[:, 0]
    validation = Validation.of(test.values[0], estimates, circular)
    scores = [MethodScore(method.label, validation, time.perf_counter() - start)]

    x, x_test = (rows.sites.select_covariates(columns).covariates for rows in (training, test))
    predictors: dict[str, Callable[[], Array]] = {
        name: partial(predict_baseline, name, x, training.values[0], x_test, seed)
        for name in REGRESSION_BASELINES
    }
    if history is not None:
        values, months = history.values, history.months
        rows = history.sample_indices[training_count:]
        if not circular:
            past_values = np.where(np.arange(len(values)) < rows[0], values, np.nan)
            label = baselines.get_climatology_label(months)
            predictors[label] = lambda: baselines.compute_monthly_means(past_values, months)[rows]
        if history.has_unique_times:
            lagged = rows - 1
            predictors[PERSISTENCE_LABEL] = lambda: values[find_last_valid_indices(values)[lagged]]
    scores += _score_baselines(predictors, test.values[0], progress.create_child(0.2), circular)
    return SeriesTrainingResult(result, training_count, validation, scores)


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """Scores by method and lead time: the forecast, climatology, persistence, then the others."""

    validations: dict[str, list[MethodScore]]
    last_training_step: int

    @property
    def model_validations(self) -> list[MethodScore]:
        return self.validations[FORECAST_LABEL]

    def pool_validations(self, method: str) -> Validation:
        """Concatenate the results of `method` over all lead times."""
        parts = [score.validation for score in self.validations[method]]
        return Validation(*np.hstack([(v.observed, v.predicted, v.lower, v.upper) for v in parts]))

    def compute_rmse_by_lead_time(self, method: str) -> Array:
        return np.array([result.scores.rmse for result in self.validations[method]])


@dataclass(frozen=True, eq=False)
class Forecast:
    """Forecasts of the steps after the last value, from models that are trained on all rows."""

    models: list[LeadTimeModel]
    steps: Array
    labels: list[str]
    estimates: Array  # (4, steps): the mean, the bounds of the 90% interval, the standard error
    climatology: Array

    @property
    def table_rows(self) -> list[tuple[object, ...]]:
        """The time, lead time, mean, standard error, interval bounds and monthly climatology."""
        rows = np.vstack([self.estimates[[0, 3, 1, 2]], self.climatology]).T.tolist()
        return [(self.labels[step], step + 1, *row) for step, row in enumerate(rows)]


def check_forecast_inputs(recipe: Recipe, series: TimeSeries) -> None:
    """Raise InputError for a circular variable, or a transform that is undefined for anomalies."""
    name = series.variable.name
    if series.variable.is_direction:
        raise InputError(
            f"Field '{name}' contains directions, which cannot be forecast. Forecast the east and "
            "north components or, if the values are not directions, set 'Quantity' (QUANTITY)."
        )
    if recipe.transform not in ("auto", "none"):
        raise InputError(
            f"A forecast is trained on anomalies, which may be negative, so the {recipe.transform} "
            "transform cannot be used. Set 'Transform' (TRANSFORM) to auto. Forecasts of a "
            "non-negative variable are still limited to 0 or more."
        )


def run_backtest(
    recipe: Recipe,
    series: TimeSeries,
    horizon: int,
    test_fraction: float,
    seed: int,
    progress: Progress,
) -> BacktestResult | None:
    """Run rolling-origin validation on the last `test_fraction` of the values; None if empty.

    Origins start at the last training step, so no model is fitted to data after its origin.
    """
    observed = series.observed_indices
    training_count = round(len(observed) * (1 - test_fraction))
    if training_count == len(observed):
        return None
    last_step = int(observed[training_count - 1]) if training_count else -1
    origins = {lead: _find_test_origins(series, last_step, lead) for lead in range(1, horizon + 1)}
    forecaster = Forecaster.fit(recipe, series, last_step)

    def run_task(task: tuple[int, Progress]) -> list[MethodScore]:
        lead_time, step = task
        return _validate_lead_time(forecaster, lead_time, origins[lead_time], seed, step)

    results = list(map_parallel(run_task, zip(origins, progress.split(horizon)), progress))
    return BacktestResult({scores[0].method: list(scores) for scores in zip(*results)}, last_step)


def compute_forecast(
    recipe: Recipe, series: TimeSeries, horizon: int, progress: Progress
) -> Forecast:
    """Train on all of `series`, and forecast `horizon` steps beyond its last value."""
    origin, lead_times = int(series.observed_indices.max(initial=-1)), range(1, horizon + 1)
    for lead_time in lead_times:
        find_training_origins(series, origin, lead_time)  # raises if there are too few pairs
    forecaster = Forecaster.fit(recipe, series, origin)
    tasks = zip(lead_times, progress.split(horizon))
    models = list(map_parallel(lambda task: forecaster.train(*task), tasks, progress))
    predictions = [model.predict(np.array([origin])) for model in models]
    climatology, _, estimates = np.concatenate(predictions, axis=2)
    steps = origin + np.array(lead_times)
    labels = [series.steps.format_label(step) for step in steps]
    return Forecast(models, steps, labels, estimates, climatology[0])


def _find_test_origins(series: TimeSeries, last_training_step: int, lead_time: int) -> Array:
    """Return the test origins. Raise InputError if `lead_time` cannot be trained or tested."""
    find_training_origins(series, last_training_step, lead_time)
    origins = series.find_origins(lead_time)
    if origins[-1] < last_training_step:
        raise InputError(
            f"The test rows of '{series.variable.name}' have no two values {lead_time} step(s) "
            "apart, so this lead time cannot be tested. Reduce 'Steps to forecast' (HORIZON), or "
            "increase the test fraction."
        )
    return origins[origins >= last_training_step]


def _validate_lead_time(
    forecaster: Forecaster, lead_time: int, origins: Array, seed: int, progress: Progress
) -> list[MethodScore]:
    """Score the ensemble and every baseline on the forecasts from `origins`."""
    features, targets, start = forecaster.features, origins + lead_time, time.perf_counter()
    observed = features.series.values[targets]
    model = forecaster.train(lead_time, progress.create_child(0.8))
    climatology, persistence, ensemble = model.predict(origins)
    # Score the baselines unclipped: bounds inferred from the training rows would penalise them.
    climatology[0] = features.monthly_means[targets]
    persistence[0] = features.series.values[origins]

    def build_score(method: str, estimates: Array, seconds: float) -> MethodScore:
        return MethodScore(method, Validation.of(observed, estimates), seconds, lead_time)

    climatology_label = baselines.get_climatology_label(features.series.steps.months)
    scores = [
        build_score(FORECAST_LABEL, ensemble, time.perf_counter() - start),
        build_score(climatology_label, climatology, 0.0),
        build_score(PERSISTENCE_LABEL, persistence, 0.0),
    ]
    x = features.build_unsmoothed_inputs(model.training_origins)
    y = features.compute_anomalies(model.training_origins + lead_time)

    def predict_values(name: str) -> Array:
        anomalies = predict_baseline(name, x, y, features.build_unsmoothed_inputs(origins), seed)
        return forecaster.bounds.clip(features.climatology.to_values(anomalies, targets))

    predictors = {name: partial(predict_values, name) for name in REGRESSION_BASELINES}
    step = progress.create_child(0.2)
    return [*scores, *_score_baselines(predictors, observed, step, lead_time=lead_time)]
