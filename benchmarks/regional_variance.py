"""Zone intervals on a field whose standard deviation is 1 in the west and 5 in the east."""

from itertools import product

import gis
import numpy as np
from sampling_layouts import make_matern_field

SIDE, ZONE_SIDE, CELL_SIZE, SAMPLE_COUNT = 1200, 200, 20, 150


def score_zones(seed):
    """Return the coverage of the 90% intervals of the western zones, and of the eastern ones."""
    rng = np.random.default_rng(seed)
    centres = np.arange(CELL_SIZE / 2, SIDE, CELL_SIZE)
    cells = np.array(list(product(centres, centres)))
    xy = rng.uniform(0, SIDE, (SAMPLE_COUNT, 2))
    points = np.vstack([xy, cells])
    field = make_matern_field(rng, 0.5, 150)(points) * np.where(points[:, 0] < SIDE / 2, 1, 5)
    x, y = gis.ORIGIN
    model = gis.run_algorithm(
        "auto",
        INPUT=gis.make_points(xy + gis.ORIGIN, v=field[:SAMPLE_COUNT]),
        FIELDS=["v"],
        FOLDS=0,
        EXTENT=f"{x},{x + SIDE},{y},{y + SIDE} [{gis.UTM}]",
        PIXEL_SIZE=CELL_SIZE,
        OUTPUT_MODEL=gis.TEMPORARY,
    )["OUTPUT_MODEL"]
    corners = gis.ORIGIN + list(product(range(0, SIDE, ZONE_SIDE), repeat=2))
    zones = gis.make_layer("Polygon", [gis.make_box(*c, *(c + ZONE_SIDE)) for c in corners])
    output = gis.run_algorithm("zonalestimates", MODEL=model, INPUT=zones, OUTPUT=gis.TEMPORARY)
    low, high = (gis.read_column(output["OUTPUT"], f"v_{name}90") for name in ("lower", "upper"))
    shape = SIDE // ZONE_SIDE, ZONE_SIDE // CELL_SIZE
    truth = field[SAMPLE_COUNT:].reshape(*shape, *shape).mean(axis=(1, 3)).ravel()
    return ((low <= truth) & (truth <= high)).reshape(2, -1).mean(axis=1)


def report_regional_variance():
    west, east = np.mean([score_zones(seed) for seed in range(30)], axis=0)
    print(f"Zone intervals hold {west:.0%} in the west and {east:.0%} in the east.")
