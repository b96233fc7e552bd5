"""Inference of the quantity type of a variable from its unit and values."""

import numpy as np
import pytest

from fuzzysurface.core.data.quantity_inference import DeclaredQuantity, infer_variable
from fuzzysurface.core.errors import InputError


def infer_quantity(values, quantity="auto", unit=""):
    values = np.array(values, float)
    return infer_variable(
        "v", values, np.zeros((len(values), 0)), DeclaredQuantity(quantity, unit)
    ).quantity


@pytest.mark.parametrize(
    ("values", "unit", "expected"),
    [
        ([0, 0, 0, 3, 8], "", "amount"),
        ([0, 0, 0, 3, 8], "°C", "any"),
        ([5, 6, 7, 8], "mg/kg", "amount"),
        ([5, 6, 7, 8], "mm", "amount"),
        ([-9, -7, -4, -1, 3, 8], "mm", "any"),
        ([5, 60, 100], "%", "percentage"),
        ([5, 60, 140], "%", "amount"),
        ([90, 200, 270], "°", "direction"),
        ([-170, -20, 90, 175], "degrees", "direction"),
        ([12, 15, 18, 21], "°", "any"),
        ([350, 10, 355, 5, 350, 10, 355, 5, 350], "m", "any"),
        ([350, 10, 355, 5, 350, 10, 355, 5, 350], "widgets", "any"),
        ([*np.linspace(4, 25, 22), 340, 348, 355], "", "amount"),
        ([0, 340, 0, 340, 0, 340], "", "amount"),
        *(
            ([5, 6, 7, 8], unit, "amount")
            for unit in ("mg/kg dw", "mg N/l", "mm/week", "Bq/m2", "NTU", "µS/cm", "inches")
        ),
        *(([5, 6, 7, 8], unit, "any") for unit in ("m", "m/s", "mV", "g", "in Celsius", "deg C")),
        ([350, 10, 355, 5, 350, 10, 355, 5, 350], "mg/kg", "amount"),
        ([8, 12, 5, 9, 14, 7, 11, 355], "", "amount"),
        ([0, 250, 0, 250, 0, 250], "", "amount"),
        ([-1, 0, 0, 0, 0, 1, 2, 3], "", "any"),
    ],
)
def test_quantity_is_inferred_from_unit_and_values(values, unit, expected):
    assert infer_quantity(values, unit=unit) == expected


@pytest.mark.parametrize("fifth_value", [350, 0, 990])
def test_undeclared_values_that_straddle_north_are_ambiguous(fifth_value):
    with pytest.raises(InputError, match=r"\(QUANTITY\) to direction.*any or amount"):
        infer_quantity([350, 10, 355, 5, fifth_value, 10, 355, 5, 350])


@pytest.mark.parametrize("kind", ["lognormal", "hot spots", "bimodal"])
def test_skewed_surveys_are_rarely_refused_and_never_directions(kind):
    rng, refusal_count = np.random.default_rng(0), 0
    for sample_count in np.geomspace(9, 300, 500).astype(int):
        values = rng.lognormal(rng.uniform(1, 4), 1.2 if kind == "lognormal" else 0.4, sample_count)
        high_count = {"lognormal": 0, "hot spots": 3, "bimodal": sample_count // 2}[kind]
        values[:high_count] = rng.uniform(100, 600) * rng.lognormal(0, 0.1, high_count)
        try:
            assert infer_quantity(values.round()) != "direction"
        except InputError:
            refusal_count += 1
    assert refusal_count <= 5


def test_out_of_range_direction_is_reported_with_angle_unit():
    with pytest.raises(InputError, match="contains 990"):
        infer_quantity([350, 10, 990], unit="°")


@pytest.mark.parametrize(("quantity", "value"), [("percentage", 109), ("direction", 990)])
def test_out_of_range_value_is_reported_in_error(quantity, value):
    with pytest.raises(InputError, match=f"contains {value}"):
        infer_quantity([1, 2, value], quantity)
