"""The `fillgaps` algorithm."""

import numpy as np
import planted_errors
import pytest
import series
from gis import TEMPORARY, make_points, read_column, read_rows, run_algorithm, run_expecting_error
from station_series import (
    COMPLETE_TABLE,
    DAYS,
    ELEVATIONS,
    INCOMPLETE_TABLE,
    STATION_MEANS,
    XY,
    make_long_layer,
)


def test_long_format_output_imputes_missing_values_and_appends_absent_rows():
    table = INCOMPLETE_TABLE.copy()
    table[3, 0] = 999
    # A missing value is a NULL at even station indices, and an absent row at odd ones.
    row_mask = np.isfinite(table) | (np.arange(40) % 2 == 0)
    layer = make_long_layer(table, row_mask=row_mask, note=np.arange(1200.0))
    result = run_algorithm(
        "fillgaps", INPUT=layer, FIELDS=["v"], TIME_FIELD="day", UNIT="°C", OUTPUT=TEMPORARY
    )
    rows = read_rows(result["OUTPUT"])
    assert [row["note"] for row in rows] == [*np.flatnonzero(row_mask), *[None] * (~row_mask).sum()]
    assert len({(row["name"], row["day"]) for row in rows}) == len(rows) == 1200
    indices = [DAYS.index(row["day"]) for row in rows], [int(row["name"][1:]) for row in rows]
    filled, std_error, was_missing, elevations = series.read_columns(
        result["OUTPUT"], "filled", "std_error", "was_missing", "elev"
    )
    np.testing.assert_array_equal(elevations, ELEVATIONS[indices[1]])
    np.testing.assert_array_equal(was_missing, ~(table[indices] < 999))
    np.testing.assert_array_equal(filled[was_missing == 0], table[indices][was_missing == 0])
    assert not std_error[was_missing == 0].any()
    residuals = (filled - COMPLETE_TABLE[indices])[was_missing == 1]
    assert 0.8 < np.mean(np.abs(residuals) < 1.645 * std_error[was_missing == 1]) < 0.99
    assert np.std(residuals) < 0.7
    assert result["RMSE"] == pytest.approx(np.std(residuals), rel=0.5)
    assert result["FILLED_COUNT"] == was_missing.sum()


def test_wide_format_output_has_imputed_columns_per_field():
    fields = dict(zip(planted_errors.MONTHS, INCOMPLETE_TABLE[10:]))
    result = run_algorithm(
        "fillgaps", INPUT=make_points(XY, **fields), FIELDS=list(fields), OUTPUT=TEMPORARY
    )
    np.testing.assert_allclose(
        read_column(result["OUTPUT"], "filled_mar"), COMPLETE_TABLE[12], atol=1
    )
    np.testing.assert_array_equal(
        read_column(result["OUTPUT"], "was_missing_mar"), np.isnan(INCOMPLETE_TABLE[12])
    )


def test_single_time_step_raises_error():
    assert "at least 2 time steps" in run_expecting_error(
        "fillgaps", INPUT=make_points(XY, v=STATION_MEANS), FIELDS=["v"], OUTPUT=TEMPORARY
    )
