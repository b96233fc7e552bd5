"""Training on a table or station series, and multi-step forecasting of a series."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from qgis.core import QgsProcessing, QgsProcessingFeatureSource, QgsProcessingUtils

from ...core.data.bands import Band
from ...core.data.variables import CONTINUOUS, MAX_COVARIATES, MONTH, Covariate, Variable
from ...core.errors import InputError
from ...core.forecasting.backtest import (
    BacktestResult,
    Forecast,
    SeriesHistory,
    check_forecast_inputs,
    compute_forecast,
    run_backtest,
    train_series,
)
from ...core.forecasting.forecaster import DEFAULT_LAG_COUNT, TimeSeries
from ...core.model.base import Method
from ...core.model.rule_text import RuleFormatter
from ...core.modelfile import SavedModel
from ...core.numerics.arrays import Array
from ...core.parsing.dates import is_month_field
from ...core.parsing.numbers import SentinelCodes
from ...core.parsing.time_steps import Lags, TimeOrder, TimeSteps, sort_rows_by_time
from ...core.samples import Samples
from ...core.sites import Sites
from ...ui.messages.summaries import format_percent, summarise_backtest, summarise_series_result
from ..framework.arguments import Arguments
from ..framework.input_layers import evaluate_as_string
from ..framework.settings import PipelineSettings, ValueSettings
from ..readers.attributes import read_predictor_values
from ..readers.features import FeatureTable, read_features, resolve_field_names
from ..readers.point_dataset import read_variables
from ..writers.diagnostics import log_scores, to_score_outputs
from ..writers.tables import OutputTable
from .context import RunContext
from .recipes import build_recipe

SCORE_COLUMNS = {"method": str, **dict.fromkeys(("rmse", "mse", "mae", "nse", "seconds"), float)}
BACKTEST_COLUMNS = {**SCORE_COLUMNS, "step": int, "count": int, "coverage": float}
FORECAST_COLUMNS = {
    "time": str,
    "step": int,
    **dict.fromkeys(("predicted", "std_error", "lower90", "upper90", "normal"), float),
}


@dataclass(frozen=True)
class TableSettings:
    source: QgsProcessingFeatureSource
    predictors: list[str]
    lags: Lags  # also names the field to predict and the order field
    horizon: int
    test_fraction: float
    values: ValueSettings
    pipeline: PipelineSettings

    @classmethod
    def from_arguments(cls, arguments: Arguments) -> TableSettings:
        source = arguments.get_vector("INPUT").source
        (field,), predictors, ordered = (
            resolve_field_names(source, arguments.get_fields(name))
            for name in ("FIELD", "PREDICTORS", "ORDER_FIELD")
        )
        horizon = arguments.get_integer("HORIZON") or 0
        if horizon and _has_persistent_destination(arguments, "OUTPUT_MODEL"):
            raise InputError(
                "A forecast cannot be saved as a model, because it depends on the latest values of "
                "the series. Leave 'Model' (OUTPUT_MODEL) empty, and run again when there are new "
                "rows."
            )
        if not horizon and _has_persistent_destination(arguments, "OUTPUT_FORECAST"):
            raise InputError(
                "'Forecast' (OUTPUT_FORECAST) requires 'Steps to forecast' (HORIZON). Set how many "
                "steps to forecast, or leave that output empty."
            )
        return cls(
            source,
            predictors,
            Lags(field, arguments.get_integer("LAGS") or 0, "".join(ordered)),
            horizon,
            arguments.get_number("TEST_FRACTION") or 0,
            ValueSettings.from_arguments(arguments),
            PipelineSettings.from_arguments(arguments),
        )


@dataclass(frozen=True, eq=False)
class TableColumns:
    """A table's columns in time order, with NaN for missing values."""

    variable: Variable
    values: Array
    predictors: dict[str, Array]
    order: TimeOrder | None

    @property
    def month_field(self) -> str | None:
        names = (
            n for n, v in self.predictors.items() if _contains_month_numbers(n, v[np.isfinite(v)])
        )
        return next(names, None)

    @property
    def months(self) -> Array | None:
        """Each row's calendar month, from its date or else from a complete month field."""
        if self.order is not None and (dated := self.order.months) is not None:
            return dated
        months = self.predictors.get(self.month_field or "")
        return months if months is not None and np.isfinite(months).all() else None


