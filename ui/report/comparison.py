"""Reports of the method comparison and the learning curve (sparsity study)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ...core.data.bands import Band, BandGroup, format_map_title
from ...core.evaluation.comparison import MethodComparison, MethodRank
from ...core.evaluation.learning_curve import LearningCurvePoint
from ...core.formatting import format_number
from ..messages.summaries import format_percent
from . import figures
from .page import ReportPage
from .sections import METRIC_HEADERS, add_observed_vs_predicted


def build_comparison_report(
    comparisons: list[MethodComparison], bands: Sequence[Band], summary: str
) -> ReportPage:
    """Build a page that ranks the methods for each band group."""
    page = ReportPage(f"Method comparison: {format_map_title(bands)}", summary)
    for index, comparison in enumerate(comparisons):
        if len(comparisons) > 1:
            page.add_heading(comparison.band_group.title)
        _add_ranking_table(page, comparison.ranking)
        if len(comparison.band_group.band_indices) > 1:
            _add_rmse_by_band(page, comparison, bands)
        if index < figures.MAX_BAND_GROUPS:
            _add_charts(page, comparison)
    return page


def _add_ranking_table(page: ReportPage, method_ranks: list[MethodRank]) -> None:
    rows = []
    for rank in method_ranks:
        scores, coverage = rank.scores, format_percent(rank.coverage)
        metrics = scores.rmse, scores.mae, scores.nse, scores.r2, scores.bias, coverage
        rows.append((rank.method, *metrics, round(rank.seconds, 2), rank.significance_label))
    page.add_table(["Method", *METRIC_HEADERS, "Seconds", "Compared with the best"], rows)


def _add_rmse_by_band(
    page: ReportPage, comparison: MethodComparison, bands: Sequence[Band]
) -> None:
    methods = [rank.method for rank in comparison.ranking]
    rows = []
    for band in comparison.band_group.band_indices:
        band_mask = comparison.band_indices == band
        validations = [comparison.validations[method].take(band_mask) for method in methods]
        rows.append([bands[band].name, *(validation.scores.rmse for validation in validations)])
    page.add_heading("RMSE by band", 3)
    page.add_table(["Band", *methods], rows)


def _add_charts(page: ReportPage, comparison: MethodComparison) -> None:
    unit, best = comparison.band_group.variable.unit, comparison.ranking[0].method
    page.add_figure(
        _plot_ranking(comparison.ranking, unit),
        "Cross-validation RMSE. Grey methods are significantly worse than the best (paired t test "
        "by location, 5% level, Holm's correction).",
    )
    page.add_heading(f"Best method: {best}", 3)
    add_observed_vs_predicted(page, comparison.validations[best], unit)


def build_learning_curve_report(
    learning_curves: dict[BandGroup, list[LearningCurvePoint]],
    title: str,
    summary: str,
    repeat_count: int,
) -> ReportPage:
    """Build a page of the error against the number of samples, for each band group."""
    page = ReportPage(f"Learning curve (error by sample size): {title}", summary)
    for band_group, curve_points in learning_curves.items():
        if len(learning_curves) > 1:
            page.add_heading(band_group.title)
        _add_learning_curve(page, curve_points, band_group.variable.unit, repeat_count)
    page.add_paragraph(
        "The score is the mean of three ratings from 1 to 10: one point for each 0.1 of R², and "
        "one for each 10% reduction in RMSE, and in MAE, relative to predicting the mean."
    )
    return page


def _add_learning_curve(
    page: ReportPage, curve_points: list[LearningCurvePoint], unit: str, repeat_count: int
) -> None:
    page.add_figure(
        _plot_learning_curves(curve_points, unit),
        f"Error at the held-out locations over {repeat_count} random subsample(s), ± one standard "
        "deviation.",
    )
    rows = []
    for point in curve_points:
        metrics = point.rmse, point.mae, point.r2, round(point.score, 1)
        rows.append((point.method, f"{point.training_percent:g}%", point.location_count, *metrics))
    page.add_table(["Method", "Training set", "Locations", "RMSE", "MAE", "R²", "Score"], rows)


@figures.render_as_png
def _plot_ranking(method_ranks: list[MethodRank], unit: str) -> Figure:
    figure, (axes,) = figures.create_subplots(1, 1, 0.7 + 0.3 * len(method_ranks))
    errors = [rank.scores.rmse for rank in method_ranks]
    colours = [
        figures.GREY if rank.is_significantly_worse else figures.BLUE for rank in method_ranks
    ]
    axes.barh([rank.method for rank in method_ranks], errors, color=colours)
    for row, error in enumerate(errors):
        label = format_number(error)
        axes.annotate(label, (error, row), (3, 0), textcoords="offset points", va="center")
    axes.tick_params("y", labelsize=10)
    axes.invert_yaxis()
    axes.set(xlabel=figures.format_plot_label("Cross-validation RMSE", unit))
    return figure


@figures.render_as_png
def _plot_learning_curves(curve_points: list[LearningCurvePoint], unit: str) -> Figure:
    figure, (rmse_axes, score_axes) = figures.create_subplots(2, 2, 3.6)
    methods = dict.fromkeys(point.method for point in curve_points)
    for method, colour in zip(methods, figures.SERIES_COLOURS):
        points = [point for point in curve_points if point.method == method]
        rows = [(point.location_count, point.rmse, point.rmse_sd, point.score) for point in points]
        location_counts, rmse, rmse_sd, score = np.array(rows).T
        rmse_axes.plot(location_counts, rmse, "o-", color=colour, markersize=4, label=method)
        lower, upper = rmse - rmse_sd, rmse + rmse_sd
        rmse_axes.fill_between(location_counts, lower, upper, color=colour, alpha=0.12, linewidth=0)
        score_axes.plot(location_counts, score, "o-", color=colour, markersize=4)
    rmse_axes.set(xlabel="Locations sampled", ylabel=figures.format_plot_label("RMSE", unit))
    score_axes.set(xlabel="Locations sampled", ylabel="Score", ylim=(0.5, 10.5))
    rmse_axes.legend(frameon=False)
    return figure
