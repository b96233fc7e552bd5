"""Class intervals and their labels."""

import numpy as np

from fuzzysurface.core.raster.classification import build_manual_intervals, compute_class_intervals


def test_compute_class_intervals_returns_expected_breaks():
    values = np.array([1.0, 2, 3, 11, 12, 13, 31, 32, 37])
    assert compute_class_intervals("jenks", values, 1, 37, 3).edges == (1, 7, 22, 37)
    assert compute_class_intervals("equal", values, 1, 37, 3).edges == (1, 13, 25, 37)
    assert compute_class_intervals("pretty", values, 1, 37, 4).edges == (0, 10, 20, 30, 40)
    quantile_classes = compute_class_intervals("quantile", values, 1, 37, 3).classify(values)
    assert np.bincount(quantile_classes).tolist() == [0, 3, 3, 3]


def test_class_interval_includes_lower_bound():
    intervals = build_manual_intervals([0.7, -5])
    assert intervals.classify(np.array([-6, -5, 0.7, np.nan], np.float32)).tolist() == [1, 2, 3, 0]
    assert intervals.format_labels("°C") == ["below −5 °C", "−5 to 0.7 °C", "0.7 °C and above"]
