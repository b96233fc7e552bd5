"""Delimited-text layers that were loaded with the wrong provider options."""

import numpy as np
import pytest
from gis import LogFeedback, make_points, run_expecting_error
from qgis.core import QgsVectorLayer
from station_inputs import LONLAT, LONLAT_VALUES, get_idw_error, interpolate_idw

# Maps a provider option to the text by which an error message recommends checking it.
ADVICE_BY_OPTION = {
    "decimalPoint": "review 'Decimal separator is comma'",
    "xyDms": "'DMS coordinates'",
    "delimiter": "review the delimiter",
    "skipLines": "'Number of header lines to discard'",
}


def load_text_layer(path, *options):
    query = "&".join(["type=csv&xField=x&yField=y&crs=EPSG:4326", *options])
    return QgsVectorLayer(f"{path.as_uri()}?{query}", "export", "delimitedtext")


def write_stations(path, delimiter, format_degrees, title_lines=(), extra_lines=()):
    """Write the `LONLAT` stations between `title_lines` and `extra_lines`, and return `path`."""
    rows = [
        [format_degrees(x), format_degrees(y), f"{value:g}"]
        for (x, y), value in zip(LONLAT, LONLAT_VALUES)
    ]
    lines = [delimiter.join(row) for row in [["x", "y", "v"], *rows]]
    path.write_text("\n".join([*title_lines, *lines, *extra_lines]), encoding="utf-8")
    return path


def format_decimal_point(degrees):
    return f"{degrees:g}"


def format_decimal_comma(degrees):
    return format_decimal_point(degrees).replace(".", ",")


def format_degrees_minutes(degrees):
    return f"{int(degrees)}°{degrees % 1 * 60:.0f}'"


def format_mixed_notation(degrees):
    if degrees in (7, 45, 45.25):
        return format_decimal_point(degrees)
    return format_degrees_minutes(degrees)


@pytest.fixture(scope="module")
def expected_raster():
    return interpolate_idw(make_points(LONLAT, "EPSG:4326", v=LONLAT_VALUES))


@pytest.mark.parametrize(
    ("delimiter", "format_degrees", "title_lines", "initial_options", "missing_options"),
    [
        (",", format_degrees_minutes, [], [], ["xyDms=yes"]),
        (";", format_decimal_comma, [], ["delimiter=;"], ["decimalPoint=,"]),
        (
            ";",
            lambda degrees: f"{degrees:.2f}".replace(".", ","),
            [],
            ["delimiter=;"],
            ["decimalPoint=,"],
        ),
        (";", format_decimal_point, [], [], ["delimiter=;"]),
        (";", format_decimal_comma, [], [], ["delimiter=;", "decimalPoint=,"]),
        ("\t", format_degrees_minutes, [], [], ["delimiter=%5Ct", "xyDms=yes"]),
        (",", format_decimal_point, ["Stations"], [], ["skipLines=1"]),
        (
            ";",
            format_decimal_comma,
            ["Stations, 2020", ""],
            [],
            ["delimiter=;", "skipLines=2", "decimalPoint=,"],
        ),
    ],
)
def test_error_message_names_each_missing_option(
    tmp_path,
    expected_raster,
    delimiter,
    format_degrees,
    title_lines,
    initial_options,
    missing_options,
):
    """The layer is rejected until every option is set, and then produces the expected raster."""
    path = write_stations(tmp_path / "a b.csv", delimiter, format_degrees, title_lines)
    options = list(initial_options)
    for option in missing_options:
        message = get_idw_error(load_text_layer(path, *options))
        assert ADVICE_BY_OPTION[option.partition("=")[0]] in message
        options.append(option)
    actual = interpolate_idw(load_text_layer(path, *options))
    np.testing.assert_allclose(actual, expected_raster, atol=1e-5)


def test_unparsable_coordinates_are_skipped_if_rare_and_rejected_otherwise(
    tmp_path, expected_raster
):
    path = write_stations(
        tmp_path / "a.csv", ",", format_decimal_point, extra_lines=["7.1.5,45.2,4"]
    )
    log = LogFeedback()
    np.testing.assert_array_equal(interpolate_idw(load_text_layer(path), log), expected_raster)
    assert "cannot read were skipped: line 11." in log.text
    for format_degrees in (lambda degrees: f"{degrees}°", format_mixed_notation):
        path = write_stations(tmp_path / "b.csv", ",", format_degrees)
        assert "write every coordinate as a plain number" in get_idw_error(load_text_layer(path))


def test_table_with_wrong_delimiter_raises_error_listing_fields(tmp_path):
    path = write_stations(tmp_path / "a.csv", ";", format_decimal_point)
    table = QgsVectorLayer(f"{path.as_uri()}?type=csv&geomType=none", "export", "delimitedtext")
    message = run_expecting_error("traintable", INPUT=table, FIELD="v", LAGS=1)
    assert "Its fields are: x;y;v." in message
    assert ADVICE_BY_OPTION["delimiter"] in message
