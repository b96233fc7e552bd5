"""Cell counts and areas of the classes of a classified raster."""

import numpy as np
import pytest

from fuzzysurface.core.raster.classification import compute_class_intervals, compute_class_totals


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("method", ["pretty", "equal", "quantile", "jenks"])
def test_class_totals_sum_to_valid_cell_count_and_area(method, seed):
    rng = np.random.default_rng(seed)
    values, areas = np.exp(rng.normal(size=(3, 20, 30))).round(1), rng.uniform(1, 2, 20)
    values[rng.random(values.shape) < 0.2] = np.nan
    classes = compute_class_intervals(
        method, values[np.isfinite(values)], np.nanmin(values), np.nanmax(values), 7
    )
    cell_counts, class_areas = compute_class_totals(
        classes.classify(values), len(classes), areas
    ).sum(axis=2)
    np.testing.assert_array_equal(cell_counts, np.isfinite(values).sum(axis=(1, 2)))
    np.testing.assert_allclose(class_areas, np.isfinite(values).sum(axis=2) @ areas)