def _has_persistent_destination(arguments: Arguments, output_name: str) -> bool:
    """Return whether the output has a permanent path. Dialogs and models assign temporary ones."""
    text = evaluate_as_string(arguments.get_value(output_name), arguments.context)
    temporary = ("memory:", QgsProcessingUtils.tempFolder())
    return text not in ("", QgsProcessing.TEMPORARY_OUTPUT) and not text.startswith(temporary)


def compute_row_order(
    run: RunContext, features: FeatureTable, field: str, require_distinct: bool
) -> Array:
    """Return the row indices sorted by `field`, or in input order if `field` is empty."""
    if not field:
        return np.arange(features.feature_count)
    return _read_time_order(run, features, field, require_distinct).row_indices


def _read_time_order(
    run: RunContext, features: FeatureTable, field: str, require_distinct: bool
) -> TimeOrder:
    order = sort_rows_by_time(field, features.attributes[field], require_distinct)
    if skipped := features.feature_count - len(order.row_indices):
        run.log.log_warning(f"Field '{field}': {skipped:,} row(s) without a time skipped.")
    return order


def train_on_table(run: RunContext, settings: TableSettings, method: Method) -> None:
    """Train `method` on the complete rows, and write the test scores, model and report."""
    if not 0 < (count := len(settings.predictors) + settings.lags.lag_count) <= MAX_COVARIATES:
        raise InputError(f"Choose 1 to {MAX_COVARIATES} predictors and lags, not {count}.")
    columns = read_table_columns(run, settings)
    samples, history = _select_complete_rows(run, columns, settings.lags)
    recipe, step = build_recipe(method, settings.pipeline), run.progress.create_child(0.85)
    result = train_series(
        recipe, samples, settings.test_fraction, settings.pipeline.seed, step, history
    )
    trained = result.training_result
    run.log.log_warning(*trained.warnings)
    run.log.log_info(trained.fit.summary)
    if result.validation is not None:
        scores = result.validation.scores
        log_scores(run.log, scores, "test set of the last rows")
        run.results.update(to_score_outputs(scores), MSE=scores.rmse**2)
    for entry in result.method_scores:
        rmse = entry.scores.rmse
        message = f"{entry.method}: RMSE {rmse:.4g}, MSE {rmse**2:.4g}, {entry.seconds:.2f} s"
        run.log.log_info(message)
    formatter = RuleFormatter(samples.variable.name, samples.variable.unit)
    calendar = (columns.month_field, settings.lags.order_field)
    concurrent = [n for n in settings.predictors if n not in calendar and n.lower() != "year"]
    summary = summarise_series_result(result, formatter, concurrent)
    run.log.log_info(summary)
    rows = [(None, entry.table_row) for entry in result.method_scores]
    run.outputs.write_table("OUTPUT", OutputTable(SCORE_COLUMNS, rows))

    saved = SavedModel(trained.surface, summary=trained.fit.summary, lags=settings.lags)
    if run.outputs.is_requested("OUTPUT_MODEL"):
        saved.save(run.outputs.get_staged_path("OUTPUT_MODEL"))
    if run.is_report_requested:
        from ...ui.report.table import build_table_report
        from ..writers.report import explain_saved_model, write_report

        explanations, seed = explain_saved_model(run.transformer, saved), settings.pipeline.seed
        page = build_table_report(result, samples, explanations, formatter, summary, seed)
        write_report(run.log, run.outputs, page)


