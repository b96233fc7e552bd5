"""Formatting of areas."""

from fuzzysurface.core.formatting import format_area


def test_format_area_selects_unit_by_magnitude():
    actual = [format_area(area) for area in (0, 950, 14_700, 3.2e6, 7.8e11)]
    assert actual == ["0 m²", "950 m²", "1.47 ha", "320 ha", "780,000 km²"]
