"""Text in cells and column names is never written as a spreadsheet formula."""

import csv
import re
import zipfile

import numpy as np
import pytest
from gis import make_box, make_layer, read_rows, run_algorithm, write_raster
from qgis.core import QgsVectorLayer

FORMULAS = ["=1+1", "+A1", "-A1", "-1+1", "+1-A1", "--A1", "@SUM(A1)", "\t=1+1", "-3\n+A1"]
OPENFORMULA = "of:=1+1"
LITERALS = ["-3", "+1.5", "-1,5", "-.5", "-2e-3", "+5%", "-", "--", "a=1", "A-1"]
TEXTS = [*FORMULAS, OPENFORMULA, *LITERALS]
BOX = make_box(500_000, 5_009_500, 500_500, 5_010_000)


def write_zonal_table(path, zones):
    raster = write_raster(path.with_name("v.tif"), np.full((2, 2), -3))
    run_algorithm("zonalstatistics", INPUT=zones, INPUT_RASTER=raster, OUTPUT=path)
    return path


def make_text_zones():
    """Return zones that have each of TEXTS as a value of `name` and as a column name."""
    columns = {text: [-3.5] * len(TEXTS) for text in TEXTS}
    return make_layer("Polygon", [BOX] * len(TEXTS), name=TEXTS, **columns)


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    header, *rows = read_csv_rows(write_zonal_table(tmp_path / "a.csv", make_text_zones()))
    expected = [f"'{text}" if text in FORMULAS else text for text in TEXTS]
    assert [row[0] for row in rows] == expected
    assert header[1 : len(TEXTS) + 1] == expected
    assert float(rows[0][1]) == -3.5


@pytest.mark.parametrize(("suffix", "escaped_texts"), [("ods", [OPENFORMULA]), ("xlsx", [])])
def test_workbook_has_no_formula(tmp_path, suffix, escaped_texts):
    path = write_zonal_table(tmp_path / f"a.{suffix}", make_text_zones())
    with zipfile.ZipFile(path) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert not re.search(rb"table:formula=|<f[ >]", content)
    rows = read_rows(path)
    expected = [f"'{text}" if text in escaped_texts else text for text in TEXTS]
    assert [row["name"] for row in rows] == expected
    assert list(rows[0])[1 : len(TEXTS) + 1] == expected


@pytest.mark.parametrize(("suffix", "text"), [("csv", "=1+1"), ("ods", OPENFORMULA)])
def test_string_list_is_not_written_as_formula(tmp_path, suffix, text):
    source = tmp_path / "zones.geojson"
    source.write_text(
        '{"type": "Feature", "crs": {"type": "name", "properties": {"name": "EPSG:32633"}}, '
        f'"properties": {{"tags": ["{text}"]}}, "geometry": {{"type": "Polygon", "coordinates": '
        "[[[500000, 5009500], [500500, 5009500], [500500, 5010000], [500000, 5009500]]]}}"
    )
    zones = QgsVectorLayer(str(source))
    (row,) = read_rows(write_zonal_table(tmp_path / f"a.{suffix}", zones))
    assert text in row["tags"]
    assert not row["tags"].startswith(text)
