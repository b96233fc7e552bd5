"""Run time and results of `fuzzyinference`, against scikit-fuzzy's control system.

The plugin reads and writes GeoTIFFs. The peer gets arrays of some cells, and its time is scaled
up. It is timed on a universe of 101 points, and compared on a finer one.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import gis
import numpy as np
from scipy.ndimage import gaussian_filter
from speed_table import check_agreement, print_comparison
from synthetic_inputs import time_call

INPUTS = ("slope", "clay", "rain")
LEVELS = {"low": (0, 0, 5), "medium": (0, 5, 10), "high": (5, 10, 10)}
GRADES = {f"grade{n}": (max(25 * n - 25, 0), 25 * n, min(25 * n + 25, 100)) for n in range(5)}
SPREAD = 10  # of the grades, where they are Gaussian
# Every pair of levels, and every triple.
RULES = {
    input_count: [
        (levels, f"grade{round(sum(map(list(LEVELS).index, levels)) * 2 / input_count)}")
        for levels in itertools.product(LEVELS, repeat=input_count)
    ]
    for input_count in (2, 3)
}
JOBS = [
    (2, "centroid", False),
    (3, "centroid", False),
    (3, "centroid", True),
    (3, "bisector", False),
    (3, "mom", False),
]


def format_rules(input_count, method, is_gaussian):
    """Return the rule base for `input_count` inputs as typed rules."""
    lines = [f"USE {method}"]
    variables = [(f"INPUT {name} from 0 to 10", LEVELS) for name in INPUTS[:input_count]]
    for head, sets in [*variables, ("OUTPUT score from 0 to 100", GRADES)]:
        lines += [head, *(f"{name} = triangle {a} {b} {c}" for name, (a, b, c) in sets.items())]
    if is_gaussian:
        lines[-len(GRADES) :] = [
            f"{n} = around {b} spread {SPREAD}" for n, (_, b, _) in GRADES.items()
        ]
    for levels, grade in RULES[input_count]:
        condition = " AND ".join(map("{} is {}".format, INPUTS, levels))
        lines.append(f"IF {condition} THEN score is {grade}")
    return "\n".join(lines)


def run_control_system(input_count, method, is_gaussian, values, point_count):
    """Return scikit-fuzzy's run time in seconds, and its output."""
    from skfuzzy import control, gaussmf, trimf

    inputs = [control.Antecedent(np.linspace(0, 10, 11), name) for name in INPUTS[:input_count]]
    score = control.Consequent(np.linspace(0, 100, point_count), "score", method)
    for variable, sets in [*((variable, LEVELS) for variable in inputs), (score, GRADES)]:
        for name, corners in sets.items():
            variable[name] = trimf(variable.universe, corners)
    for name, (_, centre, _) in GRADES.items() if is_gaussian else ():
        score[name] = gaussmf(score.universe, centre, SPREAD)
    rules = []
    for levels, grade in RULES[input_count]:
        condition = inputs[0][levels[0]]
        for variable, level in zip(inputs[1:], levels[1:]):
            condition = condition & variable[level]
        rules.append(control.Rule(condition, score[grade]))
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules), cache=False)
    start = time.perf_counter()
    simulation.inputs(dict(zip(INPUTS, values)))
    simulation.compute()
    return time.perf_counter() - start, simulation.output["score"]


def time_inference(directory, side=2000, sampled_count=10_000):
    """Time each of `JOBS` on `side` x `side` cells."""
    rng = np.random.default_rng(2027)
    fields = [gaussian_filter(rng.normal(size=(side, side)), 4) for _ in INPUTS]
    fields = np.clip(5 + 2.5 * np.array(fields) / np.std(fields), 0, 10).astype(np.float32)
    rasters = [gis.write_raster(directory / f"{n}.tif", f, size=10) for n, f in zip(INPUTS, fields)]
    cells = rng.choice(side * side, sampled_count, replace=False)
    for input_count, method, is_gaussian in JOBS:
        settings = {
            "RULES": format_rules(input_count, method, is_gaussian),
            "INPUTS": rasters[:input_count],
        }
        seconds, result = time_call(
            lambda settings=settings: gis.run_algorithm(
                "fuzzyinference", OUTPUT=directory / "s.tif", **settings
            )
        )
        values = fields.reshape(len(INPUTS), -1)[:input_count, cells].astype(float)
        peer_seconds = (
            run_control_system(input_count, method, is_gaussian, values, 101)[0]
            * side**2
            / sampled_count
        )
        expected = run_control_system(input_count, method, is_gaussian, values[:, :100], 10_001)[1]
        actual = gis.read_raster(result["OUTPUT"]).values.ravel()[cells[:100]]
        shapes = "Gaussians" if is_gaussian else "triangles"
        print_comparison(
            f"{len(RULES[input_count])} rules, {method} of {shapes}, {side}² cells",
            seconds,
            f"scikit-fuzzy's control system, scaled from {sampled_count:,} cells",
            peer_seconds,
            check_agreement(actual, expected, (0, 100), 1e-3),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_inference(Path(scratch), *map(int, sys.argv[1:]))
