"""Invariance of predictions to units, row order, rotation, tile size and thread count."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzysurface.core.catalogue import METHODS
from fuzzysurface.core.methods.idw import Idw
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.numerics.chebyshev import ChebyshevGrid
from fuzzysurface.core.raster import grid as grids
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import GridCells, Sites
from fuzzysurface.core.surface import Recipe
from fuzzysurface.core.threads import thread_limit

FAST_SETTINGS = {
    "fuzzygenetic": {"generations": 5, "population": 10},
    "fuzzyneural": {"memberships": 3},
}
ALL_METHODS = {
    name: method_class(**FAST_SETTINGS.get(name, {})) for name, method_class in METHODS.items()
}
NEIGHBOURHOOD_METHODS = {"nearest idw": Idw(2, 7), "nearest kriging": Kriging(neighbours=12)}
parametrize_seeds = pytest.mark.parametrize("seed", range(2))


def make_dataset(seed, sample_count=50):
    """Return coordinates, elevations and values for 30 test and `sample_count` training sites."""
    rng = np.random.default_rng(seed)
    xy, elevation = (
        rng.uniform(0, 1000, (sample_count + 30, 2)),
        rng.uniform(0, 900, (sample_count + 30, 1)),
    )
    values = np.sin(xy[:, 0] / 200) - elevation[:, 0] / 400 + rng.normal(0, 0.1, sample_count + 30)
    return xy, elevation, values


def fit_and_predict(method, xy, elevation, values):
    """Return the mean and standard error at the first 30 sites, from a fit to the other sites."""
    surface = (
        Recipe(method).train(Samples.from_arrays(xy[30:], values[30:], elevation[30:])).surface
    )
    prediction = surface.predict(Sites(xy[:30], elevation[:30]), error=True)
    assert np.isfinite([prediction.mean, prediction.variance]).all()
    return np.array([prediction.mean[0], np.sqrt(prediction.variance[0])])


@parametrize_seeds
@pytest.mark.parametrize("method_name", ALL_METHODS | NEIGHBOURHOOD_METHODS)
def test_prediction_is_invariant_to_translation_units_and_row_order(method_name, seed):
    method, (xy, elevation, values) = (
        (ALL_METHODS | NEIGHBOURHOOD_METHODS)[method_name],
        make_dataset(seed),
    )
    order = np.r_[:30, 30 + np.random.default_rng(seed).permutation(50)]
    transformed = fit_and_predict(
        method,
        (xy[order] + (4e5, -7e6)) * 3.7,
        elevation[order] / 0.3048 + 12,
        1800 * values[order] - 32,
    )
    np.testing.assert_allclose(
        (transformed + np.array([[32], [0]])) / 1800,
        fit_and_predict(method, xy, elevation, values),
        atol=1e-4,
    )


@parametrize_seeds
@pytest.mark.parametrize("method", [Idw(), Kriging(), *NEIGHBOURHOOD_METHODS.values()], ids=repr)
def test_prediction_is_invariant_to_rotation(method, seed):
    xy, elevation, values = make_dataset(seed)
    rotation = np.array([[np.cos(1), np.sin(1)], [-np.sin(1), np.cos(1)]])
    method = replace(method, trend="constant") if isinstance(method, Kriging) else method
    np.testing.assert_allclose(
        fit_and_predict(method, xy @ rotation, elevation, values),
        fit_and_predict(method, xy, elevation, values),
        atol=2e-3,
    )


@pytest.mark.parametrize(
    ("method", "sample_count"),
    [
        *((method, 50) for method in (ALL_METHODS | NEIGHBOURHOOD_METHODS).values()),
        (Kriging("matern", FixedVariogramParameters(0.1, 1, 80)), 3000),
        (Idw(2, 9), 3000),
    ],
    ids=repr,
)
def test_prediction_is_invariant_to_tile_size_and_thread_count(method, sample_count, monkeypatch):
    xy, _, values = make_dataset(0, sample_count)
    samples = Samples.from_arrays(xy, [values, values**2 - 1])
    grid = Grid.from_bounds((-50, -50, 1100, 1000), 9)

    def predict_raster(tile_size, thread_count):
        """Return the mean and variance of both bands, with shape (2, 2, rows, columns)."""
        monkeypatch.setattr(grids, "TILE_SIZE", tile_size)
        token = thread_limit.set(thread_count)
        surface = Recipe(method).train(samples).surface
        raster = np.empty((2, 2, grid.row_count, grid.column_count))
        thread_limit.reset(token)
        for window in grid.split_into_tiles():
            prediction = surface.predict(
                GridCells(
                    ChebyshevGrid.fit(window[2:], grid.crop(window).to_coordinates),
                    np.zeros((window.row_count * window.column_count, 0)),
                ),
                error=True,
            )
            raster[
                ...,
                window.row : window.row + window.row_count,
                window.column : window.column + window.column_count,
            ] = np.reshape([prediction.mean, prediction.variance], (2, 2, *window[2:]))
        return raster

    np.testing.assert_allclose(
        predict_raster(37, 1), predict_raster(512, 8), atol=3e-5 * np.ptp(values)
    )
