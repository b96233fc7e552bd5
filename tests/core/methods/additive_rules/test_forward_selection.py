"""The ridge regression that scores candidate rules."""

import numpy as np
import pytest
from covariate_data import COVARIATES, NOISE

from fuzzysurface.core.methods.additive_rules.forward_selection import RidgeRegression


def test_ridge_gains_and_removal_losses_match_refits():
    firing_strengths, targets = COVARIATES.T[:4], np.array([NOISE, NOISE**2])

    def compute_cost(rule_indices):
        fit = RidgeRegression(firing_strengths[rule_indices], targets, 0.3)
        return (fit.residuals**2).sum() + 0.3 * (fit.effects**2).sum()

    expected = compute_cost([0, 1, 2]) - compute_cost([0, 1, 2, 3])
    assert RidgeRegression(firing_strengths[:3], targets, 0.3).compute_gains(firing_strengths[3:])[
        0
    ] == pytest.approx(expected)
    assert RidgeRegression(firing_strengths, targets, 0.3).removal_losses[3] == pytest.approx(
        expected
    )
