"""Parsing of random text and of random numbers in common notations."""

import contextlib
import random

import numpy as np
import pytest

from fuzzysurface.core.data.quantity_inference import DeclaredQuantity
from fuzzysurface.core.errors import InputError
from fuzzysurface.core.parsing.numbers import SentinelCodes, parse_number_list, parse_numeric_column
from fuzzysurface.core.parsing.time_fields import parse_time_fields
from fuzzysurface.core.raster.classification import build_manual_intervals


@pytest.mark.slow
def test_random_text_is_parsed_or_raises_input_error():
    rng, parsed_count = random.Random(0), 0
    fragments = [
        *"0123456789" * 3,
        *".,;-+e<>= '/:−²٣\xa0\n",
        "1e999",
        "NA",
        "inf",
        "jan",
        "2020-",
        "9" * 400,
        "000",
    ]
    for _ in range(6000):
        cells = ["".join(rng.choices(fragments, k=rng.randint(0, 5))) for _ in range(2)]
        for parse in (
            lambda texts: (
                parse_numeric_column(
                    "v", texts, SentinelCodes(texts[1], texts[0]), declared=DeclaredQuantity()
                ).values
            ),
            lambda texts: parse_time_fields({"v": texts}).time_indices,
            lambda texts: (
                parse_time_fields({"year": ["2020", texts[0]], "month": texts}).time_indices
            ),
            lambda texts: build_manual_intervals(parse_number_list("v", texts[0])).format_labels(),
        ):
            with contextlib.suppress(InputError):
                parsed_count += len(parse(cells)) >= 2
    assert parsed_count > 3000


def test_numbers_round_trip_through_common_separators():
    expected = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-2, 8).repeat(30)
    for separators in (",.", ".,", " ,", "'."):
        cells = [f"{value:,.4f}".translate(str.maketrans(",.", separators)) for value in expected]
        np.testing.assert_allclose(
            parse_numeric_column("v", cells).values, expected, atol=5.1e-5, rtol=0
        )
