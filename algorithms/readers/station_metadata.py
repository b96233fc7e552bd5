"""Station metadata for outlier detection: the elevation covariate, its DEM, and swapped axes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...core.data.station_metadata import StationMetadata
from ...core.data.units import Dimension, find_unit
from ...core.data.variables import CovariateRole
from ...core.frame import Frame
from ...core.numerics.arrays import Array
from ...core.observations import Observations
from ...core.samples import Samples
from ..framework.settings import PointDatasetSettings
from .covariates import CovariateRasters
from .crs import CrsTransformer
from .features import FeatureTable
from .raster import Raster

# The bounding box of the stations is padded by this fraction of its longer side.
BOUNDS_MARGIN_FRACTION = 0.05
# The relief is read at no more than this many stations: those that differ most from the DEM.
MAX_RELIEF_STATIONS = 2000


def attach_station_metadata(
    settings: PointDatasetSettings,
    features: FeatureTable,
    observations: Observations,
    frame: Frame,
    rasters: CovariateRasters,
) -> Samples:
    """Return the samples with their `station_metadata`, and the elevation covariate's role."""
    samples, xy = observations.samples, observations.take_first_rows(features.xy)
    covariates, crs, transformer = list(samples.covariates), features.crs, rasters.transformer
    index = next((i for i, c in enumerate(covariates) if not c.is_categorical), None)
    dem, has_field, dem_values, relief = None, False, None, np.zeros(len(xy))
    if index is not None:
        bands = [(r, band) for r in rasters.rasters for band in range(1, r.band_count + 1)]
        dem = bands[index][0].select_bands([bands[index][1]]) if bands else None
        has_field = index < len(settings.covariates.fields)
        if _is_elevation_declared(settings, dem):
            covariates[index] = replace(covariates[index], role=CovariateRole.ELEVATION)
    if dem is not None and has_field:
        dem_values = dem.sample_points(xy, crs, transformer, [False])[0]
        differences = np.nan_to_num(np.abs(samples.sites.covariates[:, index] - dem_values))
        largest = np.argsort(-differences, kind="stable")[:MAX_RELIEF_STATIONS]
        relief[largest] = _read_relief(dem, xy[largest], crs, transformer)
    positions, elevations = np.full(samples.sites.positions.shape, np.nan), np.full(len(xy), np.nan)
    plausible = is_within_station_bounds(xy[:, ::-1], xy)
    if plausible.any():
        swapped = xy[plausible, ::-1]
        positions[plausible] = transformer.to_frame_positions(swapped, crs, frame)
        if dem is not None:
            elevations[plausible] = dem.sample_points(swapped, crs, transformer, [False])[0]
    is_from_dem = dem is not None and not has_field
    metadata = StationMetadata(
        dem_values, relief, is_from_dem, positions, elevations, settings.is_air_temperature
    )
    return replace(samples, covariates=tuple(covariates), station_metadata=metadata)


def _is_elevation_declared(settings: PointDatasetSettings, raster: Raster | None) -> bool:
    unit = None if raster is None else find_unit(raster.get_unit(1))
    has_length_unit = unit is not None and unit.dimension is Dimension.LENGTH
    return settings.is_air_temperature or settings.covariates.derive_terrain or has_length_unit


def _read_relief(dem: Raster, xy: Array, crs: str, transformer: CrsTransformer) -> Array:
    """Return the range of `dem` over a square of 3 x 3 points, one cell apart, around each `xy`."""
    grid, steps = dem.grid, np.arange(-1.0, 2)
    nodes = grid.to_coordinates(steps, steps).reshape(-1, 2)
    points = transformer(xy, crs, grid.crs) + (nodes - nodes.mean(axis=0))[:, None]
    values = dem.sample_points(points.reshape(-1, 2), grid.crs, transformer, [False])
    values = values.reshape(len(nodes), -1)
    return np.nan_to_num(np.fmax.reduce(values) - np.fmin.reduce(values))


def is_within_station_bounds(xy: Array, station_xy: Array) -> Array:
    """Return a mask of the `xy` in the bounding box of `station_xy`, trimmed by 2% per side."""
    subset = station_xy[:: 1 + len(station_xy) // 5000]
    ordered, trim_count = np.sort(subset, axis=0), (len(subset) + 40) // 50
    low, high = ordered[trim_count], ordered[-1 - trim_count]
    margin = BOUNDS_MARGIN_FRACTION * (high - low).max()
    return ((xy >= low - margin) & (xy <= high + margin)).all(axis=1)
