"""The restricted likelihood (REML) of a covariance model."""

import numpy as np
import pytest
from gaussian_fields import (
    make_samples,
    simulate_field,
)

from fuzzysurface.core.methods.kriging.covariance import Covariance
from fuzzysurface.core.methods.kriging.drift import Drift, InputScaling
from fuzzysurface.core.methods.kriging.families import FAMILIES
from fuzzysurface.core.methods.kriging.likelihood import RestrictedLikelihood
from fuzzysurface.core.methods.kriging.random_effects import (
    CategoryLevelEffect,
    LinearTrendEffect,
    SmoothCovariateEffect,
    VaryingCoefficientEffect,
)
from fuzzysurface.core.methods.kriging.spatial_covariance import SpatialCovariance
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters, Nugget
from fuzzysurface.core.samples import Samples


@pytest.fixture
def samples():
    return make_samples()


@pytest.mark.parametrize(
    "fixed_parameters",
    [
        FixedVariogramParameters(),
        FixedVariogramParameters(ratio=0.4),
        FixedVariogramParameters(0.2, None, 300),
    ],
    ids=str,
)
@pytest.mark.parametrize("family", FAMILIES)
def test_likelihood_gradient_matches_finite_differences(samples, family, fixed_parameters):
    sites, rng = samples.sites, np.random.default_rng(0)
    sites.categories = rng.integers(3, size=(50, 1))
    scaling = InputScaling.from_sites(sites)
    category_effect = CategoryLevelEffect(scaling, codes=(0, 1, 2))
    effects = (
        LinearTrendEffect(scaling),
        SmoothCovariateEffect(scaling),
        VaryingCoefficientEffect.from_sites(sites, scaling),
        category_effect,
    )
    covariance = Covariance(SpatialCovariance(family, covariate_weights=(1, 1)), Nugget(), effects)
    likelihood = RestrictedLikelihood(samples, Drift(scaling, "linear"), fixed_parameters, 0)
    thetas = [
        {
            name: prior.mean + rng.normal(0, 0.3)
            for name, prior in term.build_priors(likelihood.scales).items()
        }
        for term in covariance.terms
    ]

    def compute_cost():
        return likelihood.compute_cost(covariance.with_parameters(thetas, likelihood.scales))

    assert sum(map(len, thetas)) >= 7
    gradient = iter(compute_cost().gradient)
    for theta in thetas:
        for name, initial_value in dict(theta).items():
            theta[name] = initial_value + 1e-5
            upper_cost = compute_cost()[0]
            theta[name] = initial_value - 1e-5
            lower_cost = compute_cost()[0]
            theta[name] = initial_value
            assert next(gradient) == pytest.approx(
                (upper_cost - lower_cost) / 2e-5, rel=1e-4, abs=1e-5
            ), name


def test_pooled_fit_of_zero_sum_bands_matches_single_band_fit():
    """Anomalies from the station means also sum to zero over the bands."""
    xy, values = simulate_field(80)
    fits = []
    for bands in ([values], [values, -values] * 4):
        samples = Samples.from_arrays(xy, np.array(bands), quantity="any")
        likelihood = RestrictedLikelihood(
            samples,
            Drift(InputScaling.from_sites(samples.sites)),
            FixedVariogramParameters(),
            0,
            pooled=True,
        )
        fits.append(likelihood.maximise(Covariance(SpatialCovariance("exponential"), Nugget())))
    assert fits[1].cost == pytest.approx(fits[0].cost, abs=0.01)
    assert fits[1].prior_offsets == pytest.approx(fits[0].prior_offsets, abs=0.1)
