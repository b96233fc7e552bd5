"""A sample of the randomised runs of scripts/stress.py."""

import pytest
import stress

pytestmark = pytest.mark.slow


def test_first_100_stress_cases_have_no_failures():
    assert stress.main(100) == 0
