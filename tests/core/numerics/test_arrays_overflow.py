"""Array indices above 2³¹, the limit of the default integer of NumPy 1 on Windows."""

import numpy as np

from fuzzysurface.core.numerics.arrays import expand_ranges


def test_expand_ranges_does_not_overflow_32_bits():
    range_indices, integers = expand_ranges(np.array([0, 2.0**33]), np.array([1, 2.0**33 + 2]))
    assert range_indices.tolist() == [0, 1, 1]
    assert integers.tolist() == [0, 2**33, 2**33 + 1]
