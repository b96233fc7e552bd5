"""Ensemble weights, ensemble pruning and the accuracy of the `Auto` method."""

import numpy as np
import pytest
from covariate_data import COVARIATES, NOISE, XY

from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.stacking import Auto, fit_ensemble_weights, prune_ensemble
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe

A, B, C = np.random.default_rng(0).normal(size=(3, 1, 1500))
NONE_PROTECTED = np.zeros(3, bool)


def test_ensemble_weights_are_proportional_to_inverse_variance():
    residuals = (
        np.random.default_rng(0).normal(size=(3, 1, 4000)) * np.array([1, 2, 1000])[:, None, None]
    )
    assert fit_ensemble_weights(residuals, np.ones(3), 0) == pytest.approx([0.8, 0.2, 0], abs=0.02)


def test_prune_ensemble_merges_weights_of_correlated_members():
    residuals, weights = np.array([A, A + 0.02 * C, B]), np.array([0.4, 0.1, 0.5])
    assert prune_ensemble(residuals, weights, NONE_PROTECTED, 3) == pytest.approx(
        [0.5, 0, 0.5], abs=0.01
    )


def test_prune_ensemble_keeps_protected_member():
    residuals, weights = np.array([A, A + 0.02 * C, B]), np.array([0.4, 0.1, 0.5])
    actual = prune_ensemble(residuals, weights, np.array([False, True, False]), 3)
    assert actual == pytest.approx([0, 0.5, 0.5], abs=0.01)


def test_prune_ensemble_keeps_uncorrelated_members_up_to_max_members():
    residuals, weights = np.array([A, B, C]), np.array([0.5, 0.3, 0.2])
    assert prune_ensemble(residuals, weights, NONE_PROTECTED, 3) == pytest.approx(weights)
    assert prune_ensemble(residuals, weights, NONE_PROTECTED, 2) == pytest.approx(
        [0.6, 0.4, 0], abs=0.02
    )


def test_auto_outperforms_kriging_on_covariate_interaction():
    truth = 4.0 * (COVARIATES[:, 0] > 0.5) * (COVARIATES[:, 1] > 0.5)
    samples = Samples.from_arrays(XY[:110], (truth + 0.3 * NOISE)[:110], COVARIATES[:110], "any")
    auto_error, kriging_error = (
        np.std(
            Recipe(method).train(samples).surface.predict(Sites(XY[110:], COVARIATES[110:])).mean
            - truth[110:]
        )
        for method in (Auto(), Kriging(covariate_distance=False))
    )
    assert auto_error < 0.8 * kriging_error


def test_auto_recovers_effects_of_high_cardinality_covariate():
    rng = np.random.default_rng(0)
    xy, continuous, codes = rng.random((500, 2)), rng.random((500, 7)), np.arange(500) % 60
    truth, table = rng.normal(0, 2, 60)[codes], np.column_stack([continuous, codes])
    values = truth + rng.normal(0, 0.3, 500)
    samples = Samples.from_arrays(xy[:400], values[:400], table[:400], "any", classes=[7])
    actual = Recipe(Auto()).train(samples).surface.predict(Sites(xy[400:], table[400:])).mean
    assert np.std(actual - truth[400:]) < 0.3
