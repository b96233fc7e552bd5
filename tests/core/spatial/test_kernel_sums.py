"""Quadtree kernel sums, compared with dense IDW and kriging formulas."""

import numpy as np
import pytest
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from fuzzysurface.core.frame import Frame
from fuzzysurface.core.methods.idw import Idw
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.numerics.chebyshev import ChebyshevGrid
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import GridCells, Sites
from fuzzysurface.core.spatial.kernel_sums import KernelSum

# Maximum error in any cell, as a fraction of the value range or of the sill.
TOLERANCE = 3e-5
CORRELATIONS = {
    "exponential": lambda h: np.exp(-h),
    "spherical": lambda h: np.where(h < 1, 1 - 1.5 * h + 0.5 * h**3, 0),
    "gaussian": lambda h: np.exp(-(h**2)),
    "matern": lambda h: (1 + h) * np.exp(-h),
    "linear": lambda h: 1 - h,
}


@pytest.fixture(params=["clustered", "on centres", "lat/lon"])
def tile_data(request):
    """Samples, the cells of one tile, and the exact position of each cell."""
    rng = np.random.default_rng(1)
    is_geographic = request.param == "lat/lon"
    grid = (
        Grid.from_bounds((10, 64, 10.43, 64.3), 0.002)
        if is_geographic
        else Grid.from_bounds((0, 0, 21_500, 15_000), 100)
    )
    centres = grid.to_coordinates(
        np.arange(grid.row_count) + 0.5, np.arange(grid.column_count) + 0.5
    ).reshape(-1, 2)
    xy = centres[rng.choice(len(centres), 300, replace=False)]
    if request.param != "on centres":
        xy[50:] = xy[rng.integers(5, size=250)]
        xy += rng.normal(0, 4 * grid.transform[1], xy.shape)
    frame = Frame.geographic(xy) if is_geographic else Frame.from_planar(xy)
    positions = frame.positions(xy)
    values = np.sin(positions[:, 0] / 2000) + rng.normal(0, 0.3, len(xy))
    chebyshev_grid = ChebyshevGrid.fit(
        (grid.row_count, grid.column_count),
        lambda rows, columns: frame.positions(grid.to_coordinates(rows, columns)),
    )
    return (
        Samples.from_arrays(positions, values),
        GridCells(chebyshev_grid, np.zeros((len(centres), 0))),
        frame.positions(centres),
    )


@pytest.fixture
def direct_cell_counts(monkeypatch):
    """Cell counts of the `evaluate_direct` calls, which show whether the fallback was used."""
    counts, evaluate = [], KernelSum.evaluate_direct
    monkeypatch.setattr(
        KernelSum,
        "evaluate_direct",
        lambda self, targets, *arguments: (
            counts.append(len(targets)) or evaluate(self, targets, *arguments)
        ),
    )
    return counts


@pytest.mark.parametrize(
    ("power", "radius"), [(0.5, None), (2, None), (2.5, None), (6, None), (2, 5050)]
)
def test_idw_on_quadtree_matches_formula(tile_data, power, radius, direct_cell_counts):
    samples, cells, cell_positions = tile_data
    distance = cdist(cell_positions, samples.sites.positions)
    weights = np.maximum(distance, 1e-30) ** -power * (distance <= (radius or np.inf))
    with np.errstate(invalid="ignore"):
        expected = weights @ samples.values[0] / weights.sum(axis=1)
    actual = Idw(power, 0, radius).fit(samples, Progress()).model.predict(cells).mean[0]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE * np.ptp(samples.values))
    assert sum(direct_cell_counts) < len(cells) / 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "nugget", "angle", "ratio"),
    [
        *((family, 0.1, 0, 1) for family in CORRELATIONS),
        ("exponential", 0, 0, 1),
        ("exponential", 0.1, 40, 0.15),
        ("spherical", 0, 115, 0.4),
    ],
)
def test_kriging_on_quadtree_matches_dense_solution(
    tile_data, family, nugget, angle, ratio, direct_cell_counts
):
    samples, cells, cell_positions = tile_data
    points, values, azimuth = samples.sites.positions, samples.values[0], np.radians(angle)

    def apply_anisotropy(positions):
        major = positions[:, 0] * np.sin(azimuth) + positions[:, 1] * np.cos(azimuth)
        minor = positions[:, 0] * np.cos(azimuth) - positions[:, 1] * np.sin(azimuth)
        return np.column_stack([major, minor / ratio, positions[:, 2:] / np.sqrt(ratio)]) / 6000

    def compute_semivariance(positions):
        h = cdist(apply_anisotropy(points), apply_anisotropy(positions))
        return np.vstack(
            [np.where(h > 0, nugget + 1 - CORRELATIONS[family](h), 0), np.ones(len(positions))]
        )

    system = np.column_stack([compute_semivariance(points), [1] * len(points) + [0]])
    right_hand_sides = compute_semivariance(cell_positions)
    weights = np.linalg.solve(system, right_hand_sides)
    model = (
        Kriging(family, FixedVariogramParameters(nugget, 1, 6000, angle, ratio))
        .fit(samples, Progress())
        .model
    )
    actual, tolerance = model.predict(cells, return_variance=True), TOLERANCE * np.ptp(values)
    assert np.abs(actual.mean[0] - values @ weights[:-1]).max() < tolerance
    np.testing.assert_allclose(
        actual.variance[0], (weights * right_hand_sides).sum(axis=0), 0, TOLERANCE
    )
    assert sum(direct_cell_counts) < len(cells) / 20


