"""Time, peak memory and cancel latency of whole runs with default settings.

Arguments select jobs by a word in their names. `new` selects the growth table, and further words
select its algorithms.
"""

import sys
import tempfile
from pathlib import Path

import gis
import large_cases
import numpy as np
import scaling_cases
import synthetic_inputs
from synthetic_inputs import EXTENT
from timing import time_core_call, time_processing_runs, time_qgis_process

from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe


def report_large_cases(directory, words):
    """Time each large case whose name contains all of `words`."""
    print("| Job | Seconds | Peak MB | Cancel latency (s) | RMSE |\n|---|--:|--:|--:|--:|")
    for name, algorithm, parameters in large_cases.iter_cases(directory):
        if all(word in name for word in words):
            (run,) = time_processing_runs(algorithm, parameters())
            rmse = f"{run.rmse:.3f}" if run.rmse else ""
            figures = f"{run.seconds:.1f} | {run.peak:,.0f} | {run.cancel:.2f} | {rmse}"
            print(f"| {name} | {figures} |", flush=True)
    if all(word in "interfaces" for word in words):
        report_interfaces(directory)


def report_interfaces(directory):
    """Time the kriging of 1,500 points to 1000² cells through each interface."""
    xy, values = synthetic_inputs.draw_samples(1500, 1)
    settings = {
        "INPUT": synthetic_inputs.write_points(directory, xy, values),
        "FIELDS": "v",
        "EXTENT": EXTENT,
        "PIXEL_SIZE": 100,
        "FOLDS": 0,
        "OUTPUT": directory / "k.tif",
    }

    def run_core():
        surface = Recipe(Kriging()).train(Samples.from_arrays(xy, values)).surface
        surface.predict(Sites(synthetic_inputs.compute_cell_centres(1000)))

    timers = {
        "processing.run": lambda: synthetic_inputs.time_call(
            lambda: gis.run_algorithm("kriging", **settings), 1
        )[0],
        "qgis_process": lambda: time_qgis_process("kriging", settings),
        "the core, at a million scattered sites": lambda: time_core_call(run_core),
    }
    for name, seconds in timers.items():
        median = np.median([seconds() for _ in range(3)])
        print(f"| interfaces: {name} | {median:.1f} | | | |", flush=True)


def report_growth(directory, words):
    """Time each case at two sizes. The smaller runs twice, to exclude library loading."""
    print(
        "| Algorithm | Job | `processing.run` (s) | Growth | Peak MB | Cancel latency (s) | "
        "`qgis_process` (s) | Core (s) |\n|---|---|" + "--:|" * 6
    )
    for algorithm, job in scaling_cases.JOBS:
        if words and algorithm not in words:
            continue
        typical, tenfold = job(directory, 1), job(directory, 10)
        first, second, last = time_processing_runs(
            algorithm, typical.parameters, typical.parameters, tenfold.parameters
        )
        ratio = last.seconds / second.seconds
        growth = f"{ratio:.1f}x"
        if typical.core:
            time_core_call(typical.core)
        for case, run, seconds, note in (
            (typical, first, f"{second.seconds:.2f} (first {first.seconds:.2f})", ""),
            (tenfold, last, f"{last.seconds:.2f}", growth),
        ):
            cancel = f"{run.cancel:.2f}"
            command = time_qgis_process(algorithm, case.parameters)
            core = f"{time_core_call(case.core):.2f}" if case.core else ""
            print(
                f"| `{algorithm}` | {case.size} | {seconds} | {note} | {run.peak:,.0f} | "
                f"{cancel} | {command:.1f} | {core} |",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:2] != ["new"]:
            report_large_cases(Path(scratch), sys.argv[1:])
        if sys.argv[1:2] in ([], ["new"]):
            report_growth(Path(scratch), sys.argv[2:])
