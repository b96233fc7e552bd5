"""Closed-form cross-validation and the hat matrix of the consequent solver."""

import numpy as np
import pytest
from monthly_data import make_monthly_samples

from fuzzysurface.core.methods.fuzzy.antecedents import build_grid_antecedents
from fuzzysurface.core.methods.fuzzy.consequents import ConsequentSolver
from fuzzysurface.core.methods.fuzzy.inputs import TrainingRows


@pytest.fixture
def monthly_samples():
    return make_monthly_samples()


@pytest.mark.parametrize("membership_counts", [(2, 2, 1), (6, 4, 4)])
def test_closed_form_leave_one_location_out_matches_refit(monthly_samples, membership_counts):
    rows = TrainingRows.from_samples(monthly_samples, 0)
    antecedents = build_grid_antecedents(rows.inputs, membership_counts)
    selection = ConsequentSolver(rows).select_penalty(antecedents.compute_strengths(rows.x))
    for location_index in (0, int(rows.present_mask.sum(axis=1).argmin())):
        test_mask = np.arange(25) == location_index
        training_rows, test_rows = rows.take(~test_mask), rows.take(test_mask)
        refit = ConsequentSolver(training_rows).solve(
            antecedents.compute_strengths(training_rows.x), selection.penalty
        )
        np.testing.assert_allclose(
            refit.compute_residuals(antecedents.compute_strengths(test_rows.x), test_rows),
            selection.residuals[rows.expand_to_rows(test_mask)],
            atol=1e-5,
        )


@pytest.mark.parametrize("membership_counts", [(2, 2, 1), (12, 4, 4)])
def test_hat_factor_reproduces_fitted_values(monthly_samples, membership_counts):
    rows = TrainingRows.from_samples(monthly_samples, 0)
    solver, strengths = (
        ConsequentSolver(rows),
        build_grid_antecedents(rows.inputs, membership_counts).compute_strengths(rows.x),
    )
    fitted = rows.y - solver.solve(strengths, 0.1).compute_residuals(strengths, rows)
    hat_factor = solver.compute_hat_factor(strengths, 0.1)
    np.testing.assert_allclose(hat_factor.T @ (hat_factor @ rows.y), fitted, atol=1e-8)
