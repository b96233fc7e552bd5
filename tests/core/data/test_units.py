import numpy as np
import pytest

from fuzzysurface.core.data.units import Dimension, find_unit, get_freezing_point


@pytest.mark.parametrize(
    ("symbol", "spellings"),
    [
        ("°C", ["C", "ºC", "℃", "degC", "deg. C", "degrees_Celsius", "˚c", " celsius "]),
        ("°F", ["f", "℉", "degrees Fahrenheit"]),
        ("K", ["kelvin", "degK"]),
        ("°", ["deg", "degrees", "degree_true"]),
        ("µg/l", ["ug/L", "μg/l", "mcg/l", "µg L-1", "UG / L"]),
        ("µg/m³", ["ug/m3", "ug m-3", "ug m**-3"]),
        ("µS/cm", ["uS/cm", "US/CM"]),
    ],
)
def test_spellings_of_a_unit_are_equivalent(symbol, spellings):
    assert {find_unit(text).symbol for text in spellings} == {symbol}


@pytest.mark.parametrize("text", ["", "index", "degree days", "cf", "log10 mg/kg", "°C/decade"])
def test_other_text_is_no_unit(text):
    assert find_unit(text) is None


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (68, "°F", "°C", 20),
        (20, "°C", "K", 293.15),
        (273.15, "K", "°F", 32),
        (1400, "ug/l", "mg/l", 1.4),
        (2, "g/m3", "mg/l", 2),
        (3, "g/t", "ppm", 3),
        (5, "ug/kg", "ppb", 5),
        (1, "pCi/L", "Bq/m3", 37),
        (1, "dS/m", "µS/cm", 1000),
        (1, "t/ha", "g/m2", 100),
        (1, "mm/h", "mm/day", 24),
        (36, "km/h", "m s-1", 10),
        (1000, "ft", "m", 304.8),
    ],
)
def test_conversions_match_known_values(value, source, target, expected):
    converted = find_unit(source).convert(np.array([value], float), find_unit(target))
    assert converted == pytest.approx([expected])


def test_units_of_different_dimensions_do_not_convert():
    with pytest.raises(ValueError, match="mg/kg to mg/l"):
        find_unit("mg/kg").convert(1.0, find_unit("mg/l"))


def test_limits_are_in_the_unit_itself():
    assert find_unit("g/kg").limits == (0, 1000)
    assert find_unit("K").limits[0] == pytest.approx(Dimension.TEMPERATURE.minimum + 273.15)


def test_only_temperature_units_have_a_freezing_point():
    assert [get_freezing_point(text) for text in ("°C", "°F", "K", "mm")] == [0, 32, 273.15, None]
