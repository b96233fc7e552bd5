"""Run times with default settings, which include cross-validation.

Arguments select jobs by name.
"""

import tempfile
from functools import partial
from pathlib import Path

import gis
import numpy as np
import peers
import satellite
import synthetic_inputs
from accuracy import METHODS
from job_selection import select_jobs
from random_fields import FIELDS
from speed_table import compute_rms
from synthetic_inputs import EXTENT, SIDE, SOUTH, VARIOGRAM, WEST, time_call
from timing import time_processing_runs

SEED = 31_415


def print_row(job, seconds, comparison, result=""):
    """Print one row of the Markdown table."""
    print(f"| {job} | {seconds:.3g} | {comparison} | {result} |", flush=True)


def write_samples(directory, field, point_count, dem=None):
    """Write noisy samples of `field`. Return their path, and the truth at every 97th cell."""
    xy = gis.ORIGIN + np.random.default_rng([SEED, point_count]).uniform(0, SIDE, (point_count, 2))
    point_elevations = cell_elevations = 0.0
    if dem:
        elevations = gis.read_raster(dem).values.reshape(1000, 1000) - 1000
        column, row = (np.abs(xy - (WEST, SOUTH + SIDE)) * 1000 // SIDE).astype(int).T
        point_elevations, cell_elevations = elevations[row, column], elevations.ravel()[::97]
    points = synthetic_inputs.write_points(
        directory, xy, field.evaluate_at(xy, SEED, point_elevations, add_noise=True)
    )
    return points, field.evaluate_at(
        synthetic_inputs.compute_cell_centres(1000)[::97], SEED, cell_elevations
    )


def time_million_cells(directory):
    """Compare default runs with kriging that has a fixed variogram and no validation."""
    outputs = {"OUTPUT": directory / "mean.tif", "OUTPUT_ERROR": directory / "error.tif"}
    run = partial(gis.run_algorithm, FIELDS=["v"], EXTENT=EXTENT, PIXEL_SIZE=SIDE / 1000, **outputs)
    for name, field in FIELDS.items():
        points = write_samples(directory, field, 1500)[0]
        fixed = time_call(partial(run, "kriging", INPUT=points, FOLDS=0, **VARIOGRAM), 5)[0]
        print_row(f"Fixed kriging, {name}", fixed, "")
        for dem in (None, synthetic_inputs.write_dem(directory, 1000)):
            points, truth = write_samples(directory, field, 1500, dem)
            for method in ("kriging", "auto"):
                seconds = time_call(partial(run, method, INPUT=points, COVARIATES=dem and [dem]))[0]
                error = compute_rms(gis.read_raster(outputs["OUTPUT"]).values.ravel()[::97] - truth)
                ratio = seconds / fixed
                print_row(
                    f"`{method}`, {name}{', with a DEM' if dem else ''}",
                    seconds,
                    f"{ratio:.1f} x fixed",
                    f"The map's RMSE is {error:.3g}",
                )


def time_small_runs(directory):
    """Time each method on 200 points. The skewed field is fitted with every transform."""
    outputs = {
        "OUTPUT": str(directory / "mean.tif"),
        "OUTPUT_REPORT": str(directory / "report.html"),
    }

    def build_parameters(field):
        return {
            "INPUT": write_samples(directory, FIELDS[field], 200)[0],
            "FIELDS": ["v"],
            **outputs,
        }

    for method in METHODS:
        times = {
            name: time_call(partial(gis.run_algorithm, method, **build_parameters(name)))[0]
            for name in FIELDS
        }
        seconds = max(times.values())
        first = np.median(
            [time_processing_runs(method, build_parameters("smooth"))[0].seconds for _ in range(3)]
        )
        details = ", ".join(f"{name} {duration:.2f}" for name, duration in times.items())
        note = f"Smooth, as the first run after QGIS starts: {first:.1f}"
        print_row(f"`{method}`, 200 points with a report", seconds, details, note)


def time_satellite(directory):
    training, test = satellite.read_published_split()
    scores = {
        name: satellite.score_method(name, training, test, directory, 3)
        for name in ("auto", "kriging")
    }
    peer_seconds, predicted = peers.run_gpboost(*training, test[0])
    for method, (seconds, error, coverage) in scores.items():
        print_row(
            f"`{method}`, 105,569 satellite points to 42,740 in gaps",
            seconds,
            f"{peer_seconds / seconds:.1f} x as fast as GPBoost ({peer_seconds:.3g} s)",
            f"RMSE {error:.3f} ({coverage:.0%}), against {compute_rms(predicted - test[1]):.3f}",
        )


JOBS = {"million_cells": time_million_cells, "small": time_small_runs, "satellite": time_satellite}

if __name__ == "__main__":
    print("| Job | Seconds | Comparison | Result |\n|---|--:|---|---|")
    for _, job in select_jobs(JOBS):
        with tempfile.TemporaryDirectory() as scratch:
            job(Path(scratch))
