"""The rule for missing-value codes that the user did not list."""

import numpy as np
import pytest

from fuzzysurface.core.data.missing_codes import flag_missing_codes
from fuzzysurface.core.data.quantity_inference import DeclaredQuantity
from fuzzysurface.core.errors import InputError

POSITIVE_VALUES = [8.0, 12.5, 15.0, 21.0, 30.0]


def find_missing(values, unit="", quantity="auto"):
    values = np.array(values, float)
    return values[flag_missing_codes("v", values, DeclaredQuantity(quantity, unit))].tolist()


@pytest.mark.parametrize(
    ("code", "unit", "quantity"),
    [
        *((code, "°C", "auto") for code in (-99, -99.9, 999, 999.9, 9999)),
        *((code, "", "auto") for code in (-9999, -999, -999.9, float(np.float32(-99.9)))),
        (-9999, "m", "auto"),
        (-999, "mm", "auto"),
        (-99, "mg/kg", "auto"),
        (-99, "mg/kg dw", "auto"),
        (-99, "", "amount"),
        (999, "", "direction"),
        (999, "", "percentage"),
    ],
)
def test_impossible_or_evident_code_is_missing(code, unit, quantity):
    assert find_missing([*POSITIVE_VALUES, code], unit, quantity) == [code]


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        ([9999], "mg/kg"),
        ([999.9], "mm"),
        ([-99], ""),
        ([-99], "mV"),
        ([-4.2, -1.3, -99], "mg/kg"),
        ([-300, -999], "mV"),
    ],
)
def test_isolated_code_that_the_unit_allows_is_ambiguous(values, unit):
    with pytest.raises(InputError, match=f"contains {values[-1]}, .*MISSING_VALUES.*none"):
        find_missing([*POSITIVE_VALUES, *values], unit)


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        *(([*POSITIVE_VALUES, value], "mg/kg") for value in (999, 6666, 9990, -9998)),
        ([*POSITIVE_VALUES, 99.9], "mm"),
        ([*POSITIVE_VALUES, 6000, 9999], "mg/kg"),
        ([-900, -999, -1100], "m"),
        ([-120, -99, 30, 50], "mg/kg"),
        ([1012, 999.9, 1015], "hPa"),
        ([144, 150, 139, 141, 147, -140], "mV"),
        *(([2.1, 2.3, 2.4, 2.2] * 7 + [-2.3], unit) for unit in ("", "°C", "mm", "mg/kg")),
        ([-1, 0, 0, 0, 0, 1, 2, 3], ""),
        ([-1, -1, -1, 0, 1, 1, 2, 4], "mm"),
        ([7, 8, 6, 7, -1, 8], "°C"),
        (np.log10([0.5, 0.5, 0.5, 1.4, 2.2, 3.1, 18]), ""),
    ],
)
def test_other_values_are_data(values, unit):
    assert find_missing(values, unit) == []


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        ([-1, 7, 8, 6, 7, 8], ""),
        ([-1, 12, 30, 31, 200], "mg/kg"),
        ([-0.5, -0.5, -0.5, 0.6, 0.7, 4.1], ""),
        ([-3, 0, 0, 0, 0, 0.2, 4.5, 18], ""),
    ],
)
def test_negative_code_in_an_amount_is_ambiguous(values, unit):
    with pytest.raises(InputError, match=f"contains {values[0]}, .*TRACE_VALUES.*QUANTITY"):
        find_missing(values, unit)
    assert find_missing(values, unit, "any") == []


@pytest.mark.parametrize("unit", ["", "mg/kg"])
@pytest.mark.parametrize("decimals", [0, 1])
def test_signed_surveys_are_rarely_refused(unit, decimals):
    rng, refusal_count = np.random.default_rng(0), 0
    for sample_count in np.geomspace(9, 300, 500).astype(int):
        values = rng.normal(rng.uniform(0, 8), rng.uniform(0.5, 4), sample_count).round(decimals)
        try:
            assert find_missing(values, unit) == []
        except InputError:
            refusal_count += 1
    assert refusal_count <= 5
