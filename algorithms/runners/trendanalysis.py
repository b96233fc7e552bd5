"""Trends of each band along the coordinates and covariates."""

from __future__ import annotations

from ...core.data.bands import format_map_title
from ...core.evaluation.trends import fit_trends
from ..framework.settings import PointDatasetSettings
from ..readers.point_dataset import read_point_dataset
from ..writers.tables import OutputTable
from .band_samples import iterate_band_samples
from .context import RunContext

TREND_COLUMNS: dict[str, type] = {"variable": str, "input": str}
TREND_COLUMNS |= dict.fromkeys(("slope", "partial_slope", "linear_nse", "quadratic_nse"), float)


def analyse_trends(run: RunContext, dataset_settings: PointDatasetSettings, seed: int) -> None:
    """Fit linear and quadratic trends to each band, and write the table and report."""
    step = run.progress.create_child(0.1)
    dataset = read_point_dataset(run.log, run.transformer, dataset_settings, step)
    run.outputs.result_title = format_map_title(dataset.samples.bands)
    fits = [(band, *fit_trends(band)) for band in iterate_band_samples(run, dataset, seed)]
    rows = []
    for band, trends, _ in fits:
        for trend in trends:
            values = trend.slope, trend.partial_slope, trend.linear_nse, trend.quadratic_nse
            rows.append((None, [band.bands[0].name, trend.input.name, *values]))
    run.outputs.write_table("OUTPUT", OutputTable(TREND_COLUMNS, rows))
    if run.is_report_requested:
        from ...ui.report.exploration import build_trend_report
        from ..writers.report import write_report

        write_report(run.log, run.outputs, build_trend_report(fits, dataset.formatter))
