"""Trust-region minimisation with bounds and early stopping."""

import numpy as np
import pytest

from fuzzysurface.core.numerics.trust_region import ObjectiveValue, minimise_trust_region

WIDE_BOUNDS = np.full(2, -50.0), np.full(2, 50.0)


def evaluate_rosenbrock(point):
    """Evaluate the Rosenbrock function with its gradient and Gauss-Newton Hessian."""
    x, y = point
    residuals, jacobian = np.array([1 - x, 10 * (y - x * x)]), np.array([[-1, 0], [-20 * x, 10]])
    return ObjectiveValue(residuals @ residuals / 2, residuals @ jacobian, jacobian.T @ jacobian)


def test_minimise_converges_on_rosenbrock_function():
    point, cost = minimise_trust_region(
        evaluate_rosenbrock, np.array([-1.2, 1.0]), WIDE_BOUNDS, 1e-9, 60
    )
    assert point == pytest.approx([1, 1], abs=1e-4)
    assert cost == pytest.approx(0, abs=1e-8)


def test_minimise_finds_constrained_minimum_on_bound():
    point, _ = minimise_trust_region(
        evaluate_rosenbrock, np.zeros(2), (WIDE_BOUNDS[0], np.array([0.5, 50])), 1e-9, 60
    )
    assert point == pytest.approx([0.5, 0.25], abs=1e-4)


@pytest.mark.parametrize(("cost_to_beat", "should_converge"), [(1.5, True), (-100, False)])
def test_minimise_stops_early_only_if_cost_to_beat_is_unreachable(cost_to_beat, should_converge):
    """The initial cost is about 20,000, and each step reduces it by only two thirds."""

    def evaluate_exponential(point):
        exponential = np.exp(-point)
        return ObjectiveValue(
            float((exponential + point).sum()), 1 - exponential, np.diag(exponential)
        )

    _, cost = minimise_trust_region(
        evaluate_exponential,
        np.array([-10.0]),
        (WIDE_BOUNDS[0][:1], WIDE_BOUNDS[1][:1]),
        1e-9,
        60,
        cost_to_beat,
    )
    assert (cost < 1 + 1e-6) == should_converge
