"""Ranking several methods by validation on the same folds."""

from __future__ import annotations

import time
from dataclasses import astuple

from ...core.data.bands import format_map_title
from ...core.errors import InputError, TooFewPointsError
from ...core.evaluation import comparison
from ...core.evaluation.validation import Validation
from ...core.explain.permutation_importance import PermutationImportance
from ...core.methods.estimator import MeanBaseline
from ...core.model.rule_text import RuleFormatter
from ...core.surface import Recipe
from ...ui.messages.summaries import join_group_summaries, summarise_comparison
from ..framework.settings import PipelineSettings, PointDatasetSettings, ValidationSettings
from ..readers.point_dataset import read_point_dataset
from ..writers.tables import OutputTable
from .context import RunContext
from .recipes import build_recipes, has_fuzzy_method
from .validation import ValidationPlan, read_validation_plan

RANKING_COLUMNS = {
    "rank": int,
    "method": str,
    "values": int,
    **dict.fromkeys(("rmse", "mae", "nse", "r2", "bias", "coverage90", "seconds"), float),
    "p_value": float,
    "versus_best": str,
    "variable": str,
}


def compare_methods(
    run: RunContext,
    dataset_settings: PointDatasetSettings,
    methods: list[str],
    recipe_settings: PipelineSettings,
    validation_settings: ValidationSettings,
) -> None:
    """Validate `methods` and the mean baseline on the same folds, and write their ranking."""
    recipes = build_recipes(methods, recipe_settings, dataset_settings.keep_outliers)
    recipes["mean"] = Recipe(MeanBaseline(), keep_suspects=dataset_settings.keep_outliers)
    step = run.progress.create_child(0.05)
    is_fuzzy, fold_fields = has_fuzzy_method(recipes), validation_settings.fold_fields
    dataset = read_point_dataset(
        run.log, run.transformer, dataset_settings, step, is_fuzzy, fold_fields
    )
    run.outputs.result_title = format_map_title(dataset.samples.bands)
    plan = read_validation_plan(run.log, run.transformer, validation_settings, dataset)
    if plan is None:
        raise InputError(
            "A comparison requires cross-validation. Set 'Cross-validation folds' (FOLDS) to 2 or "
            "more."
        )
    importances = {name: plan.create_importance(run.is_report_requested) for name in methods}
    validated = _validate_recipes(run, plan, recipes, importances)
    comparisons = comparison.compare_validations(*validated, plan.test_set.observations)
    summaries, rows = [], []
    for result in comparisons:
        title, formatter = result.band_group.title, RuleFormatter.from_band_group(result.band_group)
        summaries.append((title, summarise_comparison(result.ranking, formatter, plan.description)))
        for rank, entry in enumerate(result.ranking, 1):
            scores = *astuple(entry.scores), entry.coverage, entry.seconds, entry.p_value
            rows.append((None, [rank, entry.method, *scores, entry.significance_label, title]))
    summary, best = join_group_summaries(summaries), comparisons[0].ranking[0]
    run.log.log_info(summary)
    run.results.update(BEST_METHOD=best.method, RMSE=best.scores.rmse)
    run.outputs.write_table("OUTPUT", OutputTable(RANKING_COLUMNS, rows))
    if run.is_report_requested:
        from ...ui.report.comparison import build_comparison_report
        from ...ui.report.covariates import add_covariate_section
        from ..writers.report import write_report

        page = build_comparison_report(comparisons, dataset.samples.bands, summary)
        if (importance := importances.get(best.method)) is not None:
            step = run.progress.create_child(0.05)
            surface = recipes[best.method].train(dataset.samples, step).surface
            add_covariate_section(page, surface, dataset.samples.sites, importance)
        write_report(run.log, run.outputs, page)


def _validate_recipes(
    run: RunContext,
    plan: ValidationPlan,
    recipes: dict[str, Recipe],
    importances: dict[str, PermutationImportance | None],
) -> tuple[dict[str, Validation], dict[str, float]]:
    """Return the validation and duration in seconds of each method that has enough points."""
    validations, seconds = {}, {}
    steps = run.progress.create_child(0.9).split(len(recipes))
    for (name, recipe), step in zip(recipes.items(), steps):
        run.log.set_stage(recipe.method.label)
        start = time.perf_counter()
        try:
            validation = plan.validate(recipe, step, importance=importances.get(name))
        except TooFewPointsError:
            continue
        if validation.scores.value_count:
            validations[name], seconds[name] = validation, time.perf_counter() - start
    if not validations:
        raise InputError("Cross-validation of the methods requires at least 2 distinct locations.")
    for name, recipe in recipes.items():
        if name not in validations:
            minimum = recipe.method.min_points
            run.log.log_warning(f"'{name}' was skipped: it needs {minimum} training locations.")
    return validations, seconds
