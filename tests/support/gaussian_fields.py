"""Simulated Gaussian random fields with a known covariance, for kriging tests."""

import numpy as np

from fuzzysurface.core.methods.kriging.covariance import Covariance
from fuzzysurface.core.methods.kriging.drift import Drift, InputScaling
from fuzzysurface.core.methods.kriging.global_kriging import GlobalKriging
from fuzzysurface.core.methods.kriging.spatial_covariance import SpatialCovariance
from fuzzysurface.core.methods.kriging.term_base import Nugget
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites


def make_covariance(family, nugget, *structure_parameters):
    return Covariance(SpatialCovariance(family, *structure_parameters), Nugget(nugget))


TRUE_COVARIANCE = make_covariance("exponential", 0.1, 1.0, 200.0, 60.0, 0.3)


def simulate_field(sample_count, covariance=TRUE_COVARIANCE, seed=0):
    """Return uniform random coordinates and one realisation of the field at them."""
    rng = np.random.default_rng(seed)
    xy = rng.uniform(0, 1000, (sample_count, 2))
    matrix = covariance.compute_matrix(Sites(xy), Sites(xy))
    return xy, np.linalg.cholesky(matrix) @ rng.normal(size=sample_count)


def make_ordinary_kriging(samples, covariance=TRUE_COVARIANCE):
    """Return a global kriging model of `samples` with a fixed `covariance`."""
    return GlobalKriging(
        samples.sites, samples.values, covariance, Drift(InputScaling.from_sites(samples.sites))
    )


def make_samples():
    """Return 50 samples of the field, with two uninformative covariates."""
    xy, values = simulate_field(50)
    return Samples.from_arrays(xy, values, np.random.default_rng(1).normal(size=(50, 2)))
