"""The third-axis covariance and its kriging model, against direct calculations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fuzzysurface.core.methods.idw import IdwModel
from fuzzysurface.core.methods.kriging.covariance import Covariance
from fuzzysurface.core.methods.kriging.drift import Drift, InputScaling
from fuzzysurface.core.methods.kriging.likelihood import RestrictedLikelihood
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters, Nugget
from fuzzysurface.core.methods.spacetime.axis_covariance import AxisCovariance
from fuzzysurface.core.methods.spacetime.axis_kriging import AxisKriging, append_axis
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites

RNG = np.random.default_rng(0)
WELLS = Sites(RNG.uniform(0, 100, (9, 2)), RNG.normal(size=(9, 1)))
LEVELS = np.array([0.0, 0.3, 1.0, 1.2, 2.5])
BAND_INDICES, WELL_INDICES = np.nonzero(RNG.random((5, 9)) < 0.75)
SITES = append_axis(WELLS.take(WELL_INDICES), LEVELS[BAND_INDICES])
VALUES = RNG.normal(size=len(SITES)) + SITES.covariates[:, 0] + SITES.positions[:, 0] / 30
LOG_AMPLITUDE = IdwModel(WELLS.select_covariates(), RNG.normal(0, 0.5, (1, 9)), 2.0, 0)
UNSCALED = AxisCovariance("exponential", 1.0, 40.0, 30.0, 0.6, (), 0.8, 0.2, 0.5, 0.3, 0.1, 0.15)
STRUCTURE = replace(UNSCALED, log_amplitude=LOG_AMPLITUDE)
DRIFT = Drift(InputScaling.from_sites(SITES))
MODEL = AxisKriging(SITES, VALUES, np.zeros(len(SITES)), LEVELS, STRUCTURE, DRIFT)


def solve_universal_kriging(targets):
    """Return the mean and variance at unobserved `targets`, from the bordered kriging system."""
    design = DRIFT.build_design(SITES)
    nugget = 0.15 * np.exp(2 * LOG_AMPLITUDE.values[0, WELL_INDICES])
    matrix = STRUCTURE.compute_matrix(SITES, SITES) + np.diag(nugget)
    system = np.block([[matrix, design.T], [design, np.zeros((3, 3))]])
    right = np.vstack([STRUCTURE.compute_matrix(SITES, targets), DRIFT.build_design(targets)])
    weights = np.linalg.solve(system, right)
    sill = 1.3 + 0.95 * np.exp(2 * LOG_AMPLITUDE.predict(targets).mean[0])
    return VALUES @ weights[: len(SITES)], sill - (weights * right).sum(axis=0)


def test_covariance_matches_worked_values():
    sites = Sites(np.array([[0.0, 0], [0, 0], [20, 20 * 3**0.5]]), np.array([[0.0], [0.8], [0.8]]))
    decay = np.exp(-1)
    expected = [2.1, 1.3 + 0.8 * decay, decay * (1 + 0.5 * decay) + 0.2 * decay]
    assert_allclose(UNSCALED.compute_matrix(sites, sites)[0], expected)


@pytest.mark.parametrize("family", ["exponential", "matern", "spherical"])
def test_likelihood_gradient_matches_finite_differences(family):
    samples = Samples(SITES, VALUES[None])
    likelihood = RestrictedLikelihood(samples, DRIFT, FixedVariogramParameters(), 0)
    template = Covariance(AxisCovariance(family, log_amplitude=LOG_AMPLITUDE), Nugget())
    priors = [term.build_priors(likelihood.scales) for term in template.terms]

    def compute_cost(parameters):
        values = iter(parameters)
        thetas = [dict(zip(term_priors, values)) for term_priors in priors]
        return likelihood.compute_cost(template.with_parameters(thetas, likelihood.scales))

    point = np.random.default_rng(1).normal(0, 0.3, sum(map(len, priors)))
    steps = 1e-5 * np.eye(len(point))
    expected = [(compute_cost(point + h).cost - compute_cost(point - h).cost) / 2e-5 for h in steps]
    assert_allclose(compute_cost(point).gradient, expected, atol=1e-4)


def test_prediction_matches_universal_kriging_at_wells_and_new_sites():
    rng = np.random.default_rng(2)
    positions = np.vstack([WELLS.positions, rng.uniform(-20, 120, (6, 2))])
    sites = Sites(positions, np.vstack([WELLS.covariates, rng.normal(size=(6, 1))]))
    expected = np.stack([solve_universal_kriging(append_axis(sites, x)) for x in LEVELS], axis=1)
    expected[:, BAND_INDICES, WELL_INDICES] = VALUES, 0 * VALUES
    prediction = MODEL.predict(sites, return_variance=True)
    assert_allclose([prediction.mean, prediction.variance], expected, atol=0.01)
    assert (prediction.mean[BAND_INDICES, WELL_INDICES] == VALUES).all()
    assert not prediction.variance[BAND_INDICES, WELL_INDICES].any()


def test_covariate_slope_applies_at_wells():
    def compute_slope(sites):
        shifted = sites.with_covariates(sites.covariates + 1)
        return MODEL.predict(shifted).mean - MODEL.predict(sites).mean

    assert_allclose(compute_slope(WELLS), compute_slope(Sites(WELLS.xy + 1, WELLS.covariates)))


def test_leave_one_out_matches_refits():
    held_out = MODEL.predict_leave_one_out()
    for row in range(0, len(SITES), 7):
        mask = np.arange(len(SITES)) != row
        rows = {"values": VALUES[mask], "noise_variance": MODEL.noise_variance[mask]}
        refit = replace(MODEL, observation_sites=SITES.take(mask), **rows).predict(WELLS, True)
        index = BAND_INDICES[row], WELL_INDICES[row]
        actual = held_out.mean[row], held_out.variance[row]
        assert_allclose(actual, (refit.mean[index], refit.variance[index]), atol=1e-4)
