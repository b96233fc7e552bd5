"""Batched quadtree evaluation on narrow and anisotropic tiles."""

import numpy as np
import pytest

from fuzzysurface.core.methods.idw import InverseDistanceKernel
from fuzzysurface.core.numerics.chebyshev import ChebyshevGrid
from fuzzysurface.core.spatial.kernel_sums import ACCURACY_LEVELS, FAST_ACCURACY_LEVELS, KernelSum


@pytest.mark.parametrize(
    ("accuracy_level", "tolerance"), [(FAST_ACCURACY_LEVELS[0], 5e-5), (ACCURACY_LEVELS[-1], 1e-6)]
)
@pytest.mark.parametrize(
    ("shape", "cell_size"), [((1, 701), (1, 1)), ((333, 3), (1, 1)), ((67, 131), (9, 1))]
)
def test_quadtree_matches_direct_sums_on_elongated_tiles(
    shape, cell_size, accuracy_level, tolerance
):
    chebyshev_grid = ChebyshevGrid.fit(
        shape,
        lambda rows, columns: np.dstack(np.meshgrid(cell_size[1] * columns, cell_size[0] * rows)),
    )
    rng, centres = np.random.default_rng(0), chebyshev_grid.compute_positions()
    centre_points = centres[rng.choice(len(centres), 300, replace=False)]
    cluster_points = centre_points[0] + rng.normal(0, 2, (600, 2))
    points = np.vstack([centre_points, cluster_points, rng.uniform(-900, 900, (100, 2))])
    kernel_sum = KernelSum(
        InverseDistanceKernel(2), np.eye(2), points, rng.uniform(1, 2, (3, len(points)))
    )
    np.testing.assert_allclose(
        kernel_sum.evaluate_quadtree(chebyshev_grid, accuracy_level).reshape(3, -1),
        kernel_sum.evaluate_direct(centres),
        tolerance,
    )
