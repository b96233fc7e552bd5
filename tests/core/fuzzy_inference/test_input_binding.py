"""Binding of a fuzzy system's inputs to raster bands."""

import pytest

from fuzzysurface.core.fuzzy_inference.input_binding import (
    BandReference,
    RasterDescriptor,
    bind_inputs,
)
from fuzzysurface.core.fuzzy_inference.parser import parse_system
from fuzzysurface.core.fuzzy_inference.system import RuleError

RASTERS = [
    RasterDescriptor("Slope_2020", "s", ("b1",)),
    RasterDescriptor("climate", "era5", ("Jan", "Jul")),
    RasterDescriptor("Höhe", "dem", ("b1",)),
]


def bind_declarations(*inputs, rasters=RASTERS):
    """Return the band bound to each INPUT declaration, and the messages of `bind_inputs`."""
    names = [declaration.partition(" =")[0] for declaration in inputs]
    lines = [f"INPUT {declaration}" for declaration in inputs] + [
        f"IF {name} > 0 THEN v is 1" for name in names
    ]
    system = parse_system("\n".join([*lines, "OUTPUT v"]))
    bindings, messages = bind_inputs(system.inputs, system.inputs, rasters)
    return [bindings[name] for name in names], messages


def test_bind_inputs_matches_by_name_reference_or_position():
    inputs = "slope 2020", "jul", "hohe", "dem", "a = era5 band jan", "b = raster 2 band 2"
    assert bind_declarations(*inputs) == ([(0, 0), (1, 1), (2, 0), (2, 0), (1, 0), (1, 1)], [])
    bindings, messages = bind_declarations("a", "b", "jul", "d")
    assert bindings == [
        BandReference(0, 0),
        BandReference(1, 0),
        BandReference(1, 1),
        BandReference(2, 0),
    ]
    assert "b is 'climate' band 1 (Jan)" in messages[0]


@pytest.mark.parametrize(
    ("inputs", "rasters", "cause"),
    [
        (["slope"], RASTERS, "no raster or band in INPUTS is called 'slope'"),
        (["jul", "b", "c", "d"], RASTERS, "is called 'b'"),
        (["climate"], RASTERS, "band of 'climate' for input 'climate' is unknown"),
        (["jan"], RASTERS * 2, "could be"),
        (["x"], RASTERS, "INPUT x = coordinate x"),
    ],
)
def test_bind_inputs_rejects_missing_or_ambiguous_raster(inputs, rasters, cause):
    with pytest.raises(RuleError, match=cause):
        bind_declarations(*inputs, rasters=rasters)
