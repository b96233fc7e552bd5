"""Sampling design optimisation and its loss functions."""

import numpy as np
import pytest
from scipy.special import ndtri
from simulation_data import CELLS, XY, compute_error_covariance, fit_fixed_kriging

from fuzzysurface.core.progress import Progress
from fuzzysurface.core.sampling_design.objective import LossTable, PosteriorCovariance
from fuzzysurface.core.sampling_design.optimiser import optimise_design
from fuzzysurface.core.simulation.correlation_model import iter_correlation_models
from fuzzysurface.core.sites import Sites


def test_design_loss_matches_kriging_error_after_adding_samples():
    surface, cells = fit_fixed_kriging(), np.array(list(np.ndindex(25, 25))) * 4.0 + 2
    design = optimise_design(surface, Sites(cells), np.ones(625), (), 6, Progress())

    def compute_rmse(added_xy):
        augmented_xy = np.vstack([XY, added_xy])
        return np.sqrt(
            np.diagonal(compute_error_covariance(surface, augmented_xy, cells + 1e-6)).mean()
        )

    for added_count in (0, 3, 6):
        assert design.loss_curves[0, added_count] == pytest.approx(
            compute_rmse(cells[design.cell_indices[:added_count]]), rel=1e-3
        )
    rng = np.random.default_rng(0)
    assert design.loss_curves[0, -1] < min(
        compute_rmse(rng.choice(cells, 6, False)) for _ in range(20)
    )
    assert np.all(np.diff(design.loss_reductions) > 0)


def test_remove_sample_reverses_add_sample():
    actual, expected = (
        PosteriorCovariance(next(iter_correlation_models(fit_fixed_kriging())), Sites(CELLS))
        for _ in range(2)
    )
    for cell_index in (5, 77, 6):
        actual.add_sample(cell_index)
    actual.remove_sample(5)
    for cell_index in (77, 6):
        expected.add_sample(cell_index)
    np.testing.assert_allclose(actual.matrix, expected.matrix, atol=1e-4)


def test_misclassification_probability_matches_monte_carlo():
    explained, unexplained = np.random.default_rng(0).normal(size=(2, 200_000))
    losses = LossTable.from_exceedance(np.array([[0.2, 0.5]]), np.ones(2))
    for explained_fraction in (0.0, 0.3, 0.9):
        predicted = ndtri([[0.2], [0.5]]) + np.sqrt(explained_fraction) * explained
        is_misclassified = (predicted > 0) != (
            predicted + np.sqrt(1 - explained_fraction) * unexplained > 0
        )
        assert losses.evaluate_at(np.full(2, explained_fraction)) == pytest.approx(
            is_misclassified.mean(axis=1), abs=0.004
        )
