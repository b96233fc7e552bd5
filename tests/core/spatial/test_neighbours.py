"""Nearest-neighbour search and IDW on its results, compared with full distance matrices."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fuzzysurface.core.frame import Frame
from fuzzysurface.core.methods.idw import CANDIDATE_POWERS, NEIGHBOUR_COUNTS, Idw, IdwModel
from fuzzysurface.core.numerics.chebyshev import ChebyshevGrid
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import GridCells, Sites
from fuzzysurface.core.spatial.neighbours import (
    BoxNeighbourSearch,
    compute_nearest_distances,
    iter_neighbours,
)


def create_sites_and_cells(layout):
    """Return sample sites and the cells of a tile whose shape is no multiple of a box size."""
    rng = np.random.default_rng(3)
    transform = (10, 2e-3, 4e-4, 64, 3e-4, -1e-3) if layout == "curved" else (0, 30, 0, 0, 0, -30)
    grid = Grid(transform, 67, 83)
    centres = grid.to_coordinates(np.arange(67) + 0.5, np.arange(83) + 0.5)
    xy = rng.uniform(*np.reshape(grid.bounds, (2, 2)), (200, 2))
    if layout == "tied":
        xy = centres[::5, ::5].reshape(-1, 2)
    elif layout == "clustered":
        xy[100:] = xy[0] + rng.normal(0, 20, (100, 2))
    frame = Frame.geographic(xy) if layout == "curved" else Frame.from_planar(xy)
    chebyshev_grid = ChebyshevGrid.fit(
        (67, 83), lambda rows, columns: frame.positions(grid.to_coordinates(rows, columns))
    )
    valid = np.ones((67, 83), bool)
    if layout == "masked":
        valid = rng.random(valid.shape) < 0.8
        valid[:30, 20:60] = False
    cells = GridCells(chebyshev_grid, np.zeros((valid.sum(), 0)), valid.ravel())
    return Sites(frame.positions(xy)), cells


@pytest.mark.parametrize("neighbour_count", [1, 12])
@pytest.mark.parametrize("layout", ["uniform", "clustered", "tied", "curved", "masked"])
def test_iter_neighbours_returns_nearest_samples_in_distance_order(layout, neighbour_count):
    samples, cells = create_sites_and_cells(layout)
    assert BoxNeighbourSearch.select_fastest(samples, cells, neighbour_count) is not None
    squared_distances = np.full((len(cells), neighbour_count), np.nan)
    indices = np.zeros((len(cells), neighbour_count), int)
    for cell_indices, *neighbours in iter_neighbours(samples, cells, neighbour_count):
        squared_distances[cell_indices], indices[cell_indices] = neighbours
    all_squared_distances = cdist(cells.positions, samples.positions, "sqeuclidean")
    np.testing.assert_allclose(
        squared_distances, np.sort(all_squared_distances)[:, :neighbour_count], 1e-7
    )
    np.testing.assert_allclose(
        squared_distances, np.take_along_axis(all_squared_distances, indices, 1), 1e-7
    )
    # Ties are broken as in a k-d tree query at the cell centre.
    tree_indices = samples.tree.query(cells.positions, np.arange(neighbour_count) + 1)[1]
    assert np.array_equal(np.sort(indices), np.sort(tree_indices))
    np.testing.assert_allclose(
        compute_nearest_distances(samples, cells), np.sqrt(all_squared_distances.min(axis=1)), 1e-7
    )


def test_box_search_resolves_most_cells_for_uniform_samples():
    search = BoxNeighbourSearch.select_fastest(*create_sites_and_cells("uniform"), 12)
    assert search.query_boxes(search.build_boxes())[0].mean() > 0.8


@pytest.mark.parametrize("power", [0.5, 1, 1.5, 2, 2.5, 2.7, 3, 3.5, 4, 7.5, 8, 8.5])
def test_nearest_neighbour_idw_matches_formula(power):
    samples, cells = create_sites_and_cells("uniform")
    values = np.random.default_rng(0).normal(size=(2, len(samples)))
    targets = cells.positions[::40]
    distances = cdist(targets, samples.positions)
    weights = distances**-power * (distances <= np.sort(distances)[:, 7:8])
    actual = IdwModel(samples, values, power, 8).predict(Sites(targets)).mean
    np.testing.assert_allclose(actual, values @ weights.T / weights.sum(axis=1), atol=1e-12)


def test_idw_selects_power_and_neighbour_count_by_leave_one_out_error():
    xy = create_sites_and_cells("uniform")[0].positions
    values = np.sin(xy[:, 0] / 300) + np.random.default_rng(0).normal(0, 0.3, len(xy))
    samples = Samples.from_arrays(xy, values)
    distances = cdist(*[samples.sites.positions] * 2) + np.diag([np.inf] * len(xy))
    predictions = {}
    for neighbour_count in (*NEIGHBOUR_COUNTS, 0):
        for power in CANDIDATE_POWERS:
            radii = np.sort(distances)[:, [neighbour_count - 1]]
            weights = distances**-power * (distances <= radii)
            predictions[neighbour_count, power] = weights @ samples.values[0] / weights.sum(axis=1)
    best_parameters = min(
        predictions, key=lambda key: np.sum((predictions[key] - samples.values[0]) ** 2)
    )
    fit = Idw().fit(samples, Progress())
    assert (fit.model.neighbours, fit.model.power) == best_parameters
    np.testing.assert_allclose(fit.held_out.mean[0], predictions[best_parameters])


def test_idw_model_rejects_more_neighbours_than_samples():
    model = IdwModel(Sites(np.eye(2)), np.ones((1, 2)), 2, 3)
    with pytest.raises(ValueError, match="must be < 2"):
        model.predict(Sites(np.zeros((1, 2))))
