"""Merging of duplicate sample locations."""

import numpy as np
import pytest

from fuzzysurface.core.data.duplicates import MERGE_TOLERANCE, merge_sites
from fuzzysurface.core.sites import Sites


def test_merge_sites_merges_nearly_coincident_points():
    xy = np.array([[0, 0], [100, 0], [1e-6, 0], [100, 0], [0, 0.5]])
    location_indices, sites = merge_sites(Sites(xy, np.array([[1.0], [2], [3], [2], [5]])))
    assert location_indices.tolist() == [0, 1, 0, 1, 2]
    assert sites.covariates[:, 0].tolist() == [2, 2, 5]


def make_grid(side_count, spacing):
    return np.indices((side_count, side_count)).reshape(2, -1).T * spacing


@pytest.mark.parametrize("spacing_metres", [0.05, 0.8, 3])
def test_dense_grid_in_degrees_stays_distinct(spacing_metres):
    xy = make_grid(50, spacing_metres / 111_000) + (5.7, 50.9)
    location_indices, _ = merge_sites(Sites(np.vstack([xy, xy[:3]])))
    assert location_indices.tolist() == [*range(2500), 0, 1, 2]


def test_chain_is_not_merged_but_duplicates_inside_it_are():
    chain = make_grid(30, 0.0008)
    xy = np.vstack([chain, [[5000, 0]], chain[[7]] + 1e-6])
    assert merge_sites(Sites(xy))[0].tolist() == [*range(901), 7]


def test_only_two_samples_a_micrometre_apart_are_merged():
    assert len(merge_sites(Sites(np.array([[500.0, 0], [500.000001, 0]])))[1]) == 1


def test_merging_is_bounded_by_tolerance_and_independent_of_row_order():
    generator = np.random.default_rng(0)
    xy = np.vstack([generator.uniform(0, 0.04, (1500, 2)), [[5000, 0]]])
    order = generator.permutation(len(xy))
    location_indices, sites = merge_sites(Sites(xy))
    shuffled_indices, shuffled_sites = merge_sites(Sites(xy[order]))
    assert 1000 < len(sites) == len(shuffled_sites) < 1500
    merged_xy = sites.positions[location_indices]
    assert np.hypot(*(merged_xy - xy).T).max() <= MERGE_TOLERANCE
    np.testing.assert_allclose(shuffled_sites.positions[shuffled_indices], merged_xy[order])
