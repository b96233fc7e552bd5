"""Global kriging, its leave-one-out predictions and its robust variant."""

from dataclasses import replace

import numpy as np
import pytest
from gaussian_fields import (
    TRUE_COVARIANCE,
    make_ordinary_kriging,
    make_samples,
)

from fuzzysurface.core.methods.kriging.covariance import Covariance
from fuzzysurface.core.methods.kriging.drift import InputScaling
from fuzzysurface.core.methods.kriging.random_effects import (
    LinearTrendEffect,
    SmoothCovariateEffect,
)


@pytest.fixture
def samples():
    return make_samples()


def remove_sample(model, index):
    retained_mask = np.arange(len(model.sites)) != index
    return replace(
        model, sites=model.sites.take(retained_mask), values=model.values[:, retained_mask]
    )


def test_prediction_matches_direct_solution_of_kriging_system(samples):
    scaling = InputScaling.from_sites(samples.sites)
    structure = replace(TRUE_COVARIANCE.structure, covariate_weights=(0.3, 0.1))
    covariance = Covariance(
        structure,
        TRUE_COVARIANCE.nugget,
        (LinearTrendEffect(scaling, 0.5), SmoothCovariateEffect(scaling, 0.2)),
    )
    model, training_indices = (
        make_ordinary_kriging(samples.take(np.arange(40)), covariance),
        np.arange(40),
    )
    joint_covariance, drift = (
        covariance.compute_matrix(samples.sites, samples.sites),
        model.drift.build_design(samples.sites),
    )
    system = np.block(
        [
            [joint_covariance[:40, :40], drift[:, training_indices].T],
            [drift[:, training_indices], np.zeros((3, 3))],
        ]
    )
    right_hand_sides = np.vstack([joint_covariance[:40, 40:], drift[:, 40:]])
    weights = np.linalg.solve(system, right_hand_sides)
    actual = model.predict(samples.sites.take(np.arange(40, 50)), return_variance=True)
    np.testing.assert_allclose(
        actual.mean, samples.values[:, training_indices] @ weights[:40], atol=1e-6
    )
    np.testing.assert_allclose(
        actual.variance[0],
        np.diag(joint_covariance)[40:] - (weights * right_hand_sides).sum(axis=0),
        atol=1e-6,
    )


def test_closed_form_leave_one_out_matches_refits(samples):
    samples.values[0, [3, 9]] += 6
    model = make_ordinary_kriging(
        samples,
        replace(
            TRUE_COVARIANCE,
            effects=(SmoothCovariateEffect(InputScaling.from_sites(samples.sites)),),
        ),
    )
    standard = model.predict_leave_one_out()
    for index in range(12):
        site = samples.sites.take([index])
        refit = remove_sample(model, index).predict(site, return_variance=True)
        assert (standard.mean[0, index], standard.variance[0, index]) == pytest.approx(
            (refit.mean[0, 0], refit.variance[0, 0])
        )
