"""Synthetic inputs for the benchmarks, and a timer."""

import time
from pathlib import Path

import gis
import numpy as np
from osgeo import gdal

SIDE = 100_000
WEST, SOUTH = gis.ORIGIN.tolist()
EXTENT = f"{WEST},{WEST + SIDE},{SOUTH},{SOUTH + SIDE} [{gis.UTM}]"
VARIOGRAM = {"VARIOGRAM": "exponential", "NUGGET": 0.25, "PARTIAL_SILL": 25, "RANGE": 15_000}


def evaluate_true_field(xy):
    """Return a sum of waves at `xy` (n, 2), with detail at every sampling density."""
    rng = np.random.default_rng(11)
    lengths = np.geomspace(SIDE / 2, SIDE / 300, 24)
    angles, phases = rng.uniform(0, 2 * np.pi, (2, 24))
    total = np.zeros(len(xy))
    for length, angle, phase in zip(lengths, angles, phases):
        distances = (xy - gis.ORIGIN) @ (np.cos(angle), np.sin(angle))
        total += np.sqrt(length / SIDE) * np.sin(2 * np.pi * distances / length + phase)
    return 5 * total


def draw_samples(point_count, seed):
    rng = np.random.default_rng(seed)
    xy = gis.ORIGIN + rng.uniform(0, SIDE, (point_count, 2))
    return xy, evaluate_true_field(xy) + rng.normal(0, 0.5, point_count)


def write_points(directory, xy, values):
    """Write a GeoPackage with the field `v`, and return its path."""
    csv_path, path = Path(directory, "points.csv"), str(Path(directory, f"points{len(xy)}.gpkg"))
    np.savetxt(csv_path, np.column_stack([xy, values]), "%.17g", ",", header="x,y,v", comments="")
    options = [
        "X_POSSIBLE_NAMES=x",
        "Y_POSSIBLE_NAMES=y",
        "AUTODETECT_TYPE=YES",
        "KEEP_GEOM_COLUMNS=NO",
    ]
    Path(path).unlink(missing_ok=True)
    source = gdal.OpenEx(str(csv_path), gdal.OF_VECTOR, open_options=options)
    gdal.VectorTranslate(path, source, dstSRS=gis.UTM, reproject=False, layerName="points")
    return path


def compute_cell_centres(side):
    """Return the coordinates (cells, 2), row by row from the top left."""
    steps = (np.arange(side) + 0.5) * SIDE / side
    return np.column_stack([np.tile(WEST + steps, side), np.repeat(SOUTH + SIDE - steps, side)])


def time_call(function, repeat_count=3):
    """Return the median duration of `function` in seconds, and its last result."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def write_dem(directory, side, shift=777):
    """Write a DEM of `side` x `side` cells over the square, and return its path."""
    path = str(Path(directory, f"dem{side}_{shift}.tif"))
    coarse_path = gis.write_raster(
        Path(directory, "hills.tif"),
        1000 + 60 * evaluate_true_field(compute_cell_centres(250) + shift).reshape(250, 250),
        WEST,
        SOUTH + SIDE,
        SIDE / 250,
    )
    gdal.Translate(
        path,
        coarse_path,
        width=side,
        height=side,
        resampleAlg="bilinear",
        creationOptions=["TILED=YES"],
    )
    return path


def write_zones(directory, zones_per_side):
    """Write a square grid of slightly overlapping discs, and return its path."""
    spacing, angle = SIDE / zones_per_side, np.linspace(0, 2 * np.pi, 33)
    disc = 0.55 * spacing * np.column_stack([np.cos(angle), np.sin(angle)]).round(12)
    centres = (np.array(list(np.ndindex(zones_per_side, zones_per_side))) + 0.5) * spacing + (
        WEST,
        SOUTH,
    )
    shapes = [f"POLYGON(({','.join(f'{x} {y}' for x, y in disc + centre)}))" for centre in centres]
    return gis.run_algorithm(
        "native:savefeatures",
        INPUT=gis.make_layer("Polygon", shapes, id=range(len(shapes))),
        OUTPUT=directory / f"zones{zones_per_side}.gpkg",
    )["OUTPUT"]
