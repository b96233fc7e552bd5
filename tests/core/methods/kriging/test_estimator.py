"""Variogram fitting and prediction with the `Kriging` estimator."""

from dataclasses import replace

import numpy as np
import pytest
from gaussian_fields import (
    TRUE_COVARIANCE,
    make_covariance,
    make_samples,
    simulate_field,
)

from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.families import FAMILIES, CovarianceFamily
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe


def fit_covariance(method, samples):
    (leaf,) = Recipe(method, "none").train(samples).surface.list_leaves()
    return leaf.model.covariance


@pytest.fixture
def samples():
    return make_samples()


def test_custom_covariance_family_needs_only_correlation_function(monkeypatch):
    monkeypatch.setitem(FAMILIES, "cauchy", CovarianceFamily(lambda h: 1 / (1 + h * h)))
    samples = Samples.from_arrays(*simulate_field(300, make_covariance("cauchy", 0.05, 1.0, 80.0)))
    covariance = fit_covariance(Kriging("cauchy", trend="constant"), samples)
    assert covariance.structure.mean_range == pytest.approx(80, rel=0.25)
    surface = Recipe(Kriging("cauchy")).train(samples).surface
    np.testing.assert_allclose(surface.predict(samples.sites).mean, samples.values, atol=1e-5)


@pytest.mark.parametrize("sample_count", [450, 1500])
def test_fit_recovers_known_anisotropy(sample_count):
    covariance = fit_covariance(
        Kriging(trend="constant"), Samples.from_arrays(*simulate_field(sample_count))
    )
    assert covariance.structure.family == "exponential"
    assert covariance.structure.angle == pytest.approx(60, abs=10)
    assert 0.2 < covariance.structure.ratio < 0.5
    assert covariance.compute_semivariance(np.array([50.0]), 60) == pytest.approx(
        TRUE_COVARIANCE.compute_semivariance(np.array([50.0]), 60), rel=0.25
    )


@pytest.mark.parametrize("angle", [60, 90, 150])
@pytest.mark.parametrize(
    "fixed_parameters",
    [FixedVariogramParameters(ratio=0.3), FixedVariogramParameters(0.1, 1, 200, ratio=0.3)],
    ids=str,
)
def test_angle_is_fitted_when_ratio_is_fixed(fixed_parameters, angle):
    samples = Samples.from_arrays(
        *simulate_field(300, make_covariance("exponential", 0.1, 1, 200, angle, 0.3))
    )
    (leaf,) = Recipe(Kriging("exponential", fixed_parameters)).train(samples).surface.list_leaves()
    assert leaf.model.covariance.structure.ratio == 0.3
    assert leaf.model.covariance.structure.angle == pytest.approx(angle, abs=10)


def test_linear_variogram_treats_zero_range_as_unset(samples):
    zero_range_fit, unset_range_fit = (
        Kriging("linear", FixedVariogramParameters(range=variogram_range)).fit(
            replace(samples), Progress()
        )
        for variogram_range in (0, None)
    )
    np.testing.assert_array_equal(zero_range_fit.held_out.mean, unset_range_fit.held_out.mean)


def test_fit_selects_gaussian_family_for_smooth_field_and_keeps_fixed_parameters():
    samples = Samples.from_arrays(
        *simulate_field(200, make_covariance("gaussian", 0.001, 1.0, 200.0))
    )
    assert fit_covariance(Kriging(trend="constant"), samples).structure.family == "gaussian"
    fixed_parameters = FixedVariogramParameters(nugget=0.0, range=300, angle=20, ratio=0.5)
    covariance = fit_covariance(Kriging("spherical", fixed_parameters, "constant"), samples)
    structure = covariance.structure
    assert (covariance.nugget.variance, structure.range, structure.angle, structure.ratio) == (
        0,
        300,
        20,
        0.5,
    )


def test_variance_follows_spatially_varying_roughness():
    xy, values = simulate_field(600)
    samples = Samples.from_arrays(xy, values * np.where(xy[:, 0] > 500, 6, 1))
    sites = Sites(np.array([[150.0, 500], [850, 500]]))
    surface = Recipe(Kriging()).train(samples).surface
    smooth_variance, rough_variance = surface.predict(sites, True).variance[0]
    assert rough_variance > 6 * smooth_variance


@pytest.mark.parametrize("transform", ["log", "sqrt", "auto"])
def test_back_transform_is_unbiased_for_mean(transform):
    xy, values = simulate_field(1500, make_covariance("exponential", 0.6, 0.4, 60.0), seed=2)
    lognormal_values = np.exp(values)
    surface = (
        Recipe(Kriging(), transform)
        .train(Samples.from_arrays(xy[:700], lognormal_values[:700]))
        .surface
    )
    assert surface.predict(Sites(xy[700:])).mean.mean() == pytest.approx(
        lognormal_values[700:].mean(), rel=0.1
    )
