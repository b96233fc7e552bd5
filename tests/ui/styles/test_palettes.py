"""Colour ramps, class edges and band titles for each type of variable."""

import numpy as np
import pytest

from fuzzysurface.core.raster.classification import build_manual_intervals
from fuzzysurface.ui.styles.palettes import (
    RAMPS,
    TRANSPARENT,
    Legend,
    compute_class_edges,
    select_ramp,
)
from fuzzysurface.ui.titles import format_band_title


def build_legend(ramp, low, high, unit=""):
    edges = compute_class_edges(np.linspace(low, high, 99), low, high, ramp, unit=unit)
    return Legend.from_edges(ramp, edges, unit)


def get_colour(legend, value):
    return legend.colours[legend.classes.classify(np.array([float(value)]))[0] - 1]


def parse_rgb(colour):
    return np.array(list(bytes.fromhex(colour[-6:])), float)


@pytest.mark.parametrize(
    ("unit", "freezing_point"), [("°C", 0), ("", 0), ("deg F", 32), ("K", 273.15)]
)
@pytest.mark.parametrize(("degrees_below", "degrees_above"), [(3, 41), (38, 4)])
def test_temperature_ramp_changes_from_blue_to_yellow_at_freezing_point(
    unit, freezing_point, degrees_below, degrees_above
):
    legend = build_legend(
        "temperature", freezing_point - degrees_below, freezing_point + degrees_above, unit
    )
    assert freezing_point in legend.classes.edges
    for offset in (-degrees_below, -0.01, 0, degrees_above):
        red, _, blue = parse_rgb(get_colour(legend, freezing_point + offset))
        assert (blue > red) == (offset < 0)


def test_temperature_colours_follow_sign_in_warm_and_open_ended_classes():
    assert all(
        parse_rgb(colour)[0] > parse_rgb(colour)[2]
        for colour in build_legend("temperature", 12, 31, "°C").colours
    )
    legend = Legend("temperature", build_manual_intervals([0]), "°C")
    assert [parse_rgb(colour)[2] > parse_rgb(colour)[0] for colour in legend.colours] == [
        True,
        False,
    ]


def test_anomaly_ramp_is_symmetric_about_zero():
    legend = build_legend("anomaly", -0.4, 2.9)
    assert legend.classes.edges[0] == -legend.classes.edges[-1]
    assert (legend.colours[0], legend.colours[-1]) == ("#2166ac", "#b2182b")
    assert parse_rgb(get_colour(legend, -0.01))[2] > parse_rgb(get_colour(legend, -0.01))[0]
    asymmetric_legend = Legend.from_edges("anomaly", (-1, 0, 1, 2, 3, 4))
    assert (
        parse_rgb(asymmetric_legend.colours[0]).sum()
        > 600
        > parse_rgb(asymmetric_legend.colours[-1]).sum()
    )


@pytest.mark.parametrize(("maximum", "small_value"), [(80, 0.1), (0.06, 0.001)])
def test_precipitation_ramp_is_transparent_only_at_zero(maximum, small_value):
    legend = build_legend("rain", 0, maximum)
    assert get_colour(legend, 0) == TRANSPARENT != get_colour(legend, small_value)
    assert TRANSPARENT not in build_legend("rain", maximum / 50, maximum).colours


def test_direction_ramp_wraps_at_north():
    legend = build_legend("direction", 0, 360)
    assert get_colour(legend, 359) == get_colour(legend, 1) != get_colour(legend, 45)
    assert len(set(legend.colours)) == 8


def test_skewed_class_edges_cover_value_range():
    sample = np.random.default_rng(0).lognormal(3, 1.2, 5000)
    edges = compute_class_edges(sample, sample.min(), sample.max(), "amount")
    assert edges[0] <= sample.min() < sample.max() <= edges[-1]
    assert np.histogram(sample, edges)[0].max() < len(sample) / 2


@pytest.mark.parametrize(
    ("exponents", "expected_start"),
    [((0, 3), (1, 2, 5, 10, 20)), ((-3.3, 3), (0, 0.01, 0.1, 1, 10))],
)
def test_orders_of_magnitude_have_logarithmic_classes(exponents, expected_start):
    sample = np.logspace(*exponents, 500)
    edges = compute_class_edges(sample, sample.min(), sample.max(), "amount", 8)
    assert edges[:5] == expected_start
    assert edges[-1] == 1000


@pytest.mark.parametrize(
    ("ramp", "sample"),
    [
        ("amount", np.geomspace(50, 2000, 500)),
        ("rain", np.linspace(0, 600, 500)),
        ("value", np.r_[np.full(100, 1e-9), np.linspace(0.1, 1, 400)]),
        ("temperature", np.geomspace(0.01, 30, 500)),
        ("value", np.geomspace(1, 10_000, 500) - 2),
    ],
)
def test_other_variables_have_linear_classes(ramp, sample):
    edges = compute_class_edges(sample, sample.min(), sample.max(), ramp)
    widths = np.diff(edges[2:])
    np.testing.assert_allclose(widths, widths[0])


def test_select_ramp_distinguishes_potassium_from_kelvin():
    assert select_ramp(["K"], is_nonnegative=True, unit="mg/kg") == "amount"
    assert select_ramp(["t2m"], unit="K") == "temperature"


@pytest.mark.parametrize("ramp", ["frost", "warmth", "rain", "amount", "error", "probability"])
def test_sequential_ramp_has_decreasing_luminance(ramp):
    luminance = [parse_rgb(colour) @ (0.2126, 0.7152, 0.0722) for colour in RAMPS[ramp].split()]
    assert (np.diff(luminance) < 0).all()


def test_format_band_title_expands_months_and_seasons():
    names = ["jul", "tmax_JAN", "2023-DJF", "2008-01-15", "cedar", "tamar"]
    assert list(map(format_band_title, names)) == [
        "July",
        "tmax, January",
        "December 2022 to February 2023",
        *names[3:],
    ]
