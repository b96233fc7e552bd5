"""The scale check of a specified variogram."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzysurface.core.data.bands import Band
from fuzzysurface.core.errors import InputError
from fuzzysurface.core.explain.fixed_variogram import check_variogram_scale
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.families import FAMILIES
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.surface import Recipe

XY = np.random.default_rng(0).uniform(0, 1000, (80, 2))
VARIOGRAM = 0.1, 1.0, 200.0


def simulate_values(family="exponential", variogram=VARIOGRAM, xy=XY, seed=1):
    nugget, partial_sill, variogram_range = variogram
    lags = np.linalg.norm(xy[:, None] - xy, axis=2) / variogram_range
    matrix = partial_sill * FAMILIES[family].correlation(lags) + nugget * np.eye(len(xy))
    return np.linalg.cholesky(matrix) @ np.random.default_rng(seed).normal(size=len(xy))


VALUES = simulate_values()


def check_scale(samples, variogram=VARIOGRAM, family="exponential", transform="auto", **settings):
    fixed = FixedVariogramParameters(*variogram)
    recipe = Recipe(Kriging(family, fixed, **settings), transform, keep_suspects=True)
    surface = recipe.train(samples).surface
    check_variogram_scale(surface, fixed)
    return surface.predict(samples.sites).mean


@pytest.mark.parametrize(
    "variogram", [VARIOGRAM, (0.1, 1.0), (None, 1.0), (None, 1.0, 200.0)], ids=str
)
def test_variogram_of_logarithms_requires_log_transform(variogram):
    samples = Samples.from_arrays(XY, 400 * np.exp(VALUES))
    with pytest.raises(InputError, match=r"smaller than .* the values .*\(TRANSFORM\)"):
        check_scale(samples, variogram)
    assert np.isfinite(check_scale(samples, variogram, transform="log")).all()


def test_variogram_of_values_is_refused_with_log_transform():
    samples = Samples.from_arrays(XY, 400 * np.exp(VALUES))
    with pytest.raises(InputError, match=r"larger than .* the logarithms .*\(TRANSFORM\)"):
        check_scale(samples, (2e4, 2e5, 200.0), transform="log")


@pytest.mark.parametrize("sample_count", [5, 8, 12, 80])
@pytest.mark.parametrize(
    ("family", "variogram"),
    [("exponential", (0.0, 1e4, 1e6)), ("gaussian", (1e-4, 1.0, 500.0)), ("spherical", VARIOGRAM)],
)
def test_true_variogram_is_accepted(family, variogram, sample_count):
    xy = XY[:sample_count]
    for seed in range(10):
        samples = Samples.from_arrays(xy, simulate_values(family, variogram, xy, seed))
        assert np.isfinite(check_scale(samples, variogram, family)).all()


COVARIATE = np.random.default_rng(2).normal(size=(80, 1))
CATEGORIES = np.arange(80.0)[:, None] % 3
LEGITIMATE_CASES = {
    "linear model": ((XY, VALUES), {"family": "linear", "variogram": (0.1, 0.004, 0)}),
    "trend": ((XY, VALUES + XY[:, 0]), {"trend": "linear"}),
    "covariate": ((XY, VALUES + 1000 * COVARIATE[:, 0], COVARIATE), {}),
    "exact covariate": ((XY, COVARIATE[:, 0], COVARIATE), {}),
    "categories": ((XY, VALUES + 100 * CATEGORIES[:, 0], CATEGORIES, "any", [0]), {}),
    "outlier": ((XY, np.append(VALUES[1:], 1e4)), {}),
    "mostly zeros": ((XY, 3 * np.maximum(VALUES - np.quantile(VALUES, 0.8), 0)), {}),
    "constant": ((XY, np.full(80, 7.0)), {}),
    "neighbourhood": ((XY, VALUES), {"neighbours": 12}),
}


@pytest.mark.parametrize("case", LEGITIMATE_CASES)
def test_legitimate_variogram_is_accepted(case):
    arrays, settings = LEGITIMATE_CASES[case]
    assert np.isfinite(check_scale(Samples.from_arrays(*arrays), **settings)).all()


def test_series_is_checked_as_a_whole():
    table = np.outer([1e-4, 1e-3, 1e-3, 1, 1, 50], VALUES)
    samples = replace(Samples.from_arrays(XY, table), bands=(Band(),) * 6)
    assert np.isfinite(check_scale(samples)).all()
    with pytest.raises(InputError, match="smaller"):
        check_scale(replace(samples, values=table * 1e5))
