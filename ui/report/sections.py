"""Report sections shared between algorithms, and the model report that is built from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.data.bands import Band, group_indices, summarise_band_names
from ...core.data.time_axis import DATE
from ...core.evaluation.validation import Validation
from ...core.explain.export import RuleExporter
from ...core.explain.rules import Explanation
from ...core.fuzzy_inference.fis_writer import format_back_transform
from ...core.model.base import FitResult
from ...core.model.rule_text import RuleText
from ...core.modelfile import SavedModel
from ...core.numerics.arrays import Array
from ...core.sites import Sites
from . import figures
from .covariates import add_covariate_section
from .figures import MAX_PANELS
from .page import ReportPage
from .rule_maps import PreviewGrid, plot_rule_maps

# The maximum number of rules in a training report. `explainmodel` lists all rules.
MAX_LISTED_RULES = 30
MAX_PERIOD_ROWS, BAND_SUBSET_SIZE = 24, 12
METRIC_HEADERS = ("RMSE", "MAE", "NSE", "R²", "Bias", "90% interval coverage")


@dataclass(frozen=True)
class RunRecord:
    """The settings and versions needed to reproduce a run, and its warnings."""

    algorithm_id: str
    settings: list[tuple[str, str]]
    versions: dict[str, str]
    warnings: list[str]


def add_run_record(page: ReportPage, record: RunRecord) -> None:
    page.add_heading("Warnings")
    page.add_list(record.warnings or ["None."])
    page.add_heading("Reproducing this run")
    page.add_paragraph(f"Run {record.algorithm_id} with these settings. The others were empty.")
    page.add_table(["Parameter", "Value"], record.settings)
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    page.add_paragraph(f"{versions}.")


def add_observed_vs_predicted(page: ReportPage, validation: Validation, unit: str) -> None:
    page.add_figure(
        figures.plot_observed_vs_predicted(validation, unit),
        "Observed values against predictions by a model fitted without them, and the residuals.",
    )


def add_training_section(page: ReportPage, fit: FitResult) -> None:
    page.add_heading("The model")
    page.add_list(fit.summary.splitlines())
    if any(len(curve) > 1 for curve in fit.curves.values()):
        page.add_figure(
            figures.plot_training_curves(fit.curves),
            "Training curves of the first model, in its training units. These errors were used for "
            "model selection, so they are not an independent estimate of accuracy.",
        )


def add_rule_sections(
    page: ReportPage,
    explanations: Sequence[Explanation],
    include_all: bool = False,
    preview_grid: PreviewGrid | None = None,
) -> None:
    """Add all rules if `include_all`, or else the first rules of the first band."""
    first_band = [
        e for e in explanations if e.leaf.band_indices == explanations[0].leaf.band_indices
    ]
    listed_count = 0
    for index, explanation in enumerate(explanations if include_all else first_band[:2]):
        rule_set = explanation.rule_set
        page.add_heading(f"Rules for {explanation.title}")
        page.add_paragraph(rule_set.explanation)
        rules = rule_set.rules if include_all else rule_set.rules[:MAX_LISTED_RULES]
        _add_rule_table(page, explanation, rules, preview_grid)
        if rule_set.memberships and index < MAX_PANELS:
            png = figures.plot_memberships(rule_set.memberships)
            page.add_figure(png, "Membership functions of the rules' conditions.")
        listed_count += len(rules)
    total = sum(len(explanation.rule_set.rules) for explanation in explanations)
    if listed_count < total:
        page.add_paragraph(f"Save the model and run 'Explain a model' to read all {total:,} rules.")


def _add_rule_table(
    page: ReportPage,
    explanation: Explanation,
    rules: list[RuleText],
    preview_grid: PreviewGrid | None,
) -> None:
    rows = [(rule_number, str(rule)) for rule_number, rule in enumerate(rules, 1)]
    rule_set = explanation.rule_set
    if preview_grid is None or not rule_set.additive or rule_set.firing_strengths is None:
        page.add_table(["No.", "Rule"], rows)
        return
    sites = explanation.leaf.prepare_sites(preview_grid.sites)
    strengths = rule_set.firing_strengths(sites)[0, : len(rules)]
    fractions = strengths @ preview_grid.weights / preview_grid.weights.sum()
    page.add_table(
        ["No.", f"Support (% of the {preview_grid.domain_label})", "Rule"],
        [(label, 100 * support, rule) for (label, rule), support in zip(rows, fractions.tolist())],
    )
    if preview_grid.sites.has_positions:
        page.add_figure(
            plot_rule_maps(preview_grid, strengths[:MAX_PANELS]),
            "Firing strength of each rule. A rule's support is its mean firing strength.",
        )


def group_bands_by_period(bands: Sequence[Band]) -> list[tuple[str, list[int]]]:
    """Return (name, indices) groups: single bands, months, years, decades or equal blocks.

    A group never contains bands of different variables.
    """
    if len(bands) <= MAX_PERIOD_ROWS:
        return [(band.name, [index]) for index, band in enumerate(bands)]
    if len(variables := group_indices(band.variable_group for band in bands)) > 1:
        return [
            (
                summarise_band_names([bands[members[i]] for i in period]),
                [members[i] for i in period],
            )
            for members in variables
            for _, period in group_bands_by_period([bands[index] for index in members])
        ]
    dates = [band.time.label for band in bands if band.time and band.time.kind == DATE]
    if len(dates) == len(bands):
        for length, suffix in ((7, ""), (4, ""), (3, "0s")):
            groups = group_indices(date[:length] for date in dates)
            if 1 < len(groups) <= MAX_PERIOD_ROWS:
                return [(dates[group[0]][:length] + suffix, group) for group in groups]
    blocks = [block.tolist() for block in np.array_split(np.arange(len(bands)), BAND_SUBSET_SIZE)]
    return [(summarise_band_names([bands[index] for index in block]), block) for block in blocks]


def average_by_period(values: Array, bands: Sequence[Band]) -> tuple[Array, list[str]]:
    """Return the means (periods, k) of the finite `values` (bands, k), and the period names."""
    names, periods = zip(*group_bands_by_period(bands))
    is_finite = np.isfinite(values)
    totals = np.array([np.where(is_finite, values, 0)[period].sum(axis=0) for period in periods])
    counts = np.array([is_finite[period].sum(axis=0) for period in periods])
    return totals / np.where(counts, counts, np.nan), list(names)


def select_displayed_bands(band_indices: Sequence[int]) -> list[int]:
    """Return all `band_indices`, or an evenly spaced subset if there are over MAX_PANELS."""
    if len(band_indices) <= MAX_PANELS:
        return list(band_indices)
    midpoints = range(1, 2 * BAND_SUBSET_SIZE, 2)
    return [band_indices[i * len(band_indices) // (2 * BAND_SUBSET_SIZE)] for i in midpoints]


def build_model_report(
    saved_model: SavedModel,
    explanations: list[Explanation],
    export: RuleExporter,
    training_sites: Sites | None,
) -> ReportPage:
    """Build a page that explains a saved model. `training_sites` is a subset of its sites."""
    rule_count = sum(len(explanation.rule_set.rules) for explanation in explanations)
    count_text = f"{rule_count:,}" if rule_count else "no"
    export_note = "They can be exported as text to edit and run again, or as a .fis file."
    if export.unsupported_reason:
        export_note = f"It cannot be exported: {export.unsupported_reason}."
    title = f"{saved_model.surface.method}: the model explained"
    page = ReportPage(title, f"This model has {count_text} fuzzy rules. {export_note}")
    page.add_list(saved_model.summary.splitlines())
    add_rule_sections(page, explanations, include_all=True)
    if training_sites is not None:
        add_covariate_section(page, saved_model.surface, training_sites, None)
    if not export.unsupported_reason:
        system = export.build_system()
        formula = format_back_transform(system.outputs[0], "v")
        page.add_heading("Contents of an export")
        page.add_list(system.notes)
        if formula != "v":
            page.add_paragraph(f"Where MATLAB or Octave gives v, the value is {formula}.")
    return page
