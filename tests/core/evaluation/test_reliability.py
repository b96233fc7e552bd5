"""The significance test of expected against observed counts."""

import numpy as np
import pytest
from scipy.special import ndtr

from fuzzysurface.core.evaluation.reliability import ReliabilityData

BLOCKS = np.repeat(np.arange(20), 30)


def build_data(expected_count, observed_count):
    events = np.random.default_rng(0).permutation(600) < observed_count
    return ReliabilityData(np.full(600, expected_count / 600), events, BLOCKS)


@pytest.mark.parametrize(
    ("expected_count", "observed_count", "is_calibrated"),
    [
        (422, 263, False),
        (422, 410, True),
        (0.1, 5, False),
        (0.1, 1, True),
        (0, 0, True),
        (0, 3, False),
        (2, 0, True),
        (30, 0, False),
        (600, 600, True),
    ],
)
def test_counts_agree_only_within_sampling_error(expected_count, observed_count, is_calibrated):
    assert build_data(expected_count, observed_count).is_calibrated is is_calibrated


@pytest.mark.parametrize("correlation", [0, 0.3])
def test_calibrated_probabilities_are_rarely_rejected_despite_correlation(correlation):
    rng, rejections = np.random.default_rng(1), 0
    for _ in range(300):
        means, shared = rng.normal(size=600), rng.normal(size=20)[BLOCKS]
        errors = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=600)
        rejections += not ReliabilityData(ndtr(means), means + errors > 0, BLOCKS).is_calibrated
    assert rejections <= 9
