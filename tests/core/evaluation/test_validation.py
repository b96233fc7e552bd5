"""Cross-validation scores and permutation importance."""

import numpy as np
import pytest
from covariate_data import COVARIATES, NOISE, XY

from fuzzysurface.core.catalogue import METHODS
from fuzzysurface.core.evaluation.folds import station_folds
from fuzzysurface.core.evaluation.validation import Validation, cross_validate
from fuzzysurface.core.explain.accumulated_local_effects import compute_effect_curves
from fuzzysurface.core.explain.permutation_importance import PermutationImportance
from fuzzysurface.core.methods.additive_rules.estimator import FuzzyRules
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.kriging.term_base import FixedVariogramParameters
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.surface import Recipe


def test_documented_script_scores_directions_by_angular_difference():
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 1000, (80, 2))
    samples = Samples.from_arrays(
        xy, (xy[:, 0] / 10 - 50 + rng.normal(0, 5, 80)) % 360, quantity="direction"
    )
    estimates = cross_validate(
        Recipe(METHODS["kriging"]()), samples, station_folds(samples.sites, 5, 0)
    )
    validation = Validation.of(samples.values, estimates)
    assert 4 < validation.scores.rmse < 7
    assert 0.8 <= validation.coverage <= 0.97


@pytest.mark.parametrize(
    ("method", "fold_count"),
    [(FuzzyRules(), 3), (Kriging("exponential", FixedVariogramParameters(0.01, 0.01, 1000)), 150)],
)
def test_permutation_importance_and_effect_slopes_match_true_coefficients(method, fold_count):
    covariates = COVARIATES[:, :3]
    samples = Samples.from_arrays(XY, covariates @ [-6, 2, 0] + 0.2 * NOISE, covariates, "any")
    importance, recipe = PermutationImportance(samples, 0), Recipe(method)
    cross_validate(recipe, samples, np.arange(150) % fold_count + 1, importance=importance)
    # Permuting a covariate adds twice the variance of its effect to the noise variance.
    expected = np.sqrt(1 + 2 * np.array([36, 4, 0]) / 12 / 0.2**2) - 1
    np.testing.assert_allclose(
        importance.compute_rmse_increases([0]), expected, rtol=0.25, atol=0.05
    )
    slopes = [
        curve.slopes[0]
        for curve in compute_effect_curves(recipe.train(samples).surface, samples.sites)
    ]
    np.testing.assert_allclose(slopes, [-6, 2, 0], rtol=0.2, atol=0.05)
