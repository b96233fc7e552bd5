"""Parsing of times in raster band names."""

import pytest

from fuzzysurface.core.parsing.band_times import parse_band_names


@pytest.mark.parametrize(
    ("name", "expected_prefix", "expected_label"),
    [
        ("tmax_2008-01-15", "tmax_", "2008-01-15"),
        ("X2008.01.15", "X", "2008-01-15"),
        ("pr_20080115", "pr_", "2008-01-15"),
        ("2008_01", "", "2008-01"),
        ("15 Jan 2008", "", "2008-01-15"),
        ("tmax_jan", "tmax_", "jan"),
        ("01/02/2008", "", None),
        ("normal_1991_2020", "", None),
        ("b1", "", None),
    ],
)
def test_parse_band_names_splits_prefix_and_time(name, expected_prefix, expected_label):
    ((prefix, time),) = parse_band_names([name])
    assert (prefix, time and time.label) == (expected_prefix, expected_label)
