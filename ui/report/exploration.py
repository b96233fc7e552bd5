"""Reports of the variogram and trend analyses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from ...core.evaluation.trends import InputTrend
from ...core.methods.kriging.covariance import Covariance
from ...core.methods.kriging.empirical_variogram import DIRECTIONS, EmpiricalVariogram
from ...core.model.rule_text import RuleFormatter
from ...core.numerics.arrays import Array
from ...core.samples import Samples
from ..messages.summaries import format_percent
from . import figures
from .page import ReportPage

VARIOGRAM_CAPTION = (
    "Empirical variogram (dots: half the mean squared difference between pairs of points) and "
    "fitted model (lines), for all directions together and for four separate directions."
)


def build_variogram_report(
    variograms: dict[str, tuple[EmpiricalVariogram, Covariance | None]],
    formatter: RuleFormatter,
    detrended: bool,
) -> ReportPage:
    """Build a page of the empirical variogram and fitted model of each named band."""
    name, (empirical, model) = next(iter(variograms.items()))
    summary = f"No variogram could be fitted to {name}. It is constant, or has too few locations."
    if model is not None:
        max_lag = np.nan_to_num(np.fmax.reduce(empirical.distance[0]), nan=model.structure.range)
        nugget_ratio = model.nugget.variance / model.compute_semivariance(np.array([max_lag]))[0]
        summary = (
            f"For {name}, the most likely model is the {model}. Over the distances shown, "
            f"{format_percent(nugget_ratio)} of the variance is nugget, which no map can resolve."
        )
    page = ReportPage(f"Variogram: {formatter.target_name}", summary)
    rows = []
    for name, (_, model) in variograms.items():
        if model is not None:
            term = model.structure
            parameters = term.partial_sill, term.range, round(term.angle), term.ratio
            rows.append((name, term.family, model.nugget.variance, *parameters))
    page.add_table(["Variable", "Model", "Nugget", "Partial sill", "Range", "Angle", "Ratio"], rows)
    page.add_paragraph(
        "Models are fitted to the samples by restricted maximum likelihood (REML), not to the "
        "empirical variogram, so the lines need not pass through the dots."
    )
    if detrended:
        page.add_paragraph("Covariates and trend were removed first.")
    for name, (empirical, model) in list(variograms.items())[: figures.MAX_PANELS]:
        page.add_heading(name)
        page.add_figure(plot_variogram(empirical, model, formatter), VARIOGRAM_CAPTION)
    return page


@figures.render_as_png
def plot_variogram(
    empirical: EmpiricalVariogram, model: Covariance | None, formatter: RuleFormatter
) -> Figure:
    """Plot the omnidirectional and directional variograms, with `model` if there is one."""
    figure, (overall, directional) = figures.create_subplots(2, 2, 3.2)
    max_lag = np.nan_to_num(np.fmax.reduce(empirical.distance[0]), nan=1)
    is_metric = formatter.frame is not None and bool(formatter.frame.crs)
    unit, scale = "m" if is_metric else "", 1
    if is_metric and max_lag > 5000:
        unit, scale = "km", 1000
    lags = np.linspace(max_lag / 500, max_lag, 100)
    panels = [overall, *[directional] * len(DIRECTIONS)]
    for axes, direction, colour, distance, semivariance in zip(
        panels,
        [None, *DIRECTIONS],
        [figures.BLUE, *figures.SERIES_COLOURS],
        empirical.distance,
        empirical.semivariance,
    ):
        label = f"{direction}°"
        axes.plot(distance / scale, semivariance, "o", color=colour, markersize=4, label=label)
        if model is not None:
            fitted = model.compute_semivariance(lags, direction)
            axes.plot(lags / scale, fitted, color=colour, linewidth=1)
    x_label = figures.format_plot_label("Distance", unit)
    for axes in (overall, directional):
        axes.set(xlabel=x_label, ylabel="Semivariance", xlim=(0, None), ylim=(0, None))
    directional.legend(frameon=False, fontsize=8, title="From north", title_fontsize=8)
    return figure


def build_trend_report(
    band_trends: Sequence[tuple[Samples, list[InputTrend], float]], formatter: RuleFormatter
) -> ReportPage:
    """Build a page from each band's (samples, trend per input, NSE of all inputs together)."""
    band, trends, joint_nse = band_trends[0]
    best = max(trends, key=lambda trend: np.nan_to_num(trend.linear_nse, nan=-1))
    name = band.bands[0].name
    summary = f"No linear trend explains much of {name}. Any spatial pattern is local."
    if best.linear_nse > 0.05:
        summary = (
            f"The strongest trend in {name} is {formatter.format_slope(best.input, best.slope)}, "
            f"which explains {format_percent(best.linear_nse)} of its variance in cross-validation."
            f" All inputs together explain {format_percent(max(joint_nse, 0))}."
        )
    page = ReportPage(f"Trends: {formatter.target_name}", summary)
    for index, (band, trends, _) in enumerate(band_trends):
        page.add_heading(band.bands[0].name)
        formatter = replace(formatter, unit=band.variable.unit)
        if index < figures.MAX_PANELS:
            page.add_figure(
                _plot_trends(band.values[0], trends, band.bands[0].name, formatter),
                "The values against each input, with linear (solid) and quadratic (dashed) fits.",
            )
        rows = []
        for trend in trends:
            slope = formatter.format_slope(trend.input, trend.slope)
            partial_slope = formatter.format_slope(trend.input, trend.partial_slope)
            rows.append((slope, partial_slope, trend.linear_nse, trend.quadratic_nse))
        page.add_table(
            ["Slope", "Slope with other inputs fixed", "Linear NSE", "Quadratic NSE"], rows
        )
    return page


@figures.render_as_png
def _plot_trends(
    values: Array, trends: list[InputTrend], name: str, formatter: RuleFormatter
) -> Figure:
    figure, axes = figures.create_subplots(len(trends), min(len(trends), 3), 2.7)
    for panel, trend in zip(axes, trends):
        steps = np.linspace(trend.input.low, trend.input.high, 50)
        display_steps = formatter.to_display_values(trend.input, steps)
        figures.draw_scatter(panel, np.interp(trend.values, steps, display_steps), values)
        for degree, line in ((1, "-"), (2, "--")):
            design, curve = (
                np.vander((v - trend.input.centre) / trend.input.scale, degree + 1)
                for v in (trend.values, steps)
            )
            fitted = curve @ np.linalg.lstsq(design, values, rcond=1e-7)[0]
            panel.plot(display_steps, fitted, line, color=figures.ORANGE)
        panel.set(xlabel=figures.format_plot_label(formatter.get_input_name(trend.input)))
        panel.locator_params("x", nbins=4)
    axes[0].set(ylabel=figures.format_plot_label(name, formatter.unit))
    return figure
