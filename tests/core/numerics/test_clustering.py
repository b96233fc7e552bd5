"""Fuzzy c-means, Gustafson–Kessel and subtractive clustering."""

import numpy as np
import pytest

from fuzzysurface.core.numerics.clustering import (
    cluster_cmeans,
    cluster_gustafson_kessel,
    cluster_subtractive,
    compute_memberships,
    iterate_cmeans,
)


@pytest.mark.parametrize("fuzziness", [1.05, 1.5, 2])
def test_cmeans_iterations_match_scikit_fuzzy(fuzziness):
    from skfuzzy import cmeans

    points = np.random.default_rng(0).normal(size=(150, 3))
    initial = compute_memberships(((points[:8, None] - points) ** 2).sum(axis=2), fuzziness)
    centres, memberships, *_ = cmeans(points.T, 8, fuzziness, 0.01 * np.sqrt(150), 99, init=initial)
    actual = iterate_cmeans(points, points[:8], fuzziness, 0.01, 99)
    np.testing.assert_allclose(actual.centres, centres, atol=1e-9)
    np.testing.assert_allclose(actual.memberships, memberships, atol=1e-9)


def test_clustering_recovers_spherical_and_elongated_clusters():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 60)
    spherical = np.array([[0, 0], [5, 0], [0, 5]])[labels] + rng.normal(0, 0.3, (180, 2))
    assert sorted(labels[cluster_subtractive(spherical, 0.5, 10)]) == [0, 1, 2]
    assert len(set(zip(labels, cluster_cmeans(spherical, 3, 2, 0).argmax(axis=0)))) == 3
    # Two perpendicular, elongated clusters that intersect.
    elongated = rng.normal(size=(200, 2)) * np.repeat([[4, 0.1], [0.1, 4]], 100, 0) + np.repeat(
        [[0, 0], [3, 3]], 100, 0
    )
    purity = [
        abs(np.mean(method(elongated, 2, 2, 0).argmax(axis=0) == np.repeat([0, 1], 100)) - 0.5)
        + 0.5
        for method in (cluster_cmeans, cluster_gustafson_kessel)
    ]
    assert purity[1] > max(purity[0], 0.9)
