"""Calibration of the predictive distribution from cross-validation residuals."""

import numpy as np
import pytest
from scipy.special import stdtrit

from fuzzysurface.core.postprocessing.calibration import HeldOutPredictions, fit_distribution
from fuzzysurface.core.postprocessing.distribution import PredictiveDistribution

NORMAL_DRAWS = np.random.default_rng(0).normal(size=400_000)


def make_held_out_predictions(observed, mean=0.0, censoring=0):
    ones = np.ones(len(observed))
    return HeldOutPredictions(observed, mean * ones, ones, ones, censoring * ones)


def test_variance_scale_corrects_underestimated_variance_and_leaves_shape_normal():
    held_out = make_held_out_predictions(1.5 * NORMAL_DRAWS[:20_000])
    distribution = fit_distribution(PredictiveDistribution(), held_out)
    assert distribution.variance_scale == pytest.approx(2.25, rel=0.04)
    scores = np.array([-2.5, -1, 1.645, 3])
    np.testing.assert_allclose(distribution.shape.to_residual(scores), scores, rtol=0.04)


@pytest.mark.parametrize("probability", [0.05, 0.01, 0.002])
def test_calibration_recovers_heavy_tail(probability):
    distribution = fit_distribution(
        PredictiveDistribution(),
        make_held_out_predictions(np.random.default_rng(0).standard_t(3, 2000)),
    )
    std_error = np.sqrt([distribution.variance_scale])
    actual = distribution.compute_exceedance(np.zeros(1), std_error, stdtrit(3, 1 - probability))[0]
    assert probability / 2 < actual < probability * 2


def test_calibration_recovers_lower_tail_of_censored_residuals():
    """Substituting the detection limit for censored values would leave no mass below -0.5."""
    is_censored = NORMAL_DRAWS[:4000] < -0.5
    observed = np.where(is_censored, -0.5, NORMAL_DRAWS[:4000])
    distribution = fit_distribution(
        PredictiveDistribution(),
        make_held_out_predictions(observed, censoring=-1.0 * is_censored),
    )
    assert distribution.compute_quantile(np.zeros(1), np.ones(1), 0.05) == pytest.approx(
        -1.645, abs=0.1
    )
