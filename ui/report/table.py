"""Reports of a model trained on a table, and of a forecast."""

from __future__ import annotations

import numpy as np

from ...core.explain.permutation_importance import PermutationImportance
from ...core.explain.rules import Explanation
from ...core.forecasting.backtest import BacktestResult, Forecast, SeriesTrainingResult
from ...core.forecasting.baselines import REGRESSION_BASELINES
from ...core.forecasting.forecaster import TimeSeries
from ...core.model.rule_text import RuleFormatter
from ...core.samples import Samples
from . import figures
from .covariates import add_covariate_section
from .page import ReportPage
from .rule_maps import PreviewGrid
from .sections import add_observed_vs_predicted, add_rule_sections, add_training_section


def build_table_report(
    result: SeriesTrainingResult,
    samples: Samples,
    explanations: list[Explanation],
    formatter: RuleFormatter,
    assessment: str,
    seed: int,
) -> ReportPage:
    """Build a page with the test scores, covariate effects and rules of a table model."""
    surface = result.training_result.surface
    page = ReportPage(f"{surface.method}: {formatter.target_name}", assessment)
    if result.validation is not None:
        page.add_heading("Comparison with baselines")
        rows = [entry.table_row for entry in result.method_scores]
        page.add_table(["Method", "RMSE", "MSE", "MAE", "NSE", "Seconds"], rows)
        history = samples.values[0, : result.training_row_count]
        page.add_figure(
            figures.plot_series(history, result.validation, formatter.target_name, formatter.unit),
            "The series, with predictions for the test rows.",
        )
        add_observed_vs_predicted(page, result.validation, formatter.unit)
    row_split = np.split(np.arange(len(samples)), [result.training_row_count])
    training, test = map(samples.take, row_split)
    importance = PermutationImportance(training, seed)
    if len(test):
        importance.add_fold(0, surface, [0], test)
    add_covariate_section(page, surface, training.sites, importance)
    add_training_section(page, result.training_result.fit)
    add_rule_sections(page, explanations, preview_grid=PreviewGrid.from_sites(training.sites))
    return page


def build_forecast_report(
    series: TimeSeries,
    backtest: BacktestResult | None,
    forecast: Forecast,
    explanations: list[Explanation],
    assessment: str,
) -> ReportPage:
    """Build a page with the forecast, its backtest and the models for each lead time."""
    page = ReportPage(f"Forecast: {series.variable.name}", assessment)
    origin = series.steps.format_label(series.observed_indices[-1])
    page.add_heading(f"After {origin}, in steps of {series.steps.step_label}")
    page.add_figure(
        figures.plot_forecast(series, forecast),
        "The latest values, and the forecast with its 90% prediction interval. The models were "
        "trained on all rows.",
    )
    header = ["Time", "Step", "Forecast", "Standard error", "Lower 90%", "Upper 90%", "Climatology"]
    page.add_table(header, forecast.table_rows)
    if backtest is not None:
        _add_backtest(page, series, backtest)
    page.add_heading("The models")
    page.add_paragraph(
        "Each step uses an ensemble of climatology, persistence, regressions and fuzzy rules, "
        "weighted by cross-validation on time blocks of the training rows. An anomaly is the "
        "deviation from a smooth annual cycle, scaled to the same variance in every season."
    )
    page.add_list(model.summary for model in forecast.models)
    add_rule_sections(page, explanations, include_all=True)
    return page


def _add_backtest(page: ReportPage, series: TimeSeries, backtest: BacktestResult) -> None:
    name, unit = series.variable.name, series.variable.unit
    page.add_heading("Backtest: comparison with baselines")
    cutoff = series.steps.format_label(backtest.last_training_step)
    errors = {method: backtest.compute_rmse_by_lead_time(method) for method in backtest.validations}
    page.add_figure(
        figures.plot_rmse_by_lead_time(errors, unit),
        f"The RMSE of forecasts from each step since {cutoff}, by models trained on no later data.",
    )
    steps = range(1, len(backtest.model_validations) + 1)
    page.add_heading("RMSE", 3)
    rmse_columns = [rmse.tolist() for rmse in errors.values()]
    page.add_table(["Step", *errors], list(zip(steps, *rmse_columns)))
    page.add_heading("Coverage of the 90% prediction interval (%)", 3)
    coverages = {
        method: [100 * score.validation.coverage for score in scores]
        for method, scores in backtest.validations.items()
        if method not in REGRESSION_BASELINES
    }
    counts = [score.validation.scores.value_count for score in backtest.model_validations]
    page.add_table(["Step", "Values", *coverages], list(zip(steps, counts, *coverages.values())))
    indices = series.observed_indices
    history = series.values[indices[indices <= backtest.last_training_step]]
    page.add_figure(
        figures.plot_series(history, backtest.model_validations[0].validation, name, unit),
        "The series, with one-step-ahead forecasts for the test rows.",
    )
