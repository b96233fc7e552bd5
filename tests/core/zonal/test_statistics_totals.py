"""Zonal totals, including sizes that overflow the 32-bit integers of NumPy 1 on Windows."""

import numpy as np
import pytest

from fuzzysurface.core.progress import Progress
from fuzzysurface.core.raster.grid import CellAreas, Grid, Window
from fuzzysurface.core.zonal.coverage import PolygonRings, compute_coverage
from fuzzysurface.core.zonal.statistics import compute_zonal_moments
from fuzzysurface.core.zonal.zone_cells import ZoneCells

WINDOW_SIZE = 1024
WINDOW = Window(0, 0, WINDOW_SIZE, WINDOW_SIZE)


def make_grid(row_count, column_count):
    return Grid((0, 1, 0, 0, 0, -1), row_count, column_count)


def make_square_edges(corners, side_length):
    ring = side_length * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], float)
    return PolygonRings.from_shapes([[[corner + ring]] for corner in corners]).to_edges()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("window_size", [7, 512])
def test_moments_of_partitioning_zones_sum_to_raster_totals(seed, window_size):
    rng = np.random.default_rng(seed)
    values, centre = rng.normal(size=(2, 30, 40)), rng.uniform(5, 25, 2)
    values[0, 3:9, 5:20] = np.nan
    corners = np.array([(-3.3, -2), (44, -1), (41, 35), (-1, 31.5), (-3.3, -2)])
    zones = PolygonRings.from_shapes(
        [[[np.array([centre, start, end, centre])]] for start, end in zip(corners, corners[1:])]
    )
    grid = Grid((0, 1, 0, 0, 0, -1), 30, 40)
    moments = compute_zonal_moments(
        ZoneCells(
            zones.to_edges(),
            grid,
            grid.split_into_windows(window_size, window_size),
            CellAreas(lambda rows: np.ones(len(rows))),
        ),
        2,
        lambda window: values[:, window.row :, window.column :][
            :, : window.row_count, : window.column_count
        ],
        Progress(),
    )
    np.testing.assert_allclose(moments["count"].sum(axis=0), [1110, 1200])
    np.testing.assert_allclose(
        (moments["mean"] * moments["area"]).sum(axis=0), np.nansum(values, axis=(1, 2))
    )
    np.testing.assert_allclose(
        ((moments["std"] ** 2 + moments["mean"] ** 2) * moments["area"]).sum(axis=0),
        np.nansum(values**2, axis=(1, 2)),
    )


@pytest.mark.parametrize("zone_count", [3000, 20_000])
def test_many_zones_in_one_window_do_not_overflow_cell_indices(zone_count):
    rng = np.random.default_rng(0)
    cells, corners = (
        rng.normal(size=(WINDOW_SIZE, WINDOW_SIZE)),
        rng.integers(0, WINDOW_SIZE - 2, (zone_count, 2)),
    )
    areas = CellAreas(lambda rows: np.ones(len(rows)))
    zones = ZoneCells(
        make_square_edges(corners, 3), make_grid(WINDOW_SIZE, WINDOW_SIZE), [WINDOW], areas
    )
    moments = compute_zonal_moments(zones, 1, lambda _: cells[None], Progress())
    expected = [cells[row : row + 3, column : column + 3].sum() for column, row in corners]
    np.testing.assert_allclose(moments["sum"][:, 0], expected, atol=1e-8)
    np.testing.assert_allclose(moments["count"], 9)


def test_coverage_does_not_overflow_with_int32_shape_indices():
    edges = make_square_edges([(5, 7)], 1).edges
    runs = compute_coverage(edges, np.full(4, 5000, np.int32), WINDOW)
    assert [array.tolist() for array in runs] == [[5000], [7], [5], [1], [1]]
