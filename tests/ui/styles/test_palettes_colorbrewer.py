"""The colour ramps that are copied from QGIS's ColorBrewer schemes."""

import pytest
from qgis.core import QgsColorBrewerColorRamp

from fuzzysurface.ui.styles.palettes import RAMPS


@pytest.mark.parametrize(
    ("ramp_name", "scheme", "colour_count"),
    [
        ("frost", "Blues", 9),
        ("warmth", "RdYlBu", 11),
        ("rain", "YlGnBu", 9),
        ("anomaly", "RdBu", 9),
    ],
)
def test_ramp_colours_are_subset_of_colorbrewer_scheme(ramp_name, scheme, colour_count):
    ramp = QgsColorBrewerColorRamp(scheme, colour_count)
    scheme_colours = {ramp.color(ramp.value(index)).name()[1:] for index in range(colour_count)}
    assert set(RAMPS[ramp_name].split()) <= scheme_colours
