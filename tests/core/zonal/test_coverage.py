"""Exact cell coverage by polygons, and rasterisation of masks."""

import numpy as np
import pytest

from fuzzysurface.core.raster.grid import Grid, Window
from fuzzysurface.core.zonal.coverage import (
    PolygonRings,
    build_mask_edges,
    compute_coverage,
    rasterise_mask,
)


def create_ring(*corners):
    return np.array([*corners, corners[0]], float)


def build_edges(polygons):
    return PolygonRings.from_shapes([polygons]).to_edges().edges


def compute_coverage_array(edges, window):
    fractions = np.zeros((window.row_count, window.column_count))
    for _, row, column, length, fraction in zip(
        *compute_coverage(edges, np.zeros(edges.shape[1], int), window)
    ):
        fractions[row, column : column + length] += fraction
    return fractions


@pytest.mark.parametrize("orientation", [1, -1])
def test_coverage_of_triangle_with_hole_is_exact(orientation):
    hole = create_ring((0.25, 0.25), (0.75, 0.25), (0.75, 0.75), (0.25, 0.75))
    edges = build_edges([[create_ring((0, 0), (2, 0), (0, 2))[::orientation], hole]])
    np.testing.assert_allclose(
        compute_coverage_array(edges, Window(0, 0, 2, 2)), [[0.75, 0.5], [0.5, 0]]
    )
    np.testing.assert_allclose(compute_coverage_array(edges, Window(0, 1, 1, 1)), [[0.5]])


def test_coverage_sums_to_polygon_area_and_is_independent_of_window():
    rng = np.random.default_rng(0)
    angle, radius = np.sort(rng.uniform(0, 2 * np.pi, 40)), rng.uniform(3, 19, 40)
    star = create_ring(*zip(20 + radius * np.cos(angle), 20 + radius * np.sin(angle)))
    x, y = star.T
    full_coverage = compute_coverage_array(build_edges([[star]]), Window(0, 0, 40, 40))
    assert full_coverage.sum() == pytest.approx(abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2)
    np.testing.assert_allclose(
        compute_coverage_array(build_edges([[star]]), Window(11, 17, 9, 6)),
        full_coverage[11:20, 17:23],
        atol=1e-9,
    )


def test_rasterise_mask_unites_overlapping_polygons():
    squares = [[create_ring((x, 0), (x + 2.2, 0), (x + 2.2, 1), (x, 1))] for x in (0.6, 1.2)]
    assert rasterise_mask(build_edges(squares), Window(0, 0, 2, 4)).tolist() == [
        [False, True, True, False],
        [False] * 4,
    ]


def test_mask_polygon_without_cell_centre_selects_touched_cells():
    large = create_ring((0, 0), (1.2, 0), (1.2, 2), (0, 2))
    small, outside = (
        create_ring((2.8, 1.1), (3.3, 1.1), (3.3, 1.3)),
        create_ring((9, 0), (9.2, 0), (9.2, 0.2)),
    )
    shapes = PolygonRings.from_shapes([[[large]], [], [[small]], [[outside]]]).to_edges()
    edges = build_mask_edges(shapes, Grid((0, 1, 0, 0, 0, -1), 2, 5))
    assert rasterise_mask(edges, Window(0, 0, 2, 5)).tolist() == [[1, 0, 0, 0, 0], [1, 0, 1, 1, 0]]
