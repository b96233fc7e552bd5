"""The bands of several rasters, resampled to the grid of the first and clipped to a mask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ...core.data.circular import to_unit_vectors
from ...core.data.variables import ANY_QUANTITY, CATEGORICAL, DIRECTION
from ...core.errors import InputError
from ...core.numerics.arrays import Array
from ...core.raster.grid import Window
from ...core.zonal.coverage import rasterise_mask
from ..framework.arguments import VectorInput
from ..framework.input_layers import LayerInfo
from ..framework.log import Log
from .crs import CrsTransformer, compute_cell_areas
from .polygons import PolygonLayer
from .raster import Raster
from .raster_categories import has_colour_table, read_declared_kind
from .raster_quantity import find_direction_bands

MAX_BANDS, MAX_CELLS = 400, 400_000_000
_DIRECTIONS_LABEL = "'Direction rasters' (DIRECTIONS)"


class RasterStack:
    """A BandStack whose `grid` is the first raster's grid, cropped to the mask's bounds.

    A band of directions becomes two bands: the east and north components of its unit vectors.
    """

    def __init__(
        self,
        log: Log,
        transformer: CrsTransformer,
        layers: Sequence[LayerInfo],
        direction_layers: Sequence[LayerInfo],
        mask: VectorInput | None,
        as_measurements: bool,
    ) -> None:
        if not layers:
            raise InputError("Choose at least one raster in 'Rasters' (INPUTS).")
        self._transformer = transformer
        input_sources = {layer.source for layer in layers}
        layers = [
            *layers,
            *(layer for layer in direction_layers if layer.source not in input_sources),
        ]
        self.rasters = [Raster.from_layer(layer, log.log_warning) for layer in layers]
        bands = [(raster, n) for raster in self.rasters for n in range(1, raster.band_count + 1)]
        if len(bands) > MAX_BANDS:
            raise InputError(
                f"The rasters have {len(bands):,} bands, and the limit is {MAX_BANDS}. Summarise a "
                "long series first, with 'Aggregate over time'."
            )
        direction_sources = {layer.source for layer in direction_layers}
        default_quantity = ANY_QUANTITY if as_measurements else "auto"
        self._direction_masks = [
            _build_direction_mask(
                raster, DIRECTION if layer.source in direction_sources else default_quantity, log
            )
            for layer, raster in zip(layers, self.rasters)
        ]
        band_names = _build_band_names(bands)
        if not as_measurements:
            for name, (raster, band) in zip(band_names, bands):
                _check_continuous_band(name, raster, band, log)
        self._describe_bands(log, bands, band_names)
        first = self.rasters[0]
        self.full_grid = first.grid
        self.crop_window = Window(0, 0, self.full_grid.row_count, self.full_grid.column_count)
        self._mask_edges: Array | None = None
        if mask is not None:
            self._crop_to_mask(log, PolygonLayer(mask.source))
        self.grid = self.full_grid.crop(self.crop_window)
        if (cell_count := self.grid.row_count * self.grid.column_count) > MAX_CELLS:
            raise InputError(
                f"Raster '{first.name}' has {cell_count:,} cells to classify, and the limit is "
                f"{MAX_CELLS:,}. Use a mask, or list a coarser raster first."
            )
        self._cell_areas = compute_cell_areas(self.grid, transformer)
        rows = np.arange(self.grid.row_count)
        self._row_hectares = self._cell_areas.compute_row_areas(rows) / 10_000
        if not self.full_grid.crs:
            log.log_warning(
                f"Raster '{first.name}' has no CRS, so metres were assumed as its unit."
            )
        for other in self.rasters[1:]:
            if other.grid.transform != first.grid.transform or other.grid.crs != first.grid.crs:
                log.log_info(f"'{other.name}' is resampled at the cell centres of '{first.name}'.")

    def _describe_bands(
        self, log: Log, bands: Sequence[tuple[Raster, int]], band_names: Sequence[str]
    ) -> None:
        """Set `names`, `units` and `first_variable_bands`, with two entries for each direction."""
        names: list[str] = []
        self.units: list[str] = []
        start_indices = []
        for (raster, band), name, is_direction in zip(
            bands, band_names, chain(*self._direction_masks)
        ):
            start_indices.append(len(names))
            names += [f"{name}_east", f"{name}_north"] if is_direction else [name]
            self.units += ["", ""] if is_direction else [raster.get_unit(band)]
            if is_direction:
                log.log_info(
                    f"'{name}' contains directions: its east and north components are used."
                )
        self.names = _deduplicate_names(names)
        self.first_variable_bands = [
            start_indices[index] for index in _find_first_variable_bands(self.rasters[0])
        ]

    def _crop_to_mask(self, log: Log, mask: PolygonLayer) -> None:
        log.log_warning(*mask.warnings)
        if not len(mask.get_vertices()):
            raise InputError(f"Mask '{mask.name}' has no polygons. Check its selection and filter.")
        self._mask_edges = mask.compute_outlines(self.full_grid, self._transformer).edges
        vertices = self._mask_edges.T.reshape(-1, 2)
        limits = self.full_grid.column_count, self.full_grid.row_count
        low = np.floor(vertices.min(axis=0, initial=np.inf)).clip(0, limits).astype(int)
        high = np.ceil(vertices.max(axis=0, initial=0)).clip(0, limits).astype(int)
        if (high <= low).any():
            raise InputError(
                f"Mask '{mask.name}' lies outside raster '{self.rasters[0].name}'. Check that each "
                "has the correct CRS."
            )
        self.crop_window = Window(*low[::-1].tolist(), *(high - low)[::-1].tolist())

    def to_full_grid_window(self, window: Window) -> Window:
        """Convert a window of `grid` to the same window of `full_grid`."""
        crop = self.crop_window
        return window._replace(row=window.row + crop.row, column=window.column + crop.column)

    def split_into_tiles(self) -> list[Window]:
        # Each thread also holds a tile's memberships and areas.
        return self.grid.split_into_tiles(len(self.names) + 16)

    def read(self, window: Window) -> Array:
        """Return (bands, rows, columns), with NaN for NoData and outside the mask."""
        shape = len(self.names), window.row_count, window.column_count
        inside = None
        if self._mask_edges is not None:
            inside = rasterise_mask(self._mask_edges, self.to_full_grid_window(window))
        if inside is not None and not inside.any():
            return np.full(shape, np.nan, np.float32)
        tile = self.grid.crop(window)
        # Directions use nearest neighbour: bilinear resampling gives 180° between 359° and 1°.
        parts = [
            _expand_directions(raster.sample_tile(tile, self._transformer, mask), mask)
            for raster, mask in zip(self.rasters, self._direction_masks)
        ]
        values = (parts[0] if len(parts) == 1 else np.vstack(parts)).reshape(shape)
        if inside is not None:
            np.copyto(values, np.nan, where=~inside)
        return values

    def compute_cell_hectares(self, window: Window) -> Array:
        rows = self._row_hectares[window.row : window.row + window.row_count, None]
        scale = self._cell_areas.compute_scale(window)
        return np.repeat(rows, window.column_count, axis=1) if scale is None else rows * scale


def _build_direction_mask(raster: Raster, quantity: str, log: Log) -> list[bool]:
    bands = range(1, raster.band_count + 1)
    direction_bands = find_direction_bands(raster, bands, quantity, log, _DIRECTIONS_LABEL)
    return [band in direction_bands for band in bands]


def _expand_directions(values: Array, direction_mask: Sequence[bool]) -> Array:
    """Replace each direction band of `values` (bands, cells) with its east and north components."""
    if not any(direction_mask):
        return values
    return np.vstack(
        [
            to_unit_vectors(cells) if is_direction else cells
            for cells, is_direction in zip(values, direction_mask)
        ]
    )


def _check_continuous_band(name: str, raster: Raster, band: int, log: Log) -> None:
    """Reject declared category codes, whose differences are not distances."""
    kind = read_declared_kind(raster, band)
    if kind == CATEGORICAL:
        raise InputError(
            f"'{name}' contains category codes, according to its metadata, so category 1 would be "
            "treated as nearer to 2 than to 3. Remove it, or delineate zones in each category with "
            "a mask. If it is continuous, select 'Treat every band as continuous' "
            "(AS_MEASUREMENTS)."
        )
    if kind is None and has_colour_table(raster, band):
        log.log_warning(
            f"'{name}' has a colour table, and was read as a continuous variable. If it contains "
            "category codes, remove it from 'Rasters' (INPUTS)."
        )


def _find_first_variable_bands(raster: Raster) -> list[int]:
    """Return the 0-based indices of all time steps of the first band's variable."""
    groups, times = raster.get_variable_groups(), raster.get_times()
    if times[0] is None:
        return [0]
    return [band for band, time in enumerate(times) if time and groups[band] == groups[0]]


def _build_band_names(bands: Sequence[tuple[Raster, int]]) -> list[str]:
    """Return each band's name, prefixed with its raster's name if there are several rasters."""
    needs_prefix = len({id(raster) for raster, _ in bands}) > 1
    names = []
    for raster, band in bands:
        name = raster.get_band_name(band)
        if raster.band_count == 1:
            name = raster.name
        elif needs_prefix:
            name = f"{raster.name}_{name}"
        names.append(name)
    return names


def _deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names`, with a numeric suffix on each repeated name."""
    unique_names: list[str] = []
    name_counts: Counter[str] = Counter()
    for name in names:
        name_counts[name] += 1
        unique_name = name
        while unique_name in unique_names:
            unique_name += f"_{name_counts[name]}"
        unique_names.append(unique_name)
    return unique_names
