"""Results with a unit and a qualifier in each row."""

import numpy as np
import pytest

from fuzzysurface.core.data.quantity_inference import DeclaredQuantity
from fuzzysurface.core.errors import InputError
from fuzzysurface.core.laboratory.conversion import find_most_frequent_unit, select_target_units
from fuzzysurface.core.laboratory.labels import encode_labels
from fuzzysurface.core.laboratory.qualifiers import Qualifier, classify_qualifier, classify_rows
from fuzzysurface.core.laboratory.results import ResultRows, resolve_decimal_marks
from fuzzysurface.core.parsing.numbers import SentinelCodes, parse_numeric_column


def parse_results(cells, units=None, flags=None, target="mg/l"):
    units = encode_labels(units or [target] * len(cells))
    qualifiers = classify_rows(encode_labels(flags or [""] * len(cells)))
    results = ResultRows("lead", np.array(cells, object), units, qualifiers)
    return results.parse(SentinelCodes(), DeclaredQuantity(unit=target))


def test_labels_ignore_case_and_spaces_and_are_sorted():
    labels = encode_labels(["Zinc", "NA", " zinc", "Zinc", None, "PCB  28", "pcb28", 10.0, " "])
    assert labels.names == ("10", "NA", "PCB 28", "Zinc")
    assert labels.indices.tolist() == [3, 1, 3, 3, -1, 2, 2, 0, -1]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("<|<=|≤|U|u|UJ|U, J|U*|ND|n.d.|BDL|<LOD|not detected", Qualifier.NON_DETECT),
        (">|>=", Qualifier.ABOVE_LIMIT),
        ("=|J|J+|J-|B|JB|D|E|*", Qualifier.MEASURED),
        ("R|UR", Qualifier.REJECTED),
        ("X|N|Y|T|BD|RE|DUP|UX|U1|0|5", Qualifier.UNKNOWN),
    ],
)
def test_qualifier_meaning(flags, expected):
    assert {classify_qualifier(flag) for flag in flags.split("|")} == {expected}


def test_user_codes_define_unknown_flags():
    codes = SentinelCodes(missing="X", trace="K; 1")
    flags = encode_labels(["K", "x", 1.0, None])
    assert classify_rows(flags, codes).tolist() == [-1, Qualifier.REJECTED, -1, 0]


def test_qualifier_column_equals_qualifiers_in_the_cells():
    cells = ["0.5", "<0.4", None, "0", "ND", "1.2", "900", "7", "3 J", "-9999", "-9999"]
    flags = ["U", "U", "ND", "<", "", "J", ">", "R", "<", "", "U"]
    inline = ["<0.5", "<0.4", "ND", "ND", "ND", "1.2", ">900", "", "<3", "", "ND"]
    actual = parse_results(cells, flags=flags)
    expected = parse_numeric_column("lead", inline, None, DeclaredQuantity(unit="mg/l"))
    for name in ("values", "censoring", "detection_limits"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


def test_non_detect_without_any_limit_is_zero():
    column = parse_results([None, 2.0], flags=["U", ""])
    assert (column.values.tolist(), column.censoring.tolist()) == ([0, 2], [0, 0])


def test_values_and_limits_are_converted_after_codes_are_recognised():
    cells = ["9", "<0.5", "<100", "ND", "-9999", "1.2", "4"]
    units = ["ug/l", "mg/l", "µg/L", "", "ug/l", "ppm", "ppb"]
    column = parse_results(cells, units)
    np.testing.assert_array_equal(column.values, [0.009, 0.25, 0.05, 0.05, np.nan, 1.2, 0.004])
    assert column.detection_limits.tolist() == [0.5, 0.1, 0]


def test_temperatures_are_converted_with_their_offset():
    column = parse_results([32, 283.15, 5, 1.8], ["F", "K", "°C", "F"], target="°C")
    np.testing.assert_allclose(column.values, [0, 10, 5, -16.7778], atol=1e-4)


@pytest.mark.parametrize(
    "units", [("mg/l", "mg/kg"), ("ppb", "ug/m3"), ("ppt", "g/l"), ("mg/l", "mg/l as N")]
)
def test_inconvertible_units_are_both_named(units):
    with pytest.raises(InputError) as error:
        parse_results([1, 2], list(units), target=units[0])
    assert all(f"'{unit}'" in str(error.value) for unit in units)


def test_empty_unit_takes_the_only_unit_of_the_other_rows():
    column = parse_results([1000, 2000, 3000], ["ug/l", "", "ppb"])
    assert column.values.tolist() == [1, 2, 3]
    assert "1 value(s) with no unit read as" in column.warnings[0]
    with pytest.raises(InputError, match=r"1 value\(s\) with no unit, which could be"):
        parse_results([1000, 2, 3], ["ug/l", "", "mg/l"])


def test_most_frequent_unit_counts_all_spellings():
    units = encode_labels(["mg/l"] * 3 + ["ug/l"] * 2 + ["µg/l", "ppb"])
    assert find_most_frequent_unit(units) == "ug/l"


def test_single_requested_unit_applies_only_where_it_converts():
    rows = ["ug/l", "m", "", "Level"]
    assert select_target_units(rows, ["mg/l"] * 4) == ["mg/l", "m", "", "Level"]
    assert select_target_units(rows, ["", "ft", "pH", ""]) == ["ug/l", "ft", "pH", "Level"]
    assert select_target_units(rows, ["°C"] * 4) == ["°C"] * 4


def test_decimal_mark_comes_from_the_whole_column():
    cells = resolve_decimal_marks("result", ["0,5", "1.400", "<1,250", "clear", None])
    assert parse_results(cells[1:3]).values.tolist() == [1400, 0.625]
    assert cells[3:] == ["clear", None]
