"""Conditional simulation, compared with the kriging equations and with saved models."""

import numpy as np
import pytest
from session import ROOT
from simulation_data import CELLS, VALUES, XY, compute_error_covariance, fit_fixed_kriging

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.methods.idw import Idw
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.families import FAMILIES
from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.simulation.conditioning import HashedNoise
from fuzzysurface.core.simulation.correlation_model import iter_correlation_models
from fuzzysurface.core.simulation.realisations import ConditionalSimulator
from fuzzysurface.core.sites import Sites, TimeCovariates
from fuzzysurface.core.surface import Recipe

MODEL_PATHS = [path for path in sorted(ROOT.glob("tests/models/*/*.json")) if path.stem != "table"]


def simulate_realisations(surface, sites, realisation_count, seed=0):
    bands = range(len(surface.bands))
    return ConditionalSimulator(surface, bands, realisation_count, seed).simulate_at(
        sites, np.arange(len(sites))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_realisations_have_kriging_error_covariance(family):
    surface = fit_fixed_kriging(family)
    realisations, expected = (
        simulate_realisations(surface, Sites(CELLS), 2000)[0],
        compute_error_covariance(surface, XY, CELLS),
    )
    std_errors = np.sqrt(np.diagonal(expected))
    assert (
        np.abs(
            (realisations.mean(axis=0) - surface.predict(Sites(CELLS)).mean[0]) / std_errors
        ).max()
        < 0.1
    )
    scaled_differences = (np.cov(realisations.T) - expected) / np.outer(std_errors, std_errors)
    assert np.abs(scaled_differences).max() < 0.15
    assert np.sqrt(np.mean(scaled_differences**2)) < 0.035
    assert realisations.mean(axis=1).var() == pytest.approx(expected.mean(), rel=0.15)


@pytest.mark.parametrize("settings", [{"neighbours": 8}, {"nugget": 0.0}])
def test_realisations_match_variance_with_neighbourhood_or_zero_nugget(settings):
    surface = fit_fixed_kriging(**settings)
    ratios = simulate_realisations(surface, Sites(CELLS), 1000)[0].var(axis=0)
    ratios /= surface.predict(Sites(CELLS), error=True).variance[0]
    assert ratios.mean() == pytest.approx(1, abs=0.04)
    assert np.abs(ratios - 1).max() < 0.25


def test_realisations_match_variance_of_local_kriging():
    xy = np.random.default_rng(0).uniform(0, 100, (2600, 2))
    surface, cells = (
        fit_fixed_kriging(xy=xy, values=np.sin(xy[:, 0] / 9)),
        Sites(CELLS[:12] / 3 + 20),
    )
    ratios = (
        simulate_realisations(surface, cells, 300)[0].var(axis=0)
        / surface.predict(cells, True).variance[0]
    )
    assert ratios.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("method", [Kriging(), Idw()])
def test_realisations_are_exact_at_samples(method):
    positive_values = np.exp(VALUES)
    surface = (
        Recipe(method).train(Samples.from_arrays(XY, positive_values, quantity="amount")).surface
    )
    realisations = simulate_realisations(surface, Sites(np.vstack([XY, CELLS])), 50)[0]
    np.testing.assert_allclose(realisations[:, :40], np.tile(positive_values, (50, 1)), rtol=1e-3)
    assert realisations.min() >= 0
    assert realisations[:, 40:].std(axis=0).min() > 0


def test_realisations_depend_on_seed_but_not_on_tiling_or_count():
    surface, cell_indices = fit_fixed_kriging(), np.arange(len(CELLS))
    realisations = simulate_realisations(surface, Sites(CELLS), 6)
    subset = ConditionalSimulator(surface, [0], 3, 0).simulate_at(
        Sites(CELLS[50:70]), cell_indices[50:70]
    )
    np.testing.assert_allclose(subset, realisations[:, :3, 50:70], atol=1e-4)
    assert (
        np.abs(simulate_realisations(surface, Sites(CELLS), 6, seed=1) - realisations).mean() > 0.3
    )


def test_hashed_noise_is_independent_between_cells_and_realisations():
    noise = HashedNoise(200, (0,)).evaluate_at(np.arange(3000))
    assert noise.std() == pytest.approx(1, abs=0.01)
    assert noise.mean(axis=1).std() == pytest.approx(3000**-0.5, rel=0.15)
    assert np.abs(np.corrcoef(noise) - np.eye(200)).max() < 0.09
    assert np.abs(np.corrcoef(noise[:, :1500].T) - np.eye(1500)).max() < 0.4


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_realisations_of_released_model_match_its_mean_and_standard_error(path):
    saved = SavedModel.load(path)
    surface = saved.surface
    sample_sites = next(iter_correlation_models(surface)).model.sites
    check_points = np.zeros((1, 2)) if saved.check_points is None else saved.check_points
    covariates = np.resize(check_points[:, 2:], (8, len(surface.covariates)))
    sites = Sites(sample_sites.positions[:8] * 0.9, covariates, kind=sample_sites.kind)
    if names := surface.time_covariates:
        times = np.array([time.position for time in surface.time_axis.times])
        sites = sites.with_time_covariates(
            TimeCovariates(names, times, np.full((1, len(times), 8), 20.0))
        )
    realisations, expected = (
        simulate_realisations(surface, sites, 300),
        surface.predict(sites, error=True),
    )
    for band_realisations, mean, std_error, distribution in zip(
        realisations, expected.mean, expected.std_error, surface.distributions
    ):
        assert np.array_equal(np.isnan(band_realisations).any(axis=0), np.isnan(mean + std_error))
        assert np.array_equal(
            band_realisations, distribution.clip(band_realisations), equal_nan=True
        )
        if distribution.circular:
            band_realisations = mean + (band_realisations - mean + 180) % 360 - 180
        # Skip cells within one standard error of a bound, where clipping reduces the variance.
        is_unconstrained = (std_error > 0) & (
            distribution.clip(mean - std_error) == mean - std_error
        )
        is_unconstrained &= distribution.clip(mean + std_error) == mean + std_error
        scores = (band_realisations[:, is_unconstrained] - mean[is_unconstrained]) / std_error[
            is_unconstrained
        ]
        if is_unconstrained.any():
            assert np.abs(scores.mean(axis=0)).max() < 0.3
            assert scores.std() == pytest.approx(1, abs=0.25)


def test_band_errors_are_correlated_when_station_values_are():
    unrelated = np.random.default_rng(1).normal(size=40)
    surface = fit_fixed_kriging(values=np.array([VALUES, 5 - 2 * VALUES, unrelated]))
    correlations = np.corrcoef(simulate_realisations(surface, Sites(CELLS[:1]), 400)[..., 0])[0]
    assert correlations[1] == pytest.approx(-1, abs=1e-3)
    assert abs(correlations[2]) < 0.5


def test_excessive_realisation_count_is_rejected():
    with pytest.raises(InputError, match="Request 750,000 realisations"):
        ConditionalSimulator(fit_fixed_kriging(), [0], 2_000_000, 0)
