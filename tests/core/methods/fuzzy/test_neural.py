"""The uninorm of the fuzzy neural network."""

import numpy as np
import pytest

from fuzzysurface.core.methods.fuzzy.neural import apply_uninorm


@pytest.mark.parametrize(
    ("values", "identity", "expected"),
    [
        ((0.1, 0.2), 0.4, 0.05),
        ((0.7, 0.85), 0.4, 0.925),
        ((0.1, 0.7), 0.4, 0.7),
        ((0.1, 0.7), 0.6, 0.1),
        ((0.1, 0.4), 0.4, 0.1),
        ((0.9, 0.6), 0.6, 0.9),
    ],
)
def test_uninorm_matches_reference_values(values, identity, expected):
    assert apply_uninorm(np.array(values), np.array(identity)) == pytest.approx(expected)
