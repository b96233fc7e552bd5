"""Parsing of numeric columns, sentinel codes and number lists."""

import re

import numpy as np
import pytest

from fuzzysurface.core.data.measurements import LEFT_CENSORED, RIGHT_CENSORED
from fuzzysurface.core.data.quantity_inference import DeclaredQuantity
from fuzzysurface.core.errors import InputError
from fuzzysurface.core.parsing.numbers import SentinelCodes, parse_number_list, parse_numeric_column

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["12.5", " 12,5 ", ",7", "1.234,5", "−3", "NA", "null", "-"],
            [12.5, 12.5, 0.7, 1234.5, -3, NAN, NAN, NAN],
        ),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5", "1,234,567"], [1234, 2.5, 1234567]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1 234,5", "1'000", "1,5e3", "2E-2", "+4"], [1234.5, 1000, 1500, 0.02, 4]),
        (["<0.5", "> 1000", "<= 0,2", "3"], [0.25, 1000, 0.1, 3]),
        ([10, None, NAN, np.inf, -3.4e38], [10, NAN, NAN, NAN, NAN]),
        *(
            ([10, 10, code], [10, 10, NAN])
            for code in (-9999, -999, -999.9, float(np.float32(-99.9)), 9999)
        ),
        ([-12, 3, 25, -99.9], [-12, 3, 25, NAN]),
        ([0, 2800, 900, -999], [0, 2800, 900, NAN]),
        ([-900, -999, -1100], [-900, -999, -1100]),
        ([-990, -991, -999], [-990, -991, -999]),
        ([1012, 999.9, 1015], [1012, 999.9, 1015]),
    ],
)
def test_parse_numeric_column_handles_separators_limits_and_missing_codes(cells, expected):
    np.testing.assert_array_equal(parse_numeric_column("v", cells).values, expected)


@pytest.mark.parametrize(
    "cells", [["1,234", "5"], ["1.234", "1.5", "2,5"], ["12 °C"], ["1.2.3"], ["bdl"]]
)
def test_unparsable_value_is_reported_with_field_name(cells):
    with pytest.raises(InputError, match=f"'lead' contains '{cells[0]}'"):
        parse_numeric_column("lead", cells)


def test_custom_missing_codes_are_applied_and_counted():
    column = parse_numeric_column(
        "v", ["1", "bdl", "-1", "-1,0"], SentinelCodes("BDL; -1"), declared=DeclaredQuantity()
    )
    np.testing.assert_array_equal(column.values, [1, NAN, NAN, NAN])
    assert "2 value(s) of -1" in column.warnings[1]


@pytest.mark.parametrize("text", ["-5,0.5,10", "-5; 0,5; 10", "-5 0,5 10", " −5, 0.5, 10 "])
def test_parse_number_list_accepts_common_separators(text):
    assert parse_number_list("breaks", text) == [-5, 0.5, 10]


@pytest.mark.parametrize(("cell", "escaped"), [("14.5\x1a", r"14.5\x1a"), ("3\r4", r"3\r4")])
def test_control_character_is_escaped_in_error_message(cell, escaped):
    with pytest.raises(InputError, match=re.escape(f"contains '{escaped}'")):
        parse_numeric_column("v", ["1", cell])


@pytest.mark.parametrize("token", ["T", "tr", "Ip", "Trace", "ND", "n.d.", "BDL", "<LOD", "< DL"])
def test_trace_token_is_parsed_as_censored_value(token):
    np.testing.assert_array_equal(
        parse_numeric_column("v", [token, "8"], declared=DeclaredQuantity(unit="mm")).values, [0, 8]
    )
    with_limits = parse_numeric_column(
        "v", [token, "<4", "ND<10", "nd (<6)", "8"], declared=DeclaredQuantity()
    )
    np.testing.assert_array_equal(with_limits.values, [2, 2, 5, 3, 8])
    np.testing.assert_array_equal(with_limits.detection_limits, [0, 4, 10, 6])


def test_custom_trace_codes_accept_numbers_and_words():
    column = parse_numeric_column(
        "v", ["-999", "spur", "888", "3", "-9999"], SentinelCodes(trace="-999; Spur; 888")
    )
    np.testing.assert_array_equal(column.values, [0, 0, 0, 3, NAN])


