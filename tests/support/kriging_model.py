"""A kriging model with a fixed variogram, for tests of the algorithms that use its uncertainty."""

from gis import (
    EXTENT,
    TEMPORARY,
    LogFeedback,
    make_box,
    make_layer,
    make_points,
    make_scatter,
    run_algorithm,
)
from session import ROOT

XY, VALUES = make_scatter(30)
FIXED_VARIOGRAM = {"VARIOGRAM": "exponential", "NUGGET": 0.5, "PARTIAL_SILL": 4, "RANGE": 3000}
GRID_PARAMETERS = {"EXTENT": EXTENT, "PIXEL_SIZE": 250}
HALF_BOXES = [make_box(x, 5_000_000, x + 5000, 5_010_000) for x in (500_000, 505_000)]
ZONES = make_layer("Polygon", HALF_BOXES, name=["West <b>", "East"])
MODEL_DIRECTORY = ROOT / "tests/models/format2"


def train_kriging_model(directory):
    """Run `kriging` with THRESHOLD=24, and write the model and report to `directory`.

    Return the algorithm's results, with its `LogFeedback` under the key "log".
    """
    log = LogFeedback()
    outputs = {"OUTPUT_MODEL": directory / "model.json", "OUTPUT_REPORT": directory / "report.html"}
    outputs |= dict.fromkeys(("OUTPUT", "OUTPUT_PROBABILITY"), TEMPORARY)
    parameters = {"INPUT": make_points(XY, v=VALUES), "FIELDS": ["v"], "FOLDS": 0}
    parameters |= {"THRESHOLD": 24, "UNIT": "°C", **FIXED_VARIOGRAM, **GRID_PARAMETERS}
    return run_algorithm("kriging", log, **parameters, **outputs) | {"log": log}
