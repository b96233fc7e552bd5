"""Reliability checks: injected errors, false alarms, true errors and probabilities."""

import csv
import tempfile
from itertools import product

import false_alarms
import gis
import numpy as np
import planted_errors
import preferential
import regional_variance
import sampling_layouts
from job_selection import select_jobs
from session import SHARED

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites

FUZZY_METHODS = ("takagisugeno", "anfis", "fuzzygenetic", "fuzzyneural")
PERCENTILES = (90, 99, 99.5)


def report_injected_errors():
    print(
        "| Error | Injected | Large | Excluded | Largest shift | "
        "No unit: refused | Distant shift: large | Distant shift: all |"
    )
    print("|---|" + "--:|" * 7)
    for error_type in planted_errors.ERROR_CAUSES:
        trials = [
            trial
            for country, month in product(("turkey", "colorado"), ("jan", "jul"))
            for trial in planted_errors.run_injection_trials(country, error_type, 20, month)
        ]
        large = [trial for trial in trials if trial.is_large]
        distant_shifts = np.array([trial.distant_shift for trial in trials])
        cells = (
            len(trials),
            len(large),
            sum(trial.cause is not None for trial in large),
            f"{max(trial.shift for trial in large if trial.cause):.2f}",
            np.isnan(distant_shifts).sum(),
            f"{np.nanmax([trial.distant_shift for trial in large]):.2f}",
            f"{np.nanmax(distant_shifts):.2f}",
        )
        print(f"| {error_type} |", " | ".join(map(str, cells)), "|", flush=True)


def report_false_alarms():
    print("| Input |", " | ".join(map(str.capitalize, false_alarms.OUTCOMES)), "|")
    print("|---|" + "--:|" * len(false_alarms.OUTCOMES))
    with tempfile.TemporaryDirectory() as directory:
        outcomes = false_alarms.check_generated(100, directory) | false_alarms.check_real()
    for kind, counts in outcomes.items():
        print(f"| {kind} |", " | ".join(f"{counts[n]:,}" for n in false_alarms.OUTCOMES), "|")


def report_true_errors():
    print("| Method | Design | `RMSE` | In range | `MAP_RMSE` | In range | Coverage |")
    print("|---|---|" + "--:|" * 5)
    for method, layout in product(("auto", "kriging", "idw"), sampling_layouts.LAYOUTS):
        runs = product(sampling_layouts.FIELDS, range(8))
        *ratios, coverage = np.array(
            [sampling_layouts.score_against_true_field(method, layout, *r) for r in runs]
        ).T
        cells = [f"{r.mean():.2f} | {np.mean((r > 0.65) & (r < 1.5)):.0%}" for r in ratios]
        print(
            f"| `{method}` | {layout} |",
            " | ".join(cells),
            f"| {coverage.mean():.0%} |",
            flush=True,
        )


def report_fuzzy_coverage():
    print(
        "| Method |",
        " | ".join(sampling_layouts.LAYOUTS),
        "|\n|---|" + "--:|" * len(sampling_layouts.LAYOUTS),
    )
    for method in FUZZY_METHODS:
        cells = []
        for layout in sampling_layouts.LAYOUTS:
            runs = product(sampling_layouts.FIELDS, range(4))
            coverages = [
                sampling_layouts.score_against_true_field(method, layout, *run, FOLDS=0)[2]
                for run in runs
            ]
            cells.append(f"{np.mean(coverages):.0%}")
        print(f"| `{method}` |", " | ".join(cells), "|", flush=True)


def count_exceedances(element, seed, thresholds=None, method="auto"):
    """Train on a random half of the soil data. Return expected and observed counts (levels, 2)."""
    with open(SHARED / "data/usgs_soil/topsoil.csv", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row[element]]
    x, y, values = np.array([[row[name] for name in ("x", "y", element)] for row in rows], float).T
    tested, xy = np.random.default_rng(seed).random(len(rows)) < 0.5, np.column_stack([x, y])
    training = gis.make_points(xy[~tested], "EPSG:5070", v=values[~tested])
    result = gis.run_algorithm(
        method, INPUT=training, FIELDS=["v"], FOLDS=0, OUTPUT_MODEL=gis.TEMPORARY
    )
    saved = SavedModel.load(result["OUTPUT_MODEL"])
    test_xy = gis.reproject_xy(xy[tested], "EPSG:5070", saved.frame.crs)
    prediction = saved.surface.predict(Sites(saved.frame.positions(test_xy)), error=True)
    return np.array(
        [
            (saved.surface.exceedance(prediction, level).sum(), np.sum(values[tested] > level))
            for level in thresholds or np.percentile(values, PERCENTILES).tolist()
        ]
    )


def report_probabilities():
    print(
        "| Element |",
        " | ".join(f"{percentile}th" for percentile in PERCENTILES),
        "|\n|---|--:|--:|--:|",
    )
    for element in ("pb", "zn", "as"):
        counts = np.array([count_exceedances(element, seed) for seed in range(5)])
        cells = [
            f"{expected.mean():.1f} / {observed.mean():.1f} "
            f"({min(expected / observed):.2f} to {max(expected / observed):.2f})"
            for expected, observed in counts.transpose(1, 2, 0)
        ]
        print(f"| {element} |", " | ".join(cells), "|", flush=True)


JOBS = {
    "errors": report_injected_errors,
    "alarms": report_false_alarms,
    "truth": report_true_errors,
    "fuzzy": report_fuzzy_coverage,
    "regional": regional_variance.report_regional_variance,
    "probabilities": report_probabilities,
    "preferential": preferential.report_areas,
}

if __name__ == "__main__":
    for _, job in select_jobs(JOBS):
        job()
        print()
