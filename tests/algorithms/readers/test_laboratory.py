"""Long laboratory tables give the same results as the equivalent clean tables."""

import json

import numpy as np
import pytest
from gis import (
    EXTENT,
    TEMPORARY,
    LogFeedback,
    make_points,
    make_scatter,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from osgeo import gdal
from session import load_csv_points

XY, LEVELS = make_scatter(9)
LEAD = [1.1, 1.2, 1.4, 1.3, 1.0, 1.5, 0.9, 1.2, 1.3]
MIXED_LEAD = [1.1, 1.2, 1400, 1.3, 1.0, 1500, 0.9, 1.2, 1300]
MIXED_UNITS = ["mg/l", "mg/l", "ug/l"] * 3
LONG_TABLE = {"FIELDS": ["v"], "VARIABLE_FIELD": "analyte", "UNIT_FIELD": "unit"}
GRID = {"EXTENT": EXTENT, "PIXEL_SIZE": 1000, "OUTPUT": TEMPORARY}


def make_long_table(*extra_rows, xy=XY):
    """Return water levels and lead in mixed units, plus rows of (point, analyte, value, unit)."""
    rows = [(i, "Water level", str(level), "m") for i, level in enumerate(LEVELS)]
    names = ["Lead", "Lead", " LEAD"] * 3
    rows += [*zip(range(9), names, map(str, MIXED_LEAD), MIXED_UNITS), *extra_rows]
    points, analytes, values, units = zip(*rows)
    return make_points(xy[list(points)], analyte=analytes, v=values, unit=units)


def read_band_units(path):
    raster = gdal.Open(path)
    bands = [raster.GetRasterBand(number + 1) for number in range(raster.RasterCount)]
    return [(band.GetDescription(), band.GetUnitType()) for band in bands]


@pytest.mark.parametrize(("unit", "factor"), [("", 1), ("µg/l", 1000)])
def test_mixed_units_are_converted(unit, factor):
    layer = make_points(XY, v=MIXED_LEAD, unit=MIXED_UNITS)
    clean = make_points(XY, v=factor * np.array(LEAD))
    actual = run_surface("idw", layer, UNIT_FIELD="UNIT", UNIT=unit)
    np.testing.assert_allclose(actual, run_surface("idw", clean, UNIT=unit or "mg/l"), rtol=1e-6)


def test_qualifier_field_censors_and_logs_unknown_flags():
    flags, log = ["<", "U", "J", "R", "=", None, "UJ", "X", ">"], LogFeedback()
    inline = ["<1.1", "<1.2", "1.4", "", "1.0", "1.5", "<0.9", "1.2", ">1.3"]
    actual = run_surface("idw", make_points(XY, v=LEAD, q=flags), log, QUALIFIER_FIELD="q")
    np.testing.assert_array_equal(actual, run_surface("idw", make_points(XY, v=inline)))
    assert "1 value(s) flagged 'X' read as measured, because the flag is unknown" in log.text


def test_analytes_equal_the_fields_of_a_wide_table():
    settings = {**GRID, "THRESHOLD": "1.2; 22", "OUTPUT_PROBABILITY": TEMPORARY, "FOLDS": 3}
    wide = make_points(XY, **{"Lead": LEAD, "Water level": LEVELS})
    fields = ["Lead", "Water level"]
    expected = run_algorithm("idw", INPUT=wide, FIELDS=fields, UNIT="mg/l; m", **settings)
    actual = run_algorithm("idw", INPUT=make_long_table(), **LONG_TABLE, **settings)
    assert read_band_units(actual["OUTPUT"]) == [("Lead", "mg/l"), ("Water level", "m")]
    assert json.loads(actual["SCORES"]) == json.loads(expected["SCORES"])
    for output in ("OUTPUT", "OUTPUT_PROBABILITY"):
        np.testing.assert_array_equal(*(read_raster(r[output]).values for r in (actual, expected)))


def test_single_unit_leaves_other_dimensions_and_residuals_state_the_unit():
    outputs = {**GRID, "OUTPUT_RESIDUALS": TEMPORARY}
    result = run_algorithm("idw", INPUT=make_long_table(), UNIT="ug/l", **LONG_TABLE, **outputs)
    assert read_band_units(result["OUTPUT"]) == [("Lead", "ug/l"), ("Water level", "m")]
    row = read_rows(result["OUTPUT_RESIDUALS"])[9]
    names = ("v", "variable", "observed", "value_unit")
    assert [row[name] for name in names] == ["1.1", "Lead", 1100, "ug/l"]


def test_unusable_analytes_are_skipped():
    rows = [(i, name, cell, "") for i in range(9) for name, cell in [("Odour", "oil"), ("Tin", "")]]
    rows += [(i, "Iron", "-9999", "mg/l") for i in range(9)]
    rows += [(0, "Zinc", "3", "mg/l"), (1, "Zinc", "4", "mg/l"), (2, None, "5", "mg/l")]
    log = LogFeedback()
    result = run_algorithm("kriging", log, INPUT=make_long_table(*rows), **LONG_TABLE, **GRID)
    assert read_raster(result["OUTPUT"]).names == ["Lead", "Water level"]
    for text in ("Odour (0); Tin (0); Zinc (2)", "Iron (0)", "1 row(s) without an analyte"):
        assert text in log.text


def test_analyte_field_with_several_value_fields():
    layer = make_points(
        np.vstack([XY, XY]), e=["tmax"] * 9 + ["tmin"] * 9, jan=[5] * 18, jul=[9] * 18
    )
    result = run_algorithm("idw", INPUT=layer, FIELDS=["jan", "jul"], VARIABLE_FIELD="e", **GRID)
    raster = read_raster(result["OUTPUT"])
    assert raster.names == ["tmax_jan", "tmax_jul", "tmin_jan", "tmin_jul"]
    assert raster.values[:, 0, 0].tolist() == [5, 9, 5, 9]


def test_test_points_are_converted_and_may_lack_an_analyte():
    cells = {"analyte": ["lead", "lead", "Tin"], "v": ["1200", "<900", "1"], "unit": ["ug/l"] * 3}
    test, log = make_points(XY[:3] + 50, **cells), LogFeedback()
    settings = {**LONG_TABLE, **GRID, "TEST": test, "OUTPUT_RESIDUALS": TEMPORARY}
    result = run_algorithm("idw", log, INPUT=make_long_table(), OUTPUT_REPORT=TEMPORARY, **settings)
    rows = read_rows(result["OUTPUT_RESIDUALS"])
    assert [row["variable"] for row in rows] == ["Lead", "Lead"]
    assert rows[0]["observed"] == 1.2
    assert list(json.loads(result["SCORES"])) == ["Lead"]
    assert "not mapped were skipped: Tin" in log.text


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"UNIT": "°C"}, "'Lead' has values in 'mg/l', which cannot be converted to '°C'"),
        ({"UNIT": "mg/l; °C"}, "'Water level' has values in 'm', which cannot be converted"),
        ({"VARIABLE_FIELD": None, "DETECT_LAB_FIELDS": False}, "in 'm' and in 'mg/l'"),
        ({"QUALIFIER_FIELD": "unit"}, "each take one different field"),
        ({"VARIABLE_FIELD": "v"}, "cannot be both a target and an input"),
    ],
)
def test_inconsistent_settings_are_refused(parameters, expected):
    settings = {**LONG_TABLE, **GRID, **parameters}
    assert expected in run_expecting_error("idw", INPUT=make_long_table(), **settings)


def test_gwsdat_is_split_by_analyte_and_date(shared):
    layer = load_csv_points(shared / "data/gwsdat/results.csv")
    settings = {"FIELDS": ["Result"], "TIME_FIELD": ["date"], "FOLDS": 0, "PIXEL_SIZE": 10}
    settings |= {"INPUT": layer, "OUTPUT": TEMPORARY}
    assert "choose 'Constituent' in 'Analyte field'" in run_expecting_error("idw", **settings)
    result = run_algorithm("idw", VARIABLE_FIELD="Constituent", UNIT_FIELD="Units", **settings)
    assert read_band_units(result["OUTPUT"])[::14] == [
        ("BENZENE_2002-10-31", "ug/l"),
        ("GW_2002-10-31", "Level"),
        ("TOLUENE_2002-10-31", "ug/l"),
    ]
    assert read_raster(result["OUTPUT"]).values[14] == pytest.approx(92, abs=4)
