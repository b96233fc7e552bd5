"""Delimited-text and spreadsheet exports with title lines, decimal commas and invalid rows."""

import csv

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    LogFeedback,
    make_points,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from qgis.core import QgsVectorLayer
from text_layers import DECIMAL_COMMA_LINES, VALUES, XY, make_text_layer

INTEGER_LINES = [f"S{index};{x:.0f};{y:.0f};{index}" for index, (x, y) in enumerate(XY)]
REFERENCE_POINTS = make_points(XY.round(1), temperatura_média=VALUES)
FIELDS = ["temperatura_média"]


def get_idw_error(layer):
    return run_expecting_error("idw", INPUT=layer, FIELDS=["v"], OUTPUT=TEMPORARY)


def test_reads_semicolons_decimal_commas_title_lines_and_empty_rows(tmp_path):
    header = ["Estações", "", "nome;x;y;temperatura_média"]
    rows = [*DECIMAL_COMMA_LINES[:5], ";;;", "", *DECIMAL_COMMA_LINES[5:], "Total;?;?;3"]
    layer = make_text_layer(tmp_path / "a b.csv", header + rows, "skipLines=2&decimalPoint=,")
    log = LogFeedback()
    actual = run_surface("idw", layer, log, FIELDS=FIELDS)
    np.testing.assert_array_equal(actual, run_surface("idw", REFERENCE_POINTS, FIELDS=FIELDS))
    assert "1 row(s) with coordinates that QGIS cannot read" in log.text


@pytest.mark.parametrize(("comma_count", "integer_count"), [(20, 0), (20, 2), (1, 20)])
def test_rejects_rows_dropped_for_decimal_commas(tmp_path, comma_count, integer_count):
    rows = DECIMAL_COMMA_LINES[:comma_count] + INTEGER_LINES[:integer_count]
    message = get_idw_error(make_text_layer(tmp_path / "a.csv", ["nome;x;y;v", *rows]))
    assert f"{comma_count} of the {len(rows)} rows" in message
    assert "in line 2." in message
    assert "Decimal separator is comma" in message


@pytest.mark.parametrize(("typo", "options"), [("5010.0.0", ""), ("5010,0x", "decimalPoint=,")])
def test_skips_mistyped_coordinates_up_to_ten_percent(tmp_path, typo, options):
    lines, bad_line = ["nome;x;y;v", *INTEGER_LINES], f"T;{typo};5001000;3"
    log = LogFeedback()
    run_surface("idw", make_text_layer(tmp_path / "a.csv", lines + [bad_line] * 2, options), log)
    assert "skipped: line 22; line 23." in log.text
    layer = make_text_layer(tmp_path / "b.csv", lines + [bad_line] * 3, options)
    assert "3 of the 23 rows" in get_idw_error(layer)


@pytest.mark.parametrize(("delimiter", "title_lines"), [(",", []), ("\t", []), (";", ["Title"])])
def test_rejects_wrong_delimiter_or_header_line(tmp_path, delimiter, title_lines):
    lines = [line.replace(";", delimiter) for line in ["nome;x;y;v", *INTEGER_LINES]]
    layer = make_text_layer(tmp_path / "a.csv", title_lines + lines)
    source = layer.source().replace("xField=x&yField=y", "geomType=none")
    table = QgsVectorLayer(source, "export", "delimitedtext")
    table_error = run_expecting_error("traintable", INPUT=table, FIELD="v", LAGS=1)
    assert "has no field 'v'" in table_error
    for message in (get_idw_error(layer), table_error):
        assert "review the delimiter" in message
        assert "Number of header lines to discard" in message


def test_reads_spreadsheet_with_non_detects_and_decimal_commas(tmp_path):
    cells = ["<0,5", "NA", *(str(value).replace(".", ",") for value in VALUES[2:])]
    sheet = run_algorithm(
        "native:savefeatures",
        INPUT=make_points(XY, x=XY[:, 0], y=XY[:, 1], v=cells),
        OUTPUT=tmp_path / "lab.xlsx",
    )["OUTPUT"]
    stations = run_algorithm(
        "native:createpointslayerfromtable",
        INPUT=sheet,
        XFIELD="x",
        YFIELD="y",
        TARGET_CRS=UTM,
        OUTPUT=TEMPORARY,
    )["OUTPUT"]
    expected = run_surface("idw", make_points(XY, v=["<0.5", None, *map(str, VALUES[2:].tolist())]))
    np.testing.assert_allclose(run_surface("idw", stations), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["83587_D_1990-01-01_2020-12-31", "83695_M_1993-01-01_2022-12-31"])
def test_weather_service_export_matches_cleaned_table(shared, tmp_path, name):
    path = shared / f"data/belo_horizonte/raw/dados_{name}.csv"
    lines = path.read_text(encoding="utf-8").splitlines()[10:]
    header, *rows = filter(None, csv.reader(lines, delimiter=";"))
    settings = {
        "FIELD": header[2],
        "PREDICTORS": header[3:5],
        "ORDER_FIELD": header[0],
        "METHOD": "anfis",
        "MEMBERSHIPS": "2",
        "EPOCHS": 0,
        "TRANSFORM": "none",
    }
    with open(tmp_path / "clean.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header[:5])
        for row in rows:
            values = ["" if cell == "null" else float(cell.replace(",", ".")) for cell in row[1:5]]
            writer.writerow([row[0], *values])
    source = f"{path.as_uri()}?delimiter=;&skipLines=10&geomType=none"
    raw_layer = QgsVectorLayer(source, "raw", "delimitedtext")
    actual = run_algorithm("traintable", INPUT=raw_layer, **settings)["RMSE"]
    expected = run_algorithm("traintable", INPUT=tmp_path / "clean.csv", **settings)["RMSE"]
    assert actual == pytest.approx(expected)
    assert "header lines to discard" in run_expecting_error("traintable", INPUT=path, **settings)