def test_ill_conditioned_kriging_matches_direct_sums(tile_data):
    samples, cells, _ = tile_data
    model = (
        Kriging("gaussian", FixedVariogramParameters(1e-5, 1, 900)).fit(samples, Progress()).model
    )
    expected = model.predict(cells.take(slice(None))).mean
    assert np.abs(model.predict(cells).mean - expected).max() < TOLERANCE * np.ptp(samples.values)


@pytest.mark.parametrize("family", ["matern", "gaussian"])
def test_smooth_kernel_variance_is_accurate_without_direct_fallback(
    tile_data, family, direct_cell_counts
):
    samples, cells, _ = tile_data
    model = Kriging(family, FixedVariogramParameters(1e-3, 1, 3000)).fit(samples, Progress()).model
    actual = model.predict(cells, return_variance=True).variance
    assert sum(direct_cell_counts) < len(cells) / 20
    expected = model.predict(cells.take(slice(None)), return_variance=True).variance
    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=1e-9)


def test_noise_free_field_needs_no_direct_fallback(direct_cell_counts):
    xy = np.random.default_rng(0).uniform(0, 200, (600, 2))
    samples = Samples.from_arrays(xy, np.sin(xy[:, 0] / 20) * np.cos(xy[:, 1] / 26))
    chebyshev_grid = ChebyshevGrid.fit(
        (200, 200), lambda rows, columns: np.dstack(np.meshgrid(columns, rows))
    )
    cells = GridCells(chebyshev_grid, np.zeros((200 * 200, 0)))
    actual = Kriging().fit(samples, Progress()).model.predict(cells, return_variance=True)
    assert sum(direct_cell_counts) < len(cells) / 20
    x, y = cells.positions.T
    assert np.std(actual.mean[0] - np.sin(x / 20) * np.cos(y / 26)) < 1e-3
    assert 0 < actual.std_error.min() < np.median(actual.std_error) < 3e-3


def test_variance_far_below_sill_matches_cholesky_solution():
    rng = np.random.default_rng(0)
    xy, targets = rng.uniform(0, 200, (600, 2)), rng.uniform(20, 180, (100, 2))
    model = (
        Kriging("matern", FixedVariogramParameters(1e-9, 1, 1000))
        .fit(Samples.from_arrays(xy, np.sin(xy[:, 0] / 20)), Progress())
        .model
    )
    covariance = CORRELATIONS["matern"](cdist(xy, xy) / 1000) + 1.1e-9 * np.eye(len(xy))
    cross_covariance = CORRELATIONS["matern"](cdist(xy, targets) / 1000)
    whitened = solve_triangular(np.linalg.cholesky(covariance), cross_covariance, lower=True)
    expected = 1 + 1e-9 - (whitened**2).sum(axis=0)
    np.testing.assert_allclose(model.predict(Sites(targets), True).variance[0], expected, rtol=0.05)
