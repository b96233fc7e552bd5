"""The empirical variogram."""

import numpy as np
import pytest
from gaussian_fields import (
    simulate_field,
)
from scipy.spatial.distance import cdist

from fuzzysurface.core.methods.kriging.empirical_variogram import compute_empirical_variogram
from fuzzysurface.core.samples import Samples


def test_empirical_variogram_matches_brute_force_over_all_pairs():
    xy, values = simulate_field(400)
    actual = compute_empirical_variogram(Samples.from_arrays(xy, values), lag_count=4, cutoff=200)
    distance, semivariances = cdist(xy, xy), (values[:, None] - values) ** 2 / 2
    second_lag_mask = (distance > 50) & (distance <= 100)
    east_mask = second_lag_mask & (np.abs(xy[:, None, 1] - xy[:, 1]) < distance * np.sin(np.pi / 8))
    assert actual.pair_counts[[0, 3], 1].tolist() == [
        second_lag_mask.sum() / 2,
        east_mask.sum() / 2,
    ]
    assert actual.semivariance[[0, 3], 1] == pytest.approx(
        [semivariances[second_lag_mask].mean(), semivariances[east_mask].mean()]
    )
