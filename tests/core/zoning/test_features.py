"""Distance metrics of the zoning feature space."""

import numpy as np
import pytest

from fuzzysurface.core.zoning.features import FeatureSpace


def test_feature_space_weights_bands_by_distance_metric():
    values = np.random.default_rng(0).normal(size=(5000, 2)) * (1, 100)
    duplicated_bands = values[:, [0] * 12 + [1]]

    def compute_squared_distance(distance, cell_values, step):
        space = FeatureSpace.fit(cell_values, distance)
        return (space.transform(space.means + step * cell_values.std(axis=0)) ** 2).sum()

    months, soil = np.r_[[1] * 12, 0], np.r_[[0] * 12, 1]
    for distance, ratio in (("standardised", 12), ("balanced", 1), ("mahalanobis", 1)):
        actual = compute_squared_distance(
            distance, duplicated_bands, months
        ) / compute_squared_distance(distance, duplicated_bands, soil)
        assert actual == pytest.approx(ratio, rel=0.02)
    ratio = compute_squared_distance("euclidean", values, np.r_[0, 1]) / compute_squared_distance(
        "euclidean", values, np.r_[1, 0]
    )
    assert ratio == pytest.approx(100**2, rel=0.05)
