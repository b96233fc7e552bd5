"""Escaping of user-supplied names and source URIs in reports, styles and tables."""

from html.parser import HTMLParser

import pytest
from gis import (
    TEMPORARY,
    make_box,
    make_layer,
    make_points,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
)
from qgis.core import QgsRasterLayer
from text_layers import DECIMAL_COMMA_LINES, VALUES, XY, make_text_layer

VALUE_FIELD, COVARIATE_FIELD = '=<b>é "x" $\\q$', "it's <i>high"
REPORT_SETTINGS = {
    "kriging": {"OUTPUT": TEMPORARY, "OUTPUT_ERROR": TEMPORARY, "COVARIATE_FIELDS": []},
    "anfis": {"EPOCHS": 2},
    "fuzzyneural": {"MEMBERSHIPS": 2},
    "compare": {"METHODS": ["idw"]},
    "sparsity": {"METHODS": ["idw"]},
    "variogram": {},
    "trendanalysis": {},
    "traintable": {"FIELD": VALUE_FIELD, "PREDICTORS": [COVARIATE_FIELD]},
}


class ParsedReport(HTMLParser):
    """The tags, text and link targets of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        with open(path, encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", REPORT_SETTINGS)
def test_report_escapes_names_and_embeds_images(tmp_path, algorithm):
    columns = {VALUE_FIELD: [None, *VALUES[1:].tolist()], COVARIATE_FIELD: XY[:, 0] % 7}
    settings = {
        "INPUT": make_points(XY, **columns),
        "FIELDS": [VALUE_FIELD],
        "COVARIATE_FIELDS": [COVARIATE_FIELD],
        "UNIT": "<u>$^$",
        "OUTPUT_REPORT": tmp_path / "ü ber" / "r.html",
        **REPORT_SETTINGS[algorithm],
    }
    report = ParsedReport(run_algorithm(algorithm, **settings)["OUTPUT_REPORT"])
    assert not report.tags & {"b", "i", "u", "script"}
    assert f"Field '{VALUE_FIELD}': 1 empty" in report.text
    assert report.links
    assert all(link.startswith("data:image/png") for link in report.links)


def test_styles_and_tables_escape_names(tmp_path):
    output_directory = tmp_path / "çıktı dosyası"
    zones = make_layer("Polygon", [make_box(500_000, 5_000_000, 510_000, 5_010_000)], name=["=1+1"])
    result = run_algorithm(
        "temperaturemap",
        INPUT=make_points(XY, **{VALUE_FIELD: VALUES}),
        FIELDS=[VALUE_FIELD],
        METHOD="idw",
        UNIT='<"&>',
        ZONES=zones,
        OUTPUT=output_directory / "ısı.tif",
        OUTPUT_ZONES=output_directory / "zones.csv",
        OUTPUT_RESIDUALS=output_directory / "residuals.gpkg",
    )
    assert read_raster(result["OUTPUT"]).names == [VALUE_FIELD]
    raster = QgsRasterLayer(result["OUTPUT"])
    assert all(label.endswith('<"&>') for label, _ in raster.renderer().legendSymbologyItems())
    (zone,) = read_rows(result["OUTPUT_ZONES"])
    assert zone["name"] == "'=1+1"
    assert not [name for name in zone if name.startswith("=")]
    assert len(read_column(result["OUTPUT_RESIDUALS"], VALUE_FIELD)) == 20


def test_report_shows_file_name_but_not_source_uri(tmp_path):
    lines = ["nome;x;y;v", *DECIMAL_COMMA_LINES]
    layer = make_text_layer(tmp_path / "a.csv", lines, "decimalPoint=,&password=secret")
    source = layer.source().replace("file://", "delimitedtext://file://")
    result = run_algorithm("idw", INPUT=source, FIELDS=["v"], OUTPUT_REPORT=tmp_path / "r.html")
    text = ParsedReport(result["OUTPUT_REPORT"]).text
    assert "a.csv" in text
    assert "v – a" in text, "the report title"
    assert "secret" not in text
    assert str(tmp_path) not in text