def test_nd_token_is_rejected_in_column_with_negative_values():
    with pytest.raises(InputError, match=r"'ND'.*MISSING_VALUES.*TRACE_VALUES"):
        parse_numeric_column(
            "v", ["-1", "-2.5", "-4", "-7", "3", "ND"], declared=DeclaredQuantity()
        )


@pytest.mark.parametrize(
    ("cell", "value", "censoring"),
    [
        *((cell, 0.25, LEFT_CENSORED) for cell in ("0.5 U", "0.5U", "<0.5 U", "0,5 uj", "5e-1 UJ")),
        *((f"1.2{flag}", 1.2, 0) for flag in (" J", "j", " J+", " J-", " B", " D", " JB", "  E")),
        *((cell, 1, LEFT_CENSORED) for cell in ("U", " UJ", "ND U", "0 U", "NA U")),
        *((cell, NAN, 0) for cell in ("1.2 R", "0.5 UR", "R", "NA J")),
        ("ND<0.5 U", 0.25, LEFT_CENSORED),
        ("<0.5 J", 0.25, LEFT_CENSORED),
        (">100 E", 100, RIGHT_CENSORED),
    ],
)
def test_laboratory_qualifier_sets_value_and_censoring(cell, value, censoring):
    column = parse_numeric_column("v", [cell, "<2", "8"], declared=DeclaredQuantity())
    np.testing.assert_array_equal(column.values, [value, 1, 8])
    assert column.censoring[0] == censoring


@pytest.mark.parametrize("cell", ["1.2 X", "B", ">5 U", "dry U", "red"])
def test_unknown_qualifier_is_refused(cell):
    with pytest.raises(InputError, match=f"contains '{cell}'"):
        parse_numeric_column("v", [cell, "8"], declared=DeclaredQuantity())


def test_qualifiers_are_not_parsed_in_identifiers():
    with pytest.raises(InputError, match="contains '1B'"):
        parse_numeric_column("round", ["1B", "1D"])


@pytest.mark.parametrize("codes", ["Not reported", "not REPORTED, -1", "-1; Not reported"])
def test_missing_code_of_several_words_matches_in_any_case(codes):
    cells = ["Not reported", "Not Reported", " NOT  REPORTED", "3"]
    column = parse_numeric_column("v", cells, SentinelCodes(codes))
    np.testing.assert_array_equal(column.values, [NAN, NAN, NAN, 3])


@pytest.mark.parametrize("token", ["ND", "n.d.", "T"])
def test_trace_token_far_from_zero_is_ambiguous(token):
    with pytest.raises(
        InputError, match=f"'{token}' among .* 21 to 29.*MISSING_VALUES.*TRACE_VALUES"
    ):
        parse_numeric_column("v", [token, "21", "25", "29", "-9999"], declared=DeclaredQuantity())


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["ND", "21", "29"], {"unit": "µg/l"}, 0),
        (["ND", "21", "29"], {"unit": "mg/kg dw"}, 0),
        (["T", "21", "29"], {"quantity": "amount"}, 0),
        (["ND", "<10", "21", "29"], {}, 5),
        (["ND", "0.4", "3", "29"], {}, 0),
        (["BDL", "21", "29"], {}, 0),
        (["T", "T"], {}, 0),
    ],
)
def test_trace_token_of_evident_amount_is_not_refused(cells, settings, expected):
    column = parse_numeric_column("v", cells, declared=DeclaredQuantity(**settings))
    assert column.values[0] == expected


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("none", [-9999, -1, 3]),
        ("None; -1", [-9999, NAN, 3]),
        ("none, -1", [-9999, NAN, 3]),
        ("None reported", [NAN, -1, 3]),
    ],
)
def test_none_keeps_all_unlisted_numbers(codes, expected):
    column = parse_numeric_column("v", [-9999, -1, 3], SentinelCodes(codes), DeclaredQuantity())
    np.testing.assert_array_equal(column.values, expected)


def test_censored_value_is_not_a_missing_code():
    column = parse_numeric_column("v", [">9999", "3", "5"], declared=DeclaredQuantity())
    assert column.values[0] == 9999


def test_listed_word_keeps_its_meaning_with_a_qualifier():
    cells, codes = ["Not reported U", "Spur U", "0.2", "3"], SentinelCodes("Not reported", "Spur")
    column = parse_numeric_column("v", cells, codes, DeclaredQuantity())
    np.testing.assert_array_equal(column.values, [NAN, 0, 0.2, 3])
