"""Report charts as PNG bytes. They avoid pyplot, which is safe only on the main thread."""

from __future__ import annotations

import functools
import io
import math
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from ...core.evaluation.validation import Validation
from ...core.model.rule_text import MembershipCurves
from ...core.numerics.arrays import Array
from ...core.progress import check_cancelled
from ..escaping import escape_unprintable
from ..styles.palettes import compute_log_edges

if TYPE_CHECKING:
    from ...core.forecasting.backtest import Forecast
    from ...core.forecasting.forecaster import TimeSeries

FIGURE_WIDTH = 8.6
MAX_PANELS = 12
MAX_SCATTER_POINTS = 4000
# The minimum number of past time steps plotted before a forecast.
MIN_HISTORY_STEPS = 36
# Tables list every band group, but only this many have figures.
MAX_BAND_GROUPS = 8
BLUE, ORANGE, GREY = "#2c6fad", "#d9701a", "#66727c"
# The Okabe-Ito palette, which is colour-blind safe.
SERIES_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#999999",
)
_INTERVAL_LABEL = "90% prediction interval"

# Matplotlib's font and text caches are shared by all figures.
_render_lock = threading.Lock()


def render_as_png(plot_function: Callable[..., Figure]) -> Callable[..., bytes]:
    """Decorate a plot function to return PNG bytes, rendering one figure at a time."""

    @functools.wraps(plot_function)
    def render(*arguments: Any, **options: Any) -> bytes:
        with _render_lock:
            check_cancelled()
            image = io.BytesIO()
            plot_function(*arguments, **options).savefig(
                image,
                format="png",
                dpi=120,
                metadata={"Software": None},
                pil_kwargs={"compress_level": 3},
            )
        return image.getvalue()

    return render


def create_subplots(
    panel_count: int, column_count: int, row_height: float
) -> tuple[Figure, list[Any]]:
    """Create `panel_count` axes in `column_count` columns. `row_height` is in inches."""
    row_count = math.ceil(panel_count / column_count)
    figure = Figure((FIGURE_WIDTH, row_height * row_count), constrained_layout=True)
    # Old Matplotlib versions prevent overlap only between axes of the same GridSpec.
    grid = figure.add_gridspec(row_count, column_count)
    axes = [figure.add_subplot(grid[index]) for index in range(panel_count)]
    for panel in axes:
        for side in ("top", "right"):
            panel.spines[side].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, axes


def format_plot_label(text: str, unit: str = "") -> str:
    """Truncate and escape a label. Matplotlib would parse $...$ as mathtext."""
    label = f"{text[:60]} ({unit[:20]})" if unit else text[:60]
    return escape_unprintable(label).replace("$", r"\$")


def draw_scatter(axes: Any, x: Array, y: Array) -> None:
    step, marker_size = 1 + len(x) // MAX_SCATTER_POINTS, 4 if len(x) < 500 else 2
    x, y = x[::step], y[::step]
    axes.plot(x, y, "o", color=BLUE, markersize=marker_size, alpha=0.55, markeredgewidth=0)


