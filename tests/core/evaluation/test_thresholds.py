"""The side of a threshold on which exact and censored values lie."""

import numpy as np

from fuzzysurface.core.evaluation.thresholds import Thresholds


def test_equal_values_are_below_and_straddling_limits_are_unknown():
    # The values are 5, 6, <5, <10, >5, >2 and missing.
    low = np.array([5, 6, 0, 0, 5, 2, np.nan])
    high = np.array([5, 6, 5, 10, np.inf, np.inf, np.nan])
    above, known = Thresholds((5,)).classify_outcomes(low, high, np.array(5))
    below, _ = Thresholds((5,), is_below=True).classify_outcomes(low, high, np.array(5))
    assert np.flatnonzero(above).tolist() == [1, 4]
    assert np.flatnonzero(below).tolist() == [0, 2]
    assert np.flatnonzero(~known).tolist() == [3, 5, 6]
