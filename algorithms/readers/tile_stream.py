"""Lazy, parallel evaluation of a function over the output grid, one tile at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...core.frame import Frame
from ...core.numerics.arrays import Array
from ...core.progress import Progress
from ...core.raster.grid import MAX_TILE_VALUES, Window
from ...core.sites import Sites
from ...core.threads import map_parallel, thread_limit
from .output_grid import OutputGrid


class Tile(NamedTuple):
    """The values in `window`: a float32 array (bands, rows, columns) per layer, NaN for NoData."""

    window: Window
    arrays: list[Array]


@dataclass(frozen=True, eq=False)
class TileStream:
    """An iterable of the tiles of `output_grid`, omitting those that have no valid cell.

    `compute(sites)` returns an array (bands, sites) per layer, with `band_count` bands in total.
    It runs in worker threads. QGIS and GDAL are called only from the iterating thread.
    """

    compute: Callable[[Sites], list[Array]]
    band_count: int
    frame: Frame
    output_grid: OutputGrid
    progress: Progress

    @property
    def tile_size(self) -> int:
        """The edge length of a tile, in cells."""
        covariate_count = len(self.output_grid.rasters.covariates)
        return self.output_grid.grid.choose_prediction_tile_size(self.band_count, covariate_count)

    def __iter__(self) -> Iterator[Tile]:
        return self.map_tiles(lambda tile: tile)

    def map_tiles(self, transform: Callable[[Tile], Tile]) -> Iterator[Tile]:
        """Yield `transform(tile)` for each tile in order, calling it in the worker threads."""

        def compute_tile(task: tuple[Window, Sites, Array | None]) -> Tile:
            window, sites, valid = task
            if not len(sites):
                return Tile(window, [])
            arrays = [_scatter_values(values, valid, window) for values in self.compute(sites)]
            return transform(Tile(window, arrays))

        width = self.tile_size
        windows = self.output_grid.grid.split_into_windows(width, width)
        # Each thread holds one tile, so the thread count bounds the memory. The limit is set in a
        # copied context, because a generator shares its context with the consumer.
        thread_count = max(2, 2 * MAX_TILE_VALUES // (width * width * self.band_count))
        context = copy_context()
        context.run(thread_limit.set, min(thread_count, thread_limit.get()))
        tasks = (
            (window, *self.output_grid.build_tile_sites(window, self.frame)) for window in windows
        )
        tiles = map_parallel(compute_tile, tasks, self.progress)
        try:
            for _ in self.progress.track(windows):
                if (tile := context.run(tiles.__next__)).arrays:
                    yield tile
        finally:
            del tiles  # Shuts down the thread pool even while a traceback refers to this frame.


def _scatter_values(values: Array, valid: Array | None, window: Window) -> Array:
    """Expand `values` (bands, sites) to (bands, rows, columns), with NaN where not `valid`."""
    if valid is None:
        return values.astype(np.float32).reshape(-1, window.row_count, window.column_count)
    cells = np.full((len(values), len(valid)), np.nan, np.float32)
    # Assignment band by band is faster, except for small tiles.
    if len(valid) < 64 * 64:
        cells[:, valid] = values
    else:
        for band_cells, band_values in zip(cells, values):
            band_cells[valid] = band_values
    return cells.reshape(-1, window.row_count, window.column_count)
