"""Assignment of samples to cross-validation folds."""

import numpy as np
import pytest

from fuzzysurface.core.evaluation.folds import MAX_FOLDS, make_folds, station_folds
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.spatial.distance_matching import build_matched_groups


@pytest.mark.parametrize("scheme", ["stations", "blocks"])
def test_folds_are_invariant_to_row_order(scheme):
    xy = np.random.default_rng(0).uniform(0, 1000, (80, 2))
    order = np.random.default_rng(0).permutation(80)
    folds = make_folds(Sites(xy), scheme, 5, 3)
    np.testing.assert_array_equal(make_folds(Sites(xy[order]), scheme, 5, 3), folds[order])
    assert np.bincount(folds).tolist() == [0] + [16] * 5


@pytest.mark.parametrize("sample_count", [200, 5000, 100_000])
def test_distance_matching_groups_clustered_samples_but_not_uniform_samples(sample_count):
    xy = np.random.default_rng(0).uniform(0, 1000, (sample_count, 2))
    assert build_matched_groups(Sites(xy)) is None
    groups = build_matched_groups(Sites(np.vstack([xy[:100], xy[:100] + 0.5])))
    np.testing.assert_array_equal(groups[:100], groups[100:])


def test_long_table_splits_into_equal_blocks_without_overflow():
    """Checks for 32-bit overflow, which occurs only with NumPy 1 on Windows."""
    row_count = 1000 * MAX_FOLDS
    folds = station_folds(Sites(np.zeros((row_count, 0))), MAX_FOLDS, seed=0)
    np.testing.assert_array_equal(folds, np.repeat(np.arange(1, MAX_FOLDS + 1), 1000))
