"""Learning curves: the error of each method as a function of the sample count."""

from __future__ import annotations

import math
from dataclasses import astuple

from ...core.data.bands import build_band_groups, format_map_title
from ...core.evaluation.learning_curve import compute_learning_curves, normalise_fractions
from ...core.model.rule_text import RuleFormatter
from ...core.parsing.numbers import parse_number_list
from ...ui.messages.summaries import join_group_summaries, summarise_learning_curve
from ..framework.settings import PipelineSettings, PointDatasetSettings
from ..readers.point_dataset import read_point_dataset
from ..writers.tables import OutputTable
from .context import RunContext
from .recipes import build_recipes, has_fuzzy_method

LEARNING_CURVE_COLUMNS = {
    "method": str,
    "kept": float,
    "locations": int,
    **dict.fromkeys(("rmse", "rmse_sd", "mae", "r2", "score"), float),
    "variable": str,
}


def run_sparsity_study(
    run: RunContext,
    dataset_settings: PointDatasetSettings,
    methods: list[str],
    recipe_settings: PipelineSettings,
    fractions_text: str,
    repeat_count: int,
) -> None:
    """Compute each method's learning curve on random subsets, and write the table and report."""
    fractions = normalise_fractions(parse_number_list("fractions to keep", fractions_text))
    recipes = build_recipes(methods, recipe_settings, dataset_settings.keep_outliers)
    step, is_fuzzy = run.progress.create_child(0.05), has_fuzzy_method(recipes)
    dataset = read_point_dataset(run.log, run.transformer, dataset_settings, step, is_fuzzy)
    run.outputs.result_title = format_map_title(dataset.samples.bands)
    groups, curves = build_band_groups(dataset.samples.bands), {}
    for group, step in zip(groups, run.progress.create_child(0.9).split(len(groups))):
        samples = dataset.samples.select_measured(group.band_indices)
        curves[group] = compute_learning_curves(
            recipes, samples, fractions, repeat_count, recipe_settings.seed, step
        )
        for point in curves[group]:
            if math.isnan(point.rmse):
                subset = f"{point.location_count} of {len(samples)} location(s)"
                run.log.log_warning(f"'{point.method}' cannot be trained and tested on {subset}.")
    summaries = [
        (group.title, summarise_learning_curve(points, RuleFormatter.from_band_group(group)))
        for group, points in curves.items()
    ]
    summary = join_group_summaries(summaries)
    run.log.log_info(summary)
    rows = [(None, [*astuple(point), group.title]) for group in curves for point in curves[group]]
    run.outputs.write_table("OUTPUT", OutputTable(LEARNING_CURVE_COLUMNS, rows))
    if run.is_report_requested:
        from ...ui.report.comparison import build_learning_curve_report
        from ..writers.report import write_report

        name = dataset.formatter.target_name
        page = build_learning_curve_report(curves, name, summary, repeat_count)
        write_report(run.log, run.outputs, page)
