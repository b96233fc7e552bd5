"""Local kriging on tiles that are combined by a partition of unity."""

from dataclasses import replace

import numpy as np
from gaussian_fields import (
    TRUE_COVARIANCE,
    make_ordinary_kriging,
    simulate_field,
)

from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.global_kriging import GlobalKriging
from fuzzysurface.core.methods.kriging.local_kriging import LocalKriging
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.spatial.partition_of_unity import BLEND_MARGIN


def fit_local_kriging(xy, values, ratio):
    samples = Samples.from_arrays(xy, values, quantity="any")
    return (
        Kriging("exponential", FixedVariogramParameters(0.01, 1, 400, 60, ratio))
        .fit(samples, Progress())
        .model
    )


def test_local_kriging_approximates_global_kriging_without_discontinuities():
    samples = Samples.from_arrays(*simulate_field(1200))
    global_model = make_ordinary_kriging(samples)
    local_model = LocalKriging(
        samples.sites,
        samples.values,
        TRUE_COVARIANCE,
        global_model.drift,
        global_model.coefficients,
    )
    transect = Sites(np.linspace((10, 30), (990, 900), 5000))
    actual, expected = local_model.predict(transect, True), global_model.predict(transect, True)
    assert np.std(actual.mean - expected.mean) < 0.02
    np.testing.assert_allclose(actual.variance, expected.variance, rtol=0.05)
    assert np.abs(np.diff(actual.mean - expected.mean)).max() < 0.003


def test_anisotropic_tiles_approximate_global_kriging_better_than_square_tiles():
    rng = np.random.default_rng(3)
    xy, sites = rng.uniform(0, 1000, (2600, 2)), Sites(rng.uniform(0, 1000, (500, 2)))
    model = fit_local_kriging(xy, rng.normal(size=len(xy)), 0.1)
    global_model = GlobalKriging(model.sites, model.values, model.covariance, model.drift)
    anisotropic_error, square_error = (
        np.std(local_model.predict(sites).mean - global_model.predict(sites).mean)
        for local_model in (model, replace(model, patch_ratio=1.0))
    )
    assert anisotropic_error < square_error / 2


def test_tile_margin_widens_across_data_gap():
    rng = np.random.default_rng(3)
    xy = rng.uniform(0, 1000, (6000, 2))
    assert fit_local_kriging(xy, xy[:, 0], 1).patch_margin == BLEND_MARGIN
    xy = xy[np.abs(xy[:, 0] - 480) > 200]
    model = fit_local_kriging(xy, np.sign(xy[:, 0] - 480) + rng.normal(0, 0.1, len(xy)), 1)
    transect = Sites(np.column_stack([np.arange(280.0, 680), np.full(400, 400.0)]))
    widened_max_step, default_max_step = (
        np.abs(np.diff(local_model.predict(transect).mean)).max()
        for local_model in (model, replace(model, patch_margin=BLEND_MARGIN))
    )
    assert widened_max_step < default_max_step / 2
