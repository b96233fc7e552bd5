"""Least-angle regression (LARS)."""

import numpy as np

from fuzzysurface.core.numerics.lars import compute_entry_steps


def test_lars_entry_order_matches_forward_stagewise_regression():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(80, 8)) + 0.4 * rng.normal(size=(80, 1))
    y = x @ [5, -3, 0, 1.5, 0, -0.6, 0, 0] + rng.normal(0, 0.1, 80)
    bootstrap_counts = rng.multinomial(80, np.full(80, 1 / 80), 3)
    for entry_steps, row_counts in zip(
        compute_entry_steps(x, y, bootstrap_counts, 4), bootstrap_counts
    ):
        z, residual, order = np.repeat(x, row_counts, 0), np.repeat(y, row_counts), {}
        z = (z - z.mean(axis=0)) / z.std(axis=0)
        while len(order) < 4:
            best_feature = np.abs(residual @ z).argmax()
            residual = residual - 1e-3 * np.sign(residual @ z[:, best_feature]) * z[:, best_feature]
            order.setdefault(best_feature, len(order))
        assert entry_steps.tolist() == [order.get(feature, 4) for feature in range(8)]
