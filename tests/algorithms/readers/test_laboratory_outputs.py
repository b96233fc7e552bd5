"""Outputs that refer to the rows of a long laboratory table."""

import numpy as np
import pytest
from gis import TEMPORARY, make_points, make_scatter, read_raster, read_rows, run_algorithm

LONG_TABLE = {"FIELDS": ["v"], "VARIABLE_FIELD": "chemical_name", "UNIT_FIELD": "unit"}
XY, LEVELS = make_scatter(8)[0], make_scatter(8)[1].tolist()


def make_long_table(rows, xy=XY, **settings):
    """Return a layer of `rows`, each (point, year, analyte, value, unit)."""
    points, years, analytes, values, units = zip(*rows)
    columns = {"year": years, "chemical_name": analytes, "v": values, "unit": units}
    return make_points(xy[list(points)], **columns, well=[f"W{i}" for i in points], **settings)


def test_fillgaps_fills_each_analyte_in_its_own_unit():
    keys = [(point, year) for point in range(8) for year in range(2018, 2022)]
    rows = [(*key, "Level", LEVELS[key[0]], "m") for key in keys]
    rows += [(*key, "Lead", 2000, "ug/l") for key in keys[1:-4]] + [(0, 2019, "Odour", None, "")]
    settings = {**LONG_TABLE, "TIME_FIELD": ["year"], "UNIT": "mg/l", "OUTPUT": TEMPORARY}
    *kept, added = read_rows(
        run_algorithm("fillgaps", INPUT=make_long_table(rows), **settings)["OUTPUT"]
    )
    expected = [*np.repeat(LEVELS, 4), *[2] * 27, None]
    assert [row["filled"] for row in kept] == pytest.approx(expected)
    names = ("well", "year", "chemical_name", "v", "value_unit", "was_missing")
    assert [added[name] for name in names] == ["W0", 2018, "Lead", None, "mg/l", 1]
    assert added["filled"] == pytest.approx(2)


def test_row_at_impossible_coordinates_is_one_outlier():
    xy = np.vstack([XY / 1e5, [5, 500]])
    rows = [(i, 2020, name, 2, "mg/l") for i in range(8) for name in ("Iron", "Lead")]
    layer = make_long_table([*rows, (8, 2020, "LEAD", 3000, "ug/l")], xy, crs="EPSG:4326")
    result = run_algorithm("idw", INPUT=layer, FOLDS=0, OUTPUT_SUSPECTS=TEMPORARY, **LONG_TABLE)
    (row,) = read_rows(result["OUTPUT_SUSPECTS"])
    names = ("station", "variable", "value", "value_unit")
    assert [row[name] for name in names] == ["W8", "Lead", 3, "mg/l"]


@pytest.mark.parametrize(
    ("algorithm", "expected"), [("idw", ["Iron", "Lead"]), ("takagisugeno", ["Lead"])]
)
def test_minimum_location_count_is_that_of_the_method(algorithm, expected):
    rows = [(i, 2020, "Lead", LEVELS[i], "mg/l") for i in range(8)]
    rows += [(i, 2020, "Iron", LEVELS[i], "mg/l") for i in range(5)]
    settings = {**LONG_TABLE, "FOLDS": 0, "PIXEL_SIZE": 1000, "OUTPUT": TEMPORARY}
    result = run_algorithm(algorithm, INPUT=make_long_table(rows), **settings)
    assert read_raster(result["OUTPUT"]).names == expected