@render_as_png
def plot_observed_vs_predicted(validation: Validation, unit: str) -> Figure:
    """Plot observed against held-out predicted values, and a histogram of the residuals."""
    valid = validation.take(np.isfinite(validation.predicted))
    observed, predicted = valid.observed, valid.predicted
    figure, (scatter, histogram) = create_subplots(2, 2, 3.6)
    draw_scatter(scatter, predicted, observed)
    limits = [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
    scatter.plot(limits, limits, color=ORANGE, linewidth=1, label="1:1")
    if limits[0] > 0 and compute_log_edges(observed, limits[0], limits[1], "amount"):
        scatter.set(xscale="log", yscale="log")
    scatter.set_xlabel(format_plot_label("Predicted in validation", unit))
    scatter.set_ylabel(format_plot_label("Observed", unit))
    scatter.legend(frameon=False)
    residuals = observed - predicted
    max_residual = np.abs(residuals).max() or 1
    histogram.hist(residuals, np.linspace(-max_residual, max_residual, 30), color=BLUE)
    histogram.set(xlabel=format_plot_label("Observed − predicted", unit), ylabel="Count")
    histogram.locator_params("x", nbins=6)
    return figure


@render_as_png
def plot_training_curves(curves: dict[str, list[float]]) -> Figure:
    """Plot RMSE curves. The first entry is the x axis; if it is empty, x is 0, 1, 2, ..."""
    figure, (axes,) = create_subplots(1, 1, 2.7)
    (name, steps), *lines = curves.items()
    for (label, errors), colour in zip(lines, SERIES_COLOURS):
        if errors:
            marker = "." if len(errors) < 40 else ""
            axes.plot(steps or range(len(errors)), errors, marker=marker, color=colour, label=label)
    axes.set(xlabel=name, ylabel="RMSE")
    axes.legend(frameon=False)
    return figure


@render_as_png
def plot_memberships(inputs: Sequence[MembershipCurves]) -> Figure:
    figure, axes = create_subplots(len(inputs), 2 if len(inputs) < 5 else 3, 1.8)
    for panel, (name, values, degrees) in zip(axes, inputs):
        panel.set_prop_cycle(color=SERIES_COLOURS)
        panel.plot(values, degrees[:100].T, linewidth=1.5 if len(degrees) < 9 else 0.7)
        panel.set(xlabel=format_plot_label(name), ylim=(0, 1.05))
        panel.locator_params("x", nbins=5)
    return figure


@render_as_png
def plot_series(training_values: Array, validation: Validation, name: str, unit: str) -> Figure:
    """Plot a series, with predictions and their intervals for the test rows."""
    figure, (axes,) = create_subplots(1, 1, 3)
    test_rows = len(training_values) + np.arange(len(validation.observed))
    observed = np.concatenate([training_values, validation.observed])
    indices = _find_min_max_indices(observed)
    axes.plot(indices, observed[indices], color=GREY, linewidth=0.8, label="Observed")
    lower, upper = validation.lower, validation.upper
    indices = np.union1d(_find_min_max_indices(lower), _find_min_max_indices(upper))
    interval = test_rows[indices], lower[indices], upper[indices]
    axes.fill_between(*interval, color=BLUE, alpha=0.2, linewidth=0, label=_INTERVAL_LABEL)
    indices = _find_min_max_indices(validation.predicted)
    line = test_rows[indices], validation.predicted[indices]
    axes.plot(*line, color=BLUE, linewidth=1, label="Predicted")
    axes.set(xlabel="Row, in time order", ylabel=format_plot_label(name, unit))
    axes.legend(frameon=False, ncol=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def _find_min_max_indices(values: Array, bin_count: int = 2000) -> Array:
    """Return the indices of each bin's extremes. With a bin per pixel, the line looks the same."""
    bin_size = -(-len(values) // bin_count)
    if bin_size <= 2:
        return np.arange(len(values))
    bins = np.pad(values, (0, -len(values) % bin_size), "edge").reshape(-1, bin_size)
    starts = np.arange(len(bins)) * bin_size
    return np.union1d(starts + bins.argmin(axis=1), starts + bins.argmax(axis=1))


@render_as_png
def plot_forecast(series: TimeSeries, forecast: Forecast) -> Figure:
    """Plot the latest observations, the forecast with its interval, and the climatology."""
    figure, (axes,) = create_subplots(1, 1, 3.2)
    origin, (mean, lower, upper, _) = forecast.steps[0] - 1, forecast.estimates
    history = np.arange(max(0, origin - max(MIN_HISTORY_STEPS, 3 * len(mean))), origin + 1)
    axes.plot(history, series.values[history], ".-", color=GREY, linewidth=0.8, label="Observed")
    axes.vlines(
        forecast.steps, lower, upper, color=BLUE, alpha=0.3, linewidth=4, label=_INTERVAL_LABEL
    )
    axes.plot(forecast.steps, forecast.climatology, "_", color=ORANGE, label="Climatology")
    axes.plot(forecast.steps, mean, ".-", color=BLUE, linewidth=1.2, label="Forecast")
    ticks = range(forecast.steps[-1], history[0] - 1, -((len(history) + len(mean)) // 5 + 1))
    axes.set_xticks(list(ticks))
    axes.set_xticklabels([series.steps.format_label(tick) for tick in ticks])
    axes.set(ylabel=format_plot_label(series.variable.name, series.variable.unit))
    axes.legend(frameon=False, ncol=4, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


@render_as_png
def plot_rmse_by_lead_time(rmse_by_method: dict[str, Array], unit: str) -> Figure:
    """Plot each method's RMSE. The first method is the model, which is drawn on top."""
    figure, (axes,) = create_subplots(1, 1, 3.2)
    for index, ((method, rmse), colour) in enumerate(zip(rmse_by_method.items(), SERIES_COLOURS)):
        style = {"linewidth": 1} if index else {"linewidth": 2.2, "zorder": 3}
        axes.plot(1 + np.arange(len(rmse)), rmse, ".-", color=colour, label=method, **style)
    axes.set_xticks(list(range(1, len(rmse) + 1, 1 + len(rmse) // 16)))
    axes.set(xlabel="Lead time (steps)", ylabel=format_plot_label("RMSE", unit))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, ncol=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure
