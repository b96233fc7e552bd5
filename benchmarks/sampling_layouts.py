"""Reported errors against true errors, for several sampling designs on known fields."""

import tempfile
from functools import cache
from pathlib import Path

import gis
import numpy as np
from session import SHARED

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites

SIDE = 1000
EXTENT = f"500000,{500_000 + SIDE},5000000,{5_000_000 + SIDE} [{gis.UTM}]"
CORES = np.array([[0, 0], [5, 0], [0, 5], [-5, 0], [0, -5]])


def _draw_grid(rng):
    steps = (np.arange(12) + 0.5) * SIDE / 12
    return np.stack(np.meshgrid(steps, steps), -1) + rng.uniform(-20, 20, 2)


def _draw_clumps(rng):
    clumps = rng.uniform(100, 900, (3, 1, 2)) + rng.normal(0, 25, (3, 40, 2))
    return np.vstack([rng.uniform(0, SIDE, (40, 2)), *clumps])


def _draw_transects(rng):
    across = (np.arange(5) + 0.5) * 200 + rng.uniform(-40, 40, 5)
    return np.stack(np.meshgrid(across, np.linspace(5, 995, 50)), -1)


LAYOUTS = {
    "even": lambda rng: rng.uniform(0, SIDE, (150, 2)),
    "plots": lambda rng: rng.uniform(10, 990, (25, 1, 2)) + CORES,
    "clumps": _draw_clumps,
    "transects": _draw_transects,
    "revisited": lambda rng: rng.uniform(0, SIDE, (60, 1, 2)) + rng.normal(0, 3, (60, 4, 2)),
    "grid": _draw_grid,
}


@cache
def _read_walker_lake():
    return gis.read_raster(SHARED / "data/walker/exhaustive_v.tif").values[0]


def make_walker_field(_):
    def evaluate_at(xy):
        values = _read_walker_lake()
        rows, columns = (xy[:, ::-1] / SIDE * values.shape).astype(int).T
        return values[rows.clip(0, len(values) - 1), columns.clip(0, values.shape[1] - 1)]

    return evaluate_at


def make_matern_field(rng, smoothness, length_scale):
    """Return a function that samples a field of unit variance, with a little noise."""
    waves = rng.normal(size=(800, 2)) / np.sqrt(rng.chisquare(2 * smoothness, (800, 1)))
    phases = rng.uniform(0, 2 * np.pi, 800)

    def evaluate_at(xy):
        field = np.cos(xy @ waves.T / length_scale + phases).sum(axis=1) / 20
        return field + rng.normal(0, 0.05, len(xy))

    return evaluate_at


def make_skewed_field(rng):
    logarithm = make_matern_field(rng, 0.5, 150)
    return lambda xy: 50 * np.exp(0.6 * logarithm(xy))


FIELDS = {
    "walker": make_walker_field,
    "rough": lambda rng: make_matern_field(rng, 0.5, 150),
    "smooth": lambda rng: make_matern_field(rng, 1.5, 60),
    "skewed": make_skewed_field,
}


def score_against_true_field(method, layout, field, seed, **settings):
    """Return `RMSE` and `MAP_RMSE` relative to the true RMSE, and the interval coverage."""
    rng = np.random.default_rng([seed, *layout.encode(), *field.encode()])
    truth, xy = FIELDS[field](rng), LAYOUTS[layout](rng).reshape(-1, 2)
    with tempfile.TemporaryDirectory() as directory:
        result = gis.run_algorithm(
            method,
            INPUT=gis.make_points(xy + gis.ORIGIN, v=truth(xy)),
            FIELDS=["v"],
            EXTENT=EXTENT,
            OUTPUT_MODEL=Path(directory, "model.json"),
            **settings,
        )
        saved = SavedModel.load(result["OUTPUT_MODEL"])
    cells = rng.uniform(0, SIDE, (2000, 2))
    prediction = saved.surface.predict(Sites(saved.frame.positions(cells + gis.ORIGIN)), error=True)
    true, (low, high) = truth(cells), saved.surface.compute_interval(prediction)
    rmse = np.sqrt(np.mean((prediction.mean - true) ** 2))
    ratios = ((result[name] or np.nan) / rmse for name in ("RMSE", "MAP_RMSE"))
    return *ratios, np.mean((low <= true) & (true <= high))
