"""Bounded trust-region Newton minimisation, for an objective that supplies a Hessian estimate.

Each evaluation of the kriging likelihood inverts covariance matrices, so their count sets the time.
SciPy's L-BFGS-B ignores the Hessian, and `trust-constr` is its only trust-region method with
bounds. Both need more evaluations to reach the same cost, and several times as many to stop, at an
optimum that is lower by less than `min_decrease`. This search stops on the predicted decrease, does
not evaluate its last step, and stops early if it cannot reach `baseline_cost`. See
`benchmarks/routines.py newton`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Array

# The radius then adapts to the ratio of the actual to the predicted decrease.
INITIAL_TRUST_RADIUS = 1.5
# Stop if the last decrease plus this multiple of the predicted one would not reach the baseline.
EARLY_STOP_FACTOR = 3.0


class ObjectiveValue(NamedTuple):
    cost: float
    gradient: Array
    hessian: Array  # positive definite


def minimise_trust_region(
    objective: Callable[[Array], ObjectiveValue],
    start: Array,
    bounds: tuple[Array, Array],
    min_decrease: float,
    max_evaluations: int,
    baseline_cost: float = np.inf,
) -> tuple[Array, float]:
    """Minimise `objective` from `start` (p,) within `bounds`. Return the best point and its cost.

    The search ends when the predicted decrease is below `min_decrease`. If that last step is a
    full Newton step, it is taken without evaluation, and the returned cost is the predicted one.
    """
    point, current, radius, last_decrease = start, objective(start), INITIAL_TRUST_RADIUS, np.inf
    for _ in range(1, max_evaluations):
        step, is_full = _solve_subproblem(point, current.gradient, current.hessian, bounds, radius)
        predicted = -float(step @ (current.gradient + current.hessian @ step / 2))
        if predicted < min_decrease:
            if is_full:
                return np.clip(point + step, *bounds), current.cost - predicted
            break
        if is_full and current.cost - last_decrease - EARLY_STOP_FACTOR * predicted > baseline_cost:
            break
        step = np.clip(point + step, *bounds) - point
        trial, length = objective(point + step), float(np.linalg.norm(step))
        ratio = (current.cost - trial.cost) / predicted
        radius = max(radius, 2 * length) if ratio > 0.75 else radius if ratio > 0.25 else length / 3
        if ratio > 0:
            point, current, last_decrease = point + step, trial, current.cost - trial.cost
    return point, current.cost


def _solve_subproblem(
    point: Array, gradient: Array, hessian: Array, bounds: tuple[Array, Array], trust_radius: float
) -> tuple[Array, bool]:
    """Return the step -(H + damping I)⁻¹ g within `trust_radius`, and whether it is undamped.

    A parameter on a bound stays fixed if its step would cross that bound.
    """
    free, step, is_full = np.ones(len(point), bool), np.zeros(len(point)), True
    while free.any():
        values, vectors = np.linalg.eigh(hessian[np.ix_(free, free)])
        values, descent, damping = np.maximum(values, 1e-9), -gradient[free] @ vectors, 0.0
        # Newton's method on 1 / length, which is nearly linear in the damping.
        while (length := np.linalg.norm(descent / (values + damping))) > 1.05 * trust_radius:
            slope = (descent**2 / (values + damping) ** 3).sum()
            damping += (length / trust_radius - 1) * length**2 / slope
        step[free], is_full = vectors @ (descent / (values + damping)), not damping
        blocked = ((point <= bounds[0]) & (step < 0)) | ((point >= bounds[1]) & (step > 0))
        if not blocked.any():
            break
        free, step[blocked] = free & ~blocked, 0
    return step, is_full
