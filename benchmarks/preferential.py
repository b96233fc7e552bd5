"""The area above a threshold from preferential samples, and from designs that are not biased."""

import tempfile
from pathlib import Path

import gis
import numpy as np
from sampling_layouts import EXTENT, LAYOUTS, SIDE, make_matern_field
from scipy.special import softmax

from fuzzysurface.core.modelfile import SavedModel

SAMPLE_COUNT, CANDIDATE_COUNT, PERCENTILE = 100, 10_000, 85
LENGTH_SCALE = 130


def draw_preferential(rng, field, preference):
    """Return locations drawn with a probability proportional to exp(`preference` * `field`)."""
    candidates = rng.uniform(0, SIDE, (CANDIDATE_COUNT, 2))
    return rng.choice(candidates, SAMPLE_COUNT, False, softmax(preference * field(candidates)))


def draw_infill(rng, field, initial):
    """Return the locations `initial`, and four more around each of the 12 highest."""
    highest = initial[np.argsort(field(initial))[-12:], None]
    infill = highest + rng.uniform(-70, 70, (12, 4, 2))
    return np.vstack([initial, *infill.clip(0, SIDE)])


def make_field(rng):
    return make_matern_field(rng, 0.5, LENGTH_SCALE)


DESIGNS = {
    "Proportional to the value": lambda rng, field: draw_preferential(rng, field, 1),
    "Random": lambda rng, field: draw_preferential(rng, field, 0),
    "Proportional to an unrelated field": lambda rng, _: draw_preferential(rng, make_field(rng), 1),
    "Plots": lambda rng, _: LAYOUTS["plots"](rng).reshape(-1, 2),
    "Grid, then infill": lambda rng, field: draw_infill(
        rng, field, LAYOUTS["grid"](rng).reshape(-1, 2)
    ),
    "Random, then infill": lambda rng, field: draw_infill(
        rng, field, rng.uniform(0, SIDE, (64, 2))
    ),
}


def score_area(design, seed, method="auto"):
    """Return whether the fit was corrected, the relative area, and whether it is covered."""
    rng = np.random.default_rng(seed)
    field = make_field(rng)
    threshold = np.exp(np.percentile(field(rng.uniform(0, SIDE, (CANDIDATE_COUNT, 2))), PERCENTILE))
    xy = DESIGNS[design](rng, field)
    region = gis.make_box(*gis.ORIGIN, *np.add(gis.ORIGIN, SIDE))
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "model.json")
        points = gis.make_points(xy + gis.ORIGIN, v=np.exp(field(xy)))
        settings = {"EXTENT": EXTENT, "PIXEL_SIZE": SIDE / 50, "FOLDS": 0, "OUTPUT_MODEL": model}
        gis.run_algorithm(method, INPUT=points, FIELDS=["v"], **settings)
        is_corrected = "preferential sampling" in SavedModel.load(model).summary
        result = gis.run_algorithm(
            "zonalestimates",
            MODEL=model,
            INPUT=gis.make_layer("Polygon", [region], gis.UTM, id=[1]),
            THRESHOLD=float(threshold),
            OUTPUT=gis.TEMPORARY,
        )
    area = SIDE**2 * (1 - PERCENTILE / 100)
    is_covered = result["AREA_ABOVE_LOWER90"] <= area <= result["AREA_ABOVE_UPPER90"]
    return is_corrected, result["AREA_ABOVE"] / area, is_covered


def report_areas(field_count=20):
    print("| Design | Corrected | `auto`: area | Coverage | `kriging`: area | Coverage |")
    print("|---|" + "--:|" * 5)
    for design in DESIGNS:
        auto, kriging = (
            np.mean([score_area(design, seed, method) for seed in range(field_count)], axis=0)
            for method in ("auto", "kriging")
        )
        cells = [f"{area:.2f} | {coverage:.0%}" for _, area, coverage in (auto, kriging)]
        print(f"| {design} | {auto[0]:.0%} |", " | ".join(cells), "|", flush=True)
