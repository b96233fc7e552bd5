"""Coordinate transformation of arrays, selection of the metric frame, and true cell areas."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsGeometry,
    QgsUnitTypes,
)

from ...core.errors import InputError
from ...core.frame import (
    MEAN_RADIUS,
    Frame,
    FrameKind,
    compute_latitude_band_area,
    project_to_plane,
    unwrap_longitudes,
)
from ...core.numerics.arrays import Array, iter_blocks
from ...core.numerics.chebyshev import ChebyshevGrid, interpolate_to_grid
from ...core.progress import check_cancelled
from ...core.raster.grid import AreaScale, CellAreas, Grid

LONLAT = "EPSG:4326"
# A projection is used directly if its relative scale error at the points is at most this.
MAX_DISTORTION = 0.02
# In degrees. Fuzzy rules use a projection's axes only if grid north is this close to true north.
MAX_GRID_CONVERGENCE = 3.0
_GRAD_UNIT_PATTERN = re.compile(r'UNIT\["grad', re.IGNORECASE)
# Projected cell areas are used if their relative error is at most this, as within a UTM zone.
MAX_AREA_ERROR = 0.002
_STEP_METRES = 100.0
# Coordinates that span this many multiples of 360° are not longitudes, and are not wrapped.
_MAX_LONGITUDE_WRAPS = 5
# The PROJ projections in which x is a linear function of longitude.
_CYLINDRICAL_PROJECTIONS = ("merc", "webmerc", "eqc", "cea")


@lru_cache(maxsize=64)
def parse_crs(wkt: str) -> QgsCoordinateReferenceSystem:
    if wkt == LONLAT:
        return QgsCoordinateReferenceSystem(wkt)
    return QgsCoordinateReferenceSystem.fromWkt(wkt) if wkt else QgsCoordinateReferenceSystem()


def to_wkt(crs: QgsCoordinateReferenceSystem) -> str:
    """Return `crs` as the core represents it: WKT, or an empty string if it is invalid."""
    variant = QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED
    return str(crs.toWkt(variant)) if crs.isValid() else ""


def is_geographic(crs: str) -> bool:
    return bool(parse_crs(crs).isGeographic())


def get_longitude_period(crs: str) -> float:
    """Return a full circle in the angular unit of `crs`: 400 grads or 360 degrees."""
    return 400.0 if _GRAD_UNIT_PATTERN.search(crs) else 360.0


def get_metres_per_unit(crs: str) -> float:
    if not crs:
        return 1.0
    metres = QgsUnitTypes.DistanceUnit.DistanceMeters
    return float(QgsUnitTypes.fromUnitToUnitFactor(parse_crs(crs).mapUnits(), metres))


class CrsTransformer:
    """Array transforms with the project's datum settings. As in QGIS, no CRS means no change."""

    def __init__(self, context: QgsCoordinateTransformContext) -> None:
        self._context = context
        self._transforms: dict[tuple[str, str], QgsCoordinateTransform | None] = {}

    def _get_transform(self, source_crs: str, target_crs: str) -> QgsCoordinateTransform | None:
        key = source_crs, target_crs
        if key not in self._transforms:
            transform = None
            if source_crs and target_crs and parse_crs(source_crs) != parse_crs(target_crs):
                source, target = parse_crs(source_crs), parse_crs(target_crs)
                transform = QgsCoordinateTransform(source, target, self._context)
            self._transforms[key] = transform
        return self._transforms[key]

    def is_identity(self, source_crs: str, target_crs: str) -> bool:
        return self._get_transform(source_crs, target_crs) is None

    def __call__(self, xy: Array, source_crs: str, target_crs: str) -> Array:
        """Transform `xy` (..., 2). Points that are undefined in `target_crs` become NaN."""
        transform = self._get_transform(source_crs, target_crs)
        if transform is None:
            return xy
        flat = xy.reshape(-1, 2).astype("<f8")
        finite = np.flatnonzero(np.isfinite(flat).all(axis=1))
        for block in iter_blocks(len(finite), 1):
            flat[finite[block]] = _transform_points(flat[finite[block]], transform)
        flat[~np.isfinite(flat).all(axis=1)] = np.nan
        return flat.reshape(xy.shape)

    def to_frame_positions(self, xy: Array, crs: str, frame: Frame) -> Array:
        return frame.positions(self(xy, crs, frame.crs))

    def to_grid_offsets(self, xy: Array, crs: str, grid: Grid) -> Array:
        """Convert `xy` (..., 2) to fractional (column, row) offsets from the origin of `grid`."""
        xy = self(xy, crs, grid.crs).copy()
        xy[..., 0] += compute_longitude_shifts(xy[..., 0], grid)
        return grid.to_offsets(xy)

    def compute_cell_offsets(self, tile: Grid, grid: Grid) -> tuple[Array, Array]:
        """Return the column and row offsets in `grid` of the cell centres of `tile`.

        Both broadcast to the tile's shape. If the grids are parallel, they are one row and one
        column.
        """

        def to_offsets(rows: Array, columns: Array) -> Array:
            return self.to_grid_offsets(tile.to_coordinates(rows, columns), tile.crs, grid)

        shape = tile.row_count, tile.column_count
        chebyshev = ChebyshevGrid.fit(shape, to_offsets)
        if chebyshev is None:
            offsets = to_offsets(*(np.arange(length) + 0.5 for length in shape))
            return offsets[..., 0], offsets[..., 1]
        if (axes := chebyshev.compute_axes()) is not None:
            return axes[1][None], axes[0][:, None]
        columns, rows = interpolate_to_grid(chebyshev.nodes, shape)
        return columns, rows

    def select_frame(self, xy: Array, crs: str, north_up: bool = False) -> Frame:
        """Return a planar frame in `crs` if distortion at `xy` is small, else a geographic one.

        With `north_up`, a planar frame also requires a small grid convergence.
        """
        planar = Frame.from_planar(xy, crs, get_metres_per_unit(crs))
        if not crs:
            return planar
        if is_geographic(crs) and get_longitude_period(crs) == 360:
            return Frame.geographic(xy[:: 1 + len(xy) // 10_000], crs)
        if not is_geographic(crs):
            probes = xy[[*xy.argmin(axis=0), *xy.argmax(axis=0)]]
            steps = self.compute_step_vectors(probes, crs, 10 / planar.metres_per_unit)
            distorted = (np.abs(np.linalg.norm(steps, axis=2) / 10 - 1) > MAX_DISTORTION).any()
            if not distorted and not (
                north_up and self._compute_grid_convergence(planar) > MAX_GRID_CONVERGENCE
            ):
                return planar
        lonlat = self(xy[:: 1 + len(xy) // 10_000], crs, LONLAT)
        if np.isnan(lonlat).all():
            raise InputError(
                "The points cannot be transformed to longitude and latitude. Use a projected CRS."
            )
        return Frame.geographic(lonlat[np.isfinite(lonlat[:, 0])], LONLAT)

    def to_reference_positions(self, xy: Array, crs: str) -> Array | None:
        """Return metres east and north of the centre of `xy`, independent of `crs`, or None."""
        lonlat = self(xy, crs, LONLAT)
        if not crs or np.isnan(lonlat).any():
            return None
        frame = Frame.geographic(lonlat[:: 1 + len(xy) // 10_000])
        return project_to_plane(frame.positions(lonlat))

    def _compute_grid_convergence(self, planar_frame: Frame) -> float:
        """Return the degrees between grid north and true north at the origin; NaN if undefined."""
        ends = np.array([[0, 0], [0, 10 / planar_frame.metres_per_unit]]) + planar_frame.origin
        lonlat = self(ends, planar_frame.crs, LONLAT)
        east, north, _ = Frame.geographic(lonlat[:1]).positions(lonlat).T
        return abs(float(np.degrees(np.arctan2(east[1] - east[0], north[1] - north[0]))))

    def compute_step_vectors(self, xy: Array, crs: str, step_length: float) -> Array:
        """Return the geocentric vectors (n, 2, 3), in metres, of a step along x and along y."""
        ends = xy[:, None] + step_length * np.array([[0, 0], [1, 0], [0, 1]])
        positions = self.to_frame_positions(ends, crs, Frame(LONLAT, kind=FrameKind.GEOCENTRIC))
        return positions[:, 1:] - positions[:, :1]


def compute_longitude_shifts(x: Array, grid: Grid) -> Array:
    """Return the multiples of 360° of longitude, in CRS units, that move `x` nearest to `grid`."""
    period = compute_x_period(grid.crs)
    if period is None:
        return np.zeros_like(x)
    west, _, east, _ = grid.bounds
    return period * np.round(((west + east) / 2 - x) / period)


@lru_cache(maxsize=64)
def compute_x_period(crs: str) -> float | None:
    """Return the length of 360° of longitude along x, if `crs` is geographic or cylindrical."""
    system = parse_crs(crs)
    if system.isGeographic():
        return get_longitude_period(crs)
    if system.projectionAcronym() not in _CYLINDRICAL_PROJECTIONS:
        return None
    # At most one of the three steps crosses the edge of the projection.
    lonlat = np.array([[1.0, 0], [2, 0], [3, 0], [4, 0]])
    x = CrsTransformer(QgsCoordinateTransformContext())(lonlat, LONLAT, crs)[:, 0]
    return 360 * float(np.median(np.diff(x)))


def unwrap_x(x: Array, crs: str) -> Array:
    """Make `x` contiguous across the western and eastern edges of `crs`, if x is periodic."""
    period = compute_x_period(crs)
    return x if period is None else unwrap_longitudes(x * (360 / period)) * (period / 360)


def find_wraps(x_range: Iterable[float], target_range: Iterable[float], period: float) -> list[int]:
    """Return each k for which `x_range` + k `period` overlaps `target_range`, or else [0]."""
    (low, high), (west, east) = x_range, target_range
    first, last = (west - high) / period, (east - low) / period
    if not last - first < _MAX_LONGITUDE_WRAPS:
        return [0]
    return list(range(math.ceil(first + 1e-11), math.floor(last - 1e-11) + 1)) or [0]


def _transform_points(xy: Array, transform: QgsCoordinateTransform) -> Array:
    """Transform `xy` in one call, as a WKB line. Bisect if an invalid point makes that fail."""
    check_cancelled()
    line = QgsGeometry()
    line.fromWkb(struct.pack("<BII", 1, 2, len(xy)) + xy.tobytes())
    try:
        if transform.isValid():
            line.transform(transform)
            return np.frombuffer(bytes(line.asWkb()), "<f8", offset=9).reshape(-1, 2)
    except QgsCsException:
        if len(xy) > 1:
            return np.vstack([_transform_points(half, transform) for half in np.array_split(xy, 2)])
    return np.full(xy.shape, np.nan)


def compute_cell_areas(grid: Grid, transformer: CrsTransformer) -> CellAreas:
    """Return cell areas in m² on the WGS 84 ellipsoid, or planar areas if those are undefined."""
    geographic = is_geographic(grid.crs)
    if geographic and not (grid.transform[2] or grid.transform[4]):
        return CellAreas(lambda rows: _compute_geographic_areas(grid, rows))
    if geographic:
        metres = 2 * np.pi * MEAN_RADIUS / get_longitude_period(grid.crs)
    else:
        metres = get_metres_per_unit(grid.crs)
    planar_area = grid.cell_area * metres**2

    def get_planar_areas(rows: Array) -> Array:
        return np.full(len(rows), planar_area)

    def compute_scale(rows: Array, columns: Array) -> Array:
        xy = grid.to_coordinates(rows, columns)
        steps = transformer.compute_step_vectors(xy.reshape(-1, 2), grid.crs, _STEP_METRES / metres)
        true_areas = np.linalg.norm(np.cross(steps[:, 0], steps[:, 1]), axis=1)
        return true_areas.reshape(xy.shape[:2]) / _STEP_METRES**2

    if not grid.crs:
        return CellAreas(get_planar_areas)
    scale = AreaScale(grid, compute_scale, np.sqrt(planar_area))
    nodes = scale.node_scales
    if np.abs(nodes - 1).max() <= MAX_AREA_ERROR:
        return CellAreas(get_planar_areas)
    if grid.column_count > 1 and np.allclose(nodes, nodes[:, :1], rtol=1e-7, atol=0):
        # The scale depends only on the row, as in Mercator and other cylindrical projections.
        middle = np.array([grid.column_count / 2])
        return CellAreas(lambda rows: planar_area * scale.evaluate_at(rows + 0.5, middle)[:, 0])
    return CellAreas(get_planar_areas, scale)


def _compute_geographic_areas(grid: Grid, row_indices: Array) -> Array:
    degrees = 360 / get_longitude_period(grid.crs)
    _, width, _, north, _, height = grid.transform
    latitudes = (degrees * (north + height * (row_indices + edge)) for edge in (0, 1))
    top, bottom = map(compute_latitude_band_area, latitudes)
    return np.abs((top - bottom) * width * degrees)
