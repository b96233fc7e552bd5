"""A typical case for each of ten algorithms, which `scale` multiplies in size, for `scale.py`."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, partial
from typing import NamedTuple, Optional

import core_cases
import gis
import inference
import numpy as np
import synthetic_inputs
import zones
from osgeo import gdal
from synthetic_inputs import EXTENT, SIDE, SOUTH, WEST

from fuzzysurface.algorithms.runners.nextsamples import MAX_CANDIDATE_CELLS
from fuzzysurface.algorithms.runners.zonalestimates import (
    DEFAULT_REALISATION_COUNT,
    SIMULATED_CELL_COUNT,
    SimulationSettings,
)
from fuzzysurface.algorithms.writers.geotiff import BandMetadata
from fuzzysurface.algorithms.writers.raster import create_raster_writer
from fuzzysurface.core.data.time_axis import Time
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.zoning.stack import to_slices


class Job(NamedTuple):
    size: str
    parameters: dict
    core: Optional[Callable] = None


def make_grid(side, scale=1):
    """Return a grid over the benchmark square, with `scale` times `side`² cells."""
    side = round(side * scale**0.5)
    crs = gis.QgsCoordinateReferenceSystem(gis.UTM).toWkt()
    return Grid((WEST, SIDE / side, 0, SOUTH + SIDE, 0, -SIDE / side), side, side, crs)


def to_grid_parameters(grid):
    return {"EXTENT": EXTENT, "PIXEL_SIZE": grid.transform[1]}


def list_days(years):
    days = (datetime(1991, 1, 1) + timedelta(day) for day in range(365 * years))
    return [Time.from_datetime(day, day.date().isoformat()) for day in days]


def simulate_weather(xy, day_count):
    """Return daily values (days, locations)."""
    rng = np.random.default_rng(day_count)
    waves = np.array(
        [synthetic_inputs.evaluate_true_field(xy + 7000 * shift) for shift in range(20)]
    )
    return rng.normal(0, 0.1, (day_count, 20)) @ waves + rng.normal(0, 5, (day_count, 1))


@cache
def write_records(directory, years, station_count):
    """Write a daily table with a tenth of its rows missing. Return its parameters and samples."""
    xy, times = synthetic_inputs.draw_samples(station_count, 0)[0], list_days(years)
    values = simulate_weather(xy, len(times))
    values[np.random.default_rng(years).random(values.shape) < 0.1] = np.nan
    csv_path, path = directory / "days.csv", str(directory / f"days{years}_{station_count}.gpkg")
    coordinates = [f"{x!r},{y!r}" for x, y in xy.tolist()]
    csv_path.write_text(
        "x,y,day,v\n"
        + "".join(
            f"{coordinates[station]},{times[day].label},{values[day, station]:.17g}\n"
            for day, station in np.argwhere(np.isfinite(values)).tolist()
        )
    )
    csv_path.with_suffix(".csvt").write_text("CoordX,CoordY,String,Real")
    source = gdal.OpenEx(str(csv_path), gdal.OF_VECTOR, open_options=["KEEP_GEOM_COLUMNS=NO"])
    gdal.VectorTranslate(path, source, dstSRS=gis.UTM, reproject=False, layerName="days")
    parameters = {"INPUT": path, "FIELDS": ["v"], "TIME_FIELD": "day"}
    return parameters, core_cases.build_series_samples(xy, values, times)


@cache
def train_model(directory, point_count):
    """Train `auto` on `point_count` points, and return the path of the model file."""
    points, path = (
        synthetic_inputs.write_points(
            directory, *synthetic_inputs.draw_samples(point_count, point_count)
        ),
        directory / f"m{point_count}.json",
    )
    gis.run_algorithm(
        "auto",
        INPUT=points,
        FIELDS=["v"],
        FOLDS=0,
        OUTPUT_MODEL=path,
        **to_grid_parameters(make_grid(500)),
    )
    return path


def build_records_case(directory, years, stations, core):
    parameters, samples = write_records(directory, years, stations)
    return Job(
        f"{years * 365:,} days at {stations} stations",
        parameters | {"OUTPUT": directory / "rows.gpkg"},
        partial(core, samples),
    )


def build_check_days(directory, scale):
    return build_records_case(directory, 3 * scale, 50, core_cases.run_checkstations)


def build_check_points(directory, scale):
    xy, values = synthetic_inputs.draw_samples(1500 * scale, 1)
    points = synthetic_inputs.write_points(directory, xy, values)
    return Job(
        f"{len(xy):,} points",
        {"INPUT": points, "FIELDS": ["v"], "OUTPUT": directory / "rows.gpkg"},
        lambda: core_cases.run_checkstations(core_cases.Samples.from_arrays(xy, values)),
    )


def build_fill_days(directory, scale):
    return build_records_case(directory, 3 * scale, 50, core_cases.run_fillgaps)


def build_fill_stations(directory, scale):
    return build_records_case(directory, 1, 50 * scale, core_cases.run_fillgaps)


def build_aggregation(directory, scale):
    """Return a case that aggregates a daily NetCDF file to months."""
    grid, days, path = make_grid(100), list_days(3 * scale), directory / f"cube{scale}.nc"
    cube = (
        simulate_weather(synthetic_inputs.compute_cell_centres(100), len(days))
        .astype(np.float32)
        .reshape(-1, 100, 100)
    )
    band_metadata = [BandMetadata(variable_group="v", time=day) for day in days]
    with create_raster_writer(path, grid, [day.label for day in days], band_metadata) as file:
        for window in grid.split_into_tiles(len(days)):
            file.write(window, cube[(slice(None), *to_slices(window))])
    return Job(
        f"{len(days):,} days of 100² cells in NetCDF",
        {"INPUT": path, "OUTPUT": directory / "months.nc"},
        partial(core_cases.run_aggregate, cube, days),
    )


def build_rule_learning(directory, scale):
    """Return a case that learns rules from five covariate rasters."""
    grid, (xy, values) = make_grid(500), synthetic_inputs.draw_samples(200 * scale, 2)
    files = [
        synthetic_inputs.write_dem(directory, grid.row_count, shift)
        for shift in (7e3, 2e4, 5e4, 9e4, 2e5)
    ]
    rasters = np.vstack([gis.read_raster(path).values for path in files])
    columns, rows = grid.to_offsets(xy).astype(int).T
    first, second = rasters[:2, rows, columns] - 1000
    values = values + 8 * (first > 0) * (second < 0) + first / 100
    parameters = {
        "INPUT": synthetic_inputs.write_points(directory, xy, values),
        "FIELDS": ["v"],
        "COVARIATES": files,
    }
    return Job(
        f"{len(xy):,} points, 5 covariates, 500² cells",
        parameters | {"OUTPUT": directory / "map.tif"},
        partial(core_cases.run_fuzzyrules, xy, values, grid, rasters),
    )


def build_inference(directory, scale):
    """Return a case that applies 27 typed rules to three rasters."""
    grid, files, rasters = make_grid(1000, scale), [], {}
    (directory / str(scale)).mkdir(exist_ok=True)
    for index, name in enumerate(inference.INPUTS):
        hills = gis.read_raster(
            synthetic_inputs.write_dem(directory, grid.row_count, 9000 * index)
        ).values[0]
        rasters[name] = np.clip(5 + (hills - 1000) / 120, 0, 10).astype(np.float32)
        georeference = WEST, SOUTH + SIDE, grid.transform[1]
        files.append(
            gis.write_raster(directory / f"{scale}/{name}.tif", rasters[name], *georeference)
        )
    rules = inference.format_rules(3, "centroid", False)
    return Job(
        f"27 rules, {grid.row_count}² cells",
        {"RULES": rules, "INPUTS": files, "OUTPUT": directory / "map.tif"},
        partial(core_cases.run_fuzzyinference, rules, grid, rasters),
    )


def build_zoning(directory, scale):
    grid = make_grid(600, scale)
    path = zones.write_gradient_stack(directory, grid.row_count, 12, 0.05)
    return Job(
        f"{grid.row_count}² cells of 12 bands",
        {"INPUTS": [path]} | {name: directory / file for name, file in zones.OUTPUTS.items()},
        partial(core_cases.run_fuzzyzones, grid, gis.read_raster(path).values.astype(np.float32)),
    )


def build_simulation(directory, scale):
    grid, saved = make_grid(500, scale), train_model(directory, 500)
    return Job(
        f"20 maps of {grid.row_count}² cells, 500 samples",
        {"MODEL": saved, **to_grid_parameters(grid), "OUTPUT": directory / "maps.tif"},
        partial(core_cases.run_simulate, saved, grid, 20),
    )


def build_zone_estimates(directory, scale):
    """Return a case that estimates the means of a grid of discs."""
    grid, saved, zones_per_side = (
        make_grid(500, scale),
        train_model(directory, 500),
        round(10 * scale**0.5),
    )
    discs = synthetic_inputs.write_zones(directory, zones_per_side)
    rings = [
        np.array([tuple(point) for point in feature.geometry().asPolygon()[0]])
        for feature in gis.QgsVectorLayer(discs).getFeatures()
    ]
    return Job(
        f"{len(rings):,} zones, {grid.row_count}² cells, 500 samples",
        {
            "MODEL": saved,
            "INPUT": discs,
            **to_grid_parameters(grid),
            "OUTPUT": directory / "rows.gpkg",
        },
        partial(
            core_cases.run_zonalestimates,
            saved,
            grid,
            rings,
            SimulationSettings(DEFAULT_REALISATION_COUNT, SIMULATED_CELL_COUNT, 0),
        ),
    )


def build_sampling_design(directory, sample_count, new_count):
    saved = train_model(directory, sample_count)
    return Job(
        f"{new_count} locations beside {sample_count:,} samples",
        {"MODEL": saved, "COUNT": new_count, "OUTPUT": directory / "rows.gpkg"},
        partial(core_cases.run_nextsamples, saved, make_grid(MAX_CANDIDATE_CELLS**0.5), new_count),
    )


def build_more_locations(directory, scale):
    return build_sampling_design(directory, 200, 10 * scale)


def build_more_samples(directory, scale):
    return build_sampling_design(directory, 200 * scale, 10)


def build_atlas(directory, scale):
    """Return a case that prints an atlas with zones and relief."""
    bands = 3 * scale
    return Job(
        f"{bands} bands of 500² cells, 100 zones",
        {
            "INPUT": zones.write_gradient_stack(directory, 500, bands, 0),
            "ZONES": synthetic_inputs.write_zones(directory, 10),
            "DEM": synthetic_inputs.write_dem(directory, 500),
            "OUTPUT": directory / "atlas.pdf",
        },
    )


JOBS = [
    ("checkstations", build_check_days),
    ("checkstations", build_check_points),
    ("fillgaps", build_fill_days),
    ("fillgaps", build_fill_stations),
    ("aggregate", build_aggregation),
    ("fuzzyrules", build_rule_learning),
    ("fuzzyinference", build_inference),
    ("fuzzyzones", build_zoning),
    ("simulate", build_simulation),
    ("zonalestimates", build_zone_estimates),
    ("nextsamples", build_more_locations),
    ("nextsamples", build_more_samples),
    ("atlas", build_atlas),
]
