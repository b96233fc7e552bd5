"""The gradient of the ANFIS loss."""

import numpy as np
import pytest
from monthly_data import make_monthly_samples

from fuzzysurface.core.methods.fuzzy.anfis import compute_loss_and_gradient
from fuzzysurface.core.methods.fuzzy.antecedents import Antecedents, build_grid_antecedents
from fuzzysurface.core.methods.fuzzy.inputs import TrainingRows


@pytest.fixture
def monthly_samples():
    return make_monthly_samples()


@pytest.mark.parametrize("shares_memberships", [True, False])
def test_loss_gradient_matches_finite_differences(monthly_samples, shares_memberships):
    rows = TrainingRows.from_samples(monthly_samples, 0)
    initial = build_grid_antecedents(rows.inputs, (3, 2, 2))
    initial = (
        initial if shares_memberships else Antecedents.from_rules(initial.centres, initial.widths)
    )
    outputs = np.random.default_rng(0).normal(size=(len(rows), len(initial)))

    def compute_loss(parameters):
        return np.sum(
            (
                rows.y
                - (
                    Antecedents(parameters, initial.membership_indices).compute_strengths(rows.x)
                    * outputs
                ).sum(axis=1)
            )
            ** 2
        )

    steps = 1e-6 * np.eye(initial.parameters.size).reshape(-1, *initial.parameters.shape)
    expected = [
        (compute_loss(initial.parameters + step) - compute_loss(initial.parameters - step)) / 2e-6
        for step in steps
    ]
    np.testing.assert_allclose(
        compute_loss_and_gradient(initial, initial.compute_strengths(rows.x), outputs, rows)[
            1
        ].ravel(),
        expected,
        rtol=1e-5,
        atol=1e-5,
    )
