"""The satellite case of ../shared/accuracy/large: a large data set with cloud-shaped gaps."""

import tempfile
from pathlib import Path

import gis
import numpy as np
from scipy.spatial import cKDTree
from session import SHARED
from speed_table import compute_rms
from synthetic_inputs import time_call

MIRRORS = {"north to south": (1, -1), "east to west": (-1, 1), "both ways": (-1, -1)}
SEEDS = (0, 1, 2)


def read_published_split():
    """Return the (xy, values) of the training set and of the test set."""
    x, y, value, fold = np.loadtxt(
        SHARED / "accuracy/large/satellite.csv", delimiter=",", skiprows=1, unpack=True
    )
    return [(np.column_stack([x, y])[part], value[part]) for part in (fold == 0, fold > 0)]


def score_method(method, training, test, directory, repeat_count=1, **settings):
    """Return the seconds that a default run takes to predict `test`, its RMSE and its coverage."""
    layers = {
        name: gis.run_algorithm(
            "native:savefeatures",
            INPUT=gis.make_points(xy, v=values),
            OUTPUT=directory / f"{name}.gpkg",
        )["OUTPUT"]
        for name, (xy, values) in (("INPUT", training), ("TEST", test))
    }
    seconds, result = time_call(
        lambda: gis.run_algorithm(
            method, FIELDS=["v"], OUTPUT_RESIDUALS=gis.TEMPORARY, **layers, **settings
        ),
        repeat_count,
    )
    low, observed, mean, high = (
        gis.read_column(result["OUTPUT_RESIDUALS"], name)
        for name in ("lower90", "observed", "predicted", "upper90")
    )
    if len(observed) != len(test[1]):
        raise SystemExit(f"{method} was not tested on every row.")
    return (
        seconds,
        compute_rms(mean - observed),
        float(np.mean((low <= observed) & (observed <= high))),
    )


def iter_splits():
    """Yield the published split, then its cloud mask mirrored over the training set."""
    (xy, values), test = read_published_split()
    yield "As published", (xy, values), test
    clouds = cKDTree(test[0])
    for name, mirror in MIRRORS.items():
        hidden = clouds.query(xy * mirror)[0] < 700
        yield f"Mirrored {name}", (xy[~hidden], values[~hidden]), (xy[hidden], values[hidden])


if __name__ == "__main__":
    print("| Cloud mask |", *(f"`SEED={seed}` |" for seed in SEEDS))
    print("|---|" + "--:|" * len(SEEDS))
    with tempfile.TemporaryDirectory() as scratch:
        for name, *parts in iter_splits():
            results = [score_method("auto", *parts, Path(scratch), SEED=seed) for seed in SEEDS]
            print(
                f"| {name} |",
                *(f"{error:.3f} ({coverage:.0%}) |" for _, error, coverage in results),
                flush=True,
            )
