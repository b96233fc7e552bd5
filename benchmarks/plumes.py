"""Accuracy of `auto` on groundwater monitoring rounds, with single results held out."""

import csv
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import gis
import numpy as np
from series import read_columns
from session import SHARED

PLUME_DIRECTORY = SHARED / "accuracy/plumes"
GENERATED_CASE_COUNT = 6


class MonitoringResults(NamedTuple):
    """One row for each laboratory result. A non-detect's `concentration` is its limit."""

    xy: np.ndarray
    dates: np.ndarray
    concentration: np.ndarray
    is_nondetect: np.ndarray
    folds: np.ndarray

    def make_layer(self, row_mask=slice(None)):
        prefixes = np.where(self.is_nondetect, "<", "")
        texts = [f"{prefix}{value:.10g}" for prefix, value in zip(prefixes, self.concentration)]
        columns = {"date": self.dates[row_mask], "value": np.array(texts)[row_mask]}
        return gis.make_points(self.xy[row_mask], **{k: v.tolist() for k, v in columns.items()})

    def compute_rmse(self, predicted):
        """Return the RMSE of log10. A prediction under a non-detect's limit has no error."""
        errors = np.log10(predicted / self.concentration)
        errors = np.where(self.is_nondetect, np.maximum(errors, 0), errors)
        return float(np.sqrt(np.mean(errors**2)))


def read_results(case):
    with open(PLUME_DIRECTORY / f"{case}.csv", encoding="utf-8") as file:
        x, y, dates, texts, folds = np.array(list(csv.reader(file))[1:]).T
    xy = np.column_stack([x, y]).astype(float) + gis.ORIGIN
    concentration = np.char.lstrip(texts, "<").astype(float)
    is_nondetect = np.char.startswith(texts, "<")
    return MonitoringResults(xy, dates, concentration, is_nondetect, folds.astype(int))


def generate_results(seed):
    """Return rounds at 10 to 25 wells in a plume that moves, spreads and decays."""
    rng = np.random.default_rng(seed)
    well_count, round_count = rng.integers(10, 26), rng.integers(6, 14)
    wells = rng.uniform((-30, -60), (200, 60), (well_count, 2))
    days = np.cumsum(rng.integers(70, 150, round_count))
    well, step = np.nonzero(rng.random((well_count, round_count)) < 0.85)
    (x, y), age = wells[well].T, days[step] / 365 + rng.uniform(1, 3)
    length, width = 15 + rng.uniform(8, 16) * np.sqrt(age), 5 + 4 * np.sqrt(age)
    distance = np.hypot((x - rng.uniform(5, 35) * age) / length, y / width)
    plume = 30_000 * np.exp(-rng.uniform(0, 0.7) * age - distance ** rng.uniform(1.2, 2))
    log_errors = rng.normal(0, 0.3, well_count)[well] + rng.normal(0, 0.08, round_count)[step]
    log_errors += rng.uniform(0.1, 0.25) * rng.standard_t(5, len(well))
    concentration = (plume + 0.05) * 10**log_errors
    limits = np.where(rng.random(len(well)) < 0.1, 10.0, 1.0)
    return MonitoringResults(
        wells[well] + gis.ORIGIN,
        (np.datetime64("2020-01-01") + days[step]).astype(str),
        np.maximum(concentration, limits),
        concentration < limits,
        rng.permutation(len(well)) % 5 + 1,
    )


def predict_held_out(results):
    """Return the prediction and 90% limits (3, rows), each from a model of the other folds."""
    predictions = np.empty((3, len(results.folds)))
    with tempfile.TemporaryDirectory() as directory:
        for fold in np.unique(results.folds):
            is_test, model_path = results.folds == fold, Path(directory, f"fold{fold}.json")
            training = {"INPUT": results.make_layer(~is_test), "FIELDS": ["value"]}
            gis.run_algorithm(
                "auto", **training, TIME_FIELD="date", FOLDS=0, OUTPUT_MODEL=model_path
            )
            test_layer = results.make_layer(is_test)
            output = gis.run_algorithm(
                "predictfeatures", MODEL=str(model_path), INPUT=test_layer, OUTPUT=gis.TEMPORARY
            )["OUTPUT"]
            predictions[:, is_test] = read_columns(output, "predicted", "lower90", "upper90")
    return predictions


def score_well_means(results):
    """Return the RMSE of each well's geometric mean in the other folds, with half the limits."""
    logs = np.log10(results.concentration / (1 + results.is_nondetect))
    same_well = (results.xy[:, None] == results.xy).all(axis=2)
    weights = (same_well + 1e-9) * (results.folds[:, None] != results.folds)
    return results.compute_rmse(10 ** (weights @ logs / weights.sum(axis=1)))


def print_scores(case, results, reference_rmse):
    """Print one table row, and return the ratio of the RMSE to `reference_rmse`."""
    start = time.perf_counter()
    predicted, low, high = predict_held_out(results)
    rmse, observed = results.compute_rmse(predicted), results.concentration
    is_covered = (low <= observed) & (results.is_nondetect | (observed <= high))
    cells = f"{reference_rmse:.3f} | {rmse:.3f} | {rmse / reference_rmse:.3f}"
    seconds = time.perf_counter() - start
    print(f"| {case} | {cells} | {is_covered.mean():.0%} | {seconds:.0f} |", flush=True)
    return rmse / reference_rmse


def print_table(reference_name, cases):
    print(f"\n| Case | {reference_name} RMSE | Plugin RMSE | Ratio | Coverage | Seconds |")
    print("|---|" + "--:|" * 5)
    ratios = [print_scores(*case) for case in cases]
    print(f"| Geometric mean | | | {np.exp(np.mean(np.log(ratios))):.3f} | | |")


def main():
    with open(PLUME_DIRECTORY / "peers.csv", encoding="utf-8") as file:
        peers = {case: min(map(float, scores)) for case, *scores in list(csv.reader(file))[1:]}
    print_table("Best reference", [(case, read_results(case), peers[case]) for case in peers])
    generated = enumerate(map(generate_results, range(GENERATED_CASE_COUNT)))
    print_table("Well mean", [(f"generated_{n}", x, score_well_means(x)) for n, x in generated])


if __name__ == "__main__":
    sys.exit(main())