def read_table_columns(run: RunContext, settings: TableSettings) -> TableColumns:
    """Read the target field and the predictors in time order, with missing-value codes as NaN."""
    predictors, lags, field = settings.predictors, settings.lags, settings.lags.field
    if field in predictors:
        raise InputError(
            f"Field '{field}' cannot predict itself. "
            "Remove it from the predictors; lags give its earlier values."
        )
    field_names = [name for name in (field, *predictors, lags.order_field) if name]
    features = read_features(settings.source, field_names, False, run.progress.create_child(0.05))
    order, distinct = None, bool(lags.lag_count or settings.horizon)
    if lags.order_field:
        order = _read_time_order(run, features, lags.order_field, distinct)
    codes = SentinelCodes(settings.values.missing_codes)
    inputs = {name: read_predictor_values(run.log, features, name, codes) for name in predictors}
    # A forecast uses no same-row predictors, so they must not affect type inference.
    concurrent = [] if settings.horizon else inputs.values()
    measured = np.column_stack([np.zeros((features.feature_count, 0)), *concurrent])
    variables = read_variables(run.log, features, [field], settings.values, measured)
    ((variable, column),) = variables.items()
    rows = np.arange(features.feature_count) if order is None else order.row_indices
    ordered = {name: predictor[rows] for name, predictor in inputs.items()}
    return TableColumns(variable, column.values[rows], ordered, order)


def _select_complete_rows(
    run: RunContext, columns: TableColumns, lags: Lags
) -> tuple[Samples, SeriesHistory | None]:
    """Return the complete rows as samples, and their history if they form a series."""
    values, order = columns.values, columns.order
    lagged = lags.build_columns(values, np.arange(len(values)))
    inputs = np.column_stack([*columns.predictors.values(), lagged])
    complete = np.flatnonzero(np.isfinite(values + inputs.sum(axis=1)))
    if skipped := len(values) - len(complete):
        run.log.log_warning(f"{skipped:,} incomplete row(s) skipped.")
    if order is not None and lags.lag_count:
        _warn_about_time_gaps(run, lags.order_field, order)
    covariates = tuple(
        Covariate(name, MONTH if _contains_month_numbers(name, column) else CONTINUOUS)
        for name, column in zip((*columns.predictors, *lags.names), inputs[complete].T)
    )
    sites = Sites(np.zeros((len(complete), 0)), inputs[complete])
    band = Band(lags.field, columns.variable, None, lags.field)
    samples = Samples(sites, values[None, complete], (band,), covariates)
    if order is None and not lags.lag_count:
        return samples, None
    has_unique_times = order is None or order.has_unique_times
    return samples, SeriesHistory(values, columns.months, complete, has_unique_times)


def _warn_about_time_gaps(run: RunContext, field: str, order: TimeOrder) -> None:
    # Irregular times raise InputError: they have no missing steps, and lags are the previous rows.
    with suppress(InputError):
        if missing := TimeSteps.from_axis(field, order.axis, 0).missing_count:
            run.log.log_warning(
                f"Field '{field}' skips {missing:,} time step(s), and lags use the previous rows "
                "regardless. Set 'Steps to forecast' (HORIZON) to count lags in time steps."
            )


def _contains_month_numbers(name: str, values: Array) -> bool:
    return is_month_field(name) and bool(np.isin(values, range(1, 13)).all())


def forecast_from_table(run: RunContext, settings: TableSettings, method: Method) -> None:
    """Backtest `method`, then retrain on all rows and forecast `settings.horizon` steps ahead."""
    series, recipe = _read_series(run, settings), build_recipe(method, settings.pipeline)
    check_forecast_inputs(recipe, series)
    if run.outputs.is_requested("OUTPUT_MODEL"):
        run.log.log_warning("No model was saved: a forecast depends on the latest values.")
    horizon, fraction = settings.horizon, settings.test_fraction
    # Retraining on all rows doubles the run time, so skip it if only the scores are requested.
    needs_forecast = run.outputs.is_requested("OUTPUT_FORECAST", "OUTPUT_REPORT") or not fraction
    step = run.progress.create_child(0.4 if needs_forecast else 0.9)
    backtest = run_backtest(recipe, series, horizon, fraction, settings.pipeline.seed, step)
    _write_scores(run, backtest)
    summary = summarise_backtest(
        backtest, RuleFormatter(series.variable.name, series.variable.unit)
    )
    run.log.log_info(summary)
    if not needs_forecast:
        return
    step = run.progress.create_child(0.5 if backtest else 0.9)
    forecast = compute_forecast(recipe, series, horizon, step)
    run.log.log_info("\n".join(model.summary for model in forecast.models))
    for label, (mean, lower, upper, _) in zip(forecast.labels, forecast.estimates.T):
        interval = f"90% prediction interval {lower:.4g} to {upper:.4g}"
        run.log.log_info(f"Forecast for {label}: {mean:.4g} ({interval})")
    rows = [(None, row) for row in forecast.table_rows]
    run.outputs.write_table("OUTPUT_FORECAST", OutputTable(FORECAST_COLUMNS, rows))
    if run.is_report_requested:
        _write_report(run, series, backtest, forecast, summary)


