"""Regular time steps of a series with missing rows."""

import numpy as np
import pytest
from time_steps_data import make_time_steps

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.parsing.time_steps import TimeSteps


@pytest.mark.parametrize(
    ("times", "expected_indices", "expected_labels"),
    [
        ("2019-10-31 2019-11-30 2020-01-31", [0, 1, 3], ["2020-02-29", "2020-03-31"]),
        ("2019-10-15 2019-11-15 2019-12-15", [0, 1, 2], ["2020-01-15", "2020-02-15"]),
        ("2019-01 2019-04 2019-10", [0, 1, 3], ["2020-01", "2020-04"]),
        ("1950-07-01 1951-07-01 1953-07-01", [0, 1, 3], ["1954-07-01", "1955-07-01"]),
        ("2020-02-24 2020-02-25 2020-02-28", [0, 1, 4], ["2020-02-29", "2020-03-01"]),
        ("2020-01-06 2020-01-13 2020-01-27", [0, 1, 3], ["2020-02-03", "2020-02-10"]),
        ("2020-01-01T06:00 2020-01-01T18:00", [0, 1], ["2020-01-02 06:00:00"]),
        ("1990 1992 1994 1995", [0, 2, 4, 5], ["1996", "1997"]),
    ],
)
def test_steps_preserve_gaps_and_extend_at_same_interval(times, expected_indices, expected_labels):
    steps = make_time_steps(times.split())
    assert steps.step_indices.tolist() == expected_indices
    assert [
        steps.format_label(expected_indices[-1] + 1 + offset)
        for offset in range(len(expected_labels))
    ] == expected_labels


def test_month_numbers_define_gaps_and_calendar_months():
    steps = TimeSteps.from_rows(5, np.array([10.0, 11, 12, 2, 3]), 1)
    assert steps.step_indices.tolist() == [0, 1, 2, 4, 5]
    assert steps.months.tolist() == [10, 11, 12, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("times", "expected_message"),
    [([0, 2, 4, 7, 9], "from 4 to 7"), ([1, 2, 3, 5e6], "limit"), ([1], "1 time")],
)
def test_irregular_too_long_or_single_time_series_is_rejected(times, expected_message):
    with pytest.raises(InputError, match=expected_message):
        make_time_steps(times)