def _read_series(run: RunContext, settings: TableSettings) -> TimeSeries:
    lags, field = settings.lags.lag_count or DEFAULT_LAG_COUNT, settings.lags.order_field
    # The month of the forecast is one additional input.
    if (count := len(settings.predictors) + lags) >= MAX_COVARIATES:
        raise InputError(f"Choose under {MAX_COVARIATES} predictors and lags, not {count}.")
    columns = read_table_columns(run, settings)
    if columns.order is None:
        run.log.log_warning("There is no order field, so the rows are taken to be in time order.")
        steps = TimeSteps.from_rows(len(columns.values), columns.months, settings.horizon)
    else:
        steps = TimeSteps.from_axis(field, columns.order.axis, settings.horizon)
        steps = steps.with_months(columns.months)
    predictors = {}
    for name, values in columns.predictors.items():
        if name != field and (name != columns.month_field or steps.months is None):
            predictors[name] = steps.expand_to_steps(values)
    target_values = steps.expand_to_steps(columns.values)
    series = TimeSeries(columns.variable, steps, target_values, predictors, lags)
    observed = series.observed_indices
    if not len(observed):
        raise InputError(f"Field '{series.variable.name}' has no usable values.")
    first, last = steps.format_label(observed[0]), steps.format_label(observed[-1])
    period = f"from {first} to {last}"
    run.log.log_info(f"{len(observed):,} values {period}, in steps of {steps.step_label}.")
    if not steps.cycles:
        run.log.log_info("No seasonal cycle is modelled. To model one, order by a date field.")
    if gap_count := np.ptp(observed) + 1 - len(observed):
        run.log.log_warning(f"{gap_count:,} time step(s) have no value. Lags still count them.")
    if observed[-1] < steps.step_indices[-1]:
        run.log.log_warning(f"The last rows have no value, so the forecast starts after {last}.")
    return series


def _write_scores(run: RunContext, backtest: BacktestResult | None) -> None:
    rows = []
    if backtest is not None:
        scores = backtest.pool_validations(backtest.model_validations[0].method).scores
        log_scores(run.log, scores, "test set of the last rows, all lead times")
        run.results.update(to_score_outputs(scores), MSE=scores.rmse**2)
        for step_scores in zip(*backtest.validations.values()):
            entries = []
            for score in step_scores:
                coverage = score.validation.coverage
                row = *score.table_row, score.lead_time, score.scores.value_count, coverage
                rows.append((None, row))
                suffix = (
                    f" (coverage {format_percent(coverage)})" if math.isfinite(coverage) else ""
                )
                entries.append(f"{score.method} {score.scores.rmse:.4g}{suffix}")
            run.log.log_info(f"RMSE at step {step_scores[0].lead_time}: {', '.join(entries)}.")
    run.outputs.write_table("OUTPUT", OutputTable(BACKTEST_COLUMNS, rows))


def _write_report(
    run: RunContext,
    series: TimeSeries,
    backtest: BacktestResult | None,
    forecast: Forecast,
    summary: str,
) -> None:
    from ...ui.report.table import build_forecast_report
    from ..writers.report import explain_saved_model, write_report

    # Explain the rules of one lead time only: that at which they have the largest weight.
    rules = max(forecast.models, key=lambda model: model.rule_weight).rule_model
    explanations = []
    if rules is not None:
        explanations = explain_saved_model(run.transformer, SavedModel(rules.surface))
    page = build_forecast_report(series, backtest, forecast, explanations, summary)
    write_report(run.log, run.outputs, page)
