"""Tests of the `fuzzyinference` algorithm, which applies user-defined rules to rasters."""

import numpy as np
import pytest
from gis import (
    EXTENT,
    TEMPORARY,
    LogFeedback,
    make_box,
    make_layer,
    read_raster,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from osgeo import gdal

from fuzzysurface.algorithms.toolbox.fuzzyinference import EXAMPLE_RULES

SLOPE = np.tile(np.linspace(0, 10, 40), (40, 1))
SOIL = np.repeat([1.0, 5, 3, 1], 4).reshape(4, 4)


@pytest.fixture
def rasters(tmp_path):
    slope = np.where(np.eye(40), np.nan, SLOPE)
    return [
        write_raster(tmp_path / "Slope.tif", slope),
        write_raster(tmp_path / "soil.tif", SOIL, size=2500, data_type=gdal.GDT_Int16),
    ]


def run_inference(rules, rasters, log=None, **parameters):
    result = run_algorithm(
        "fuzzyinference", log, RULES=rules, INPUTS=rasters, OUTPUT=TEMPORARY, **parameters
    )
    return read_raster(result["OUTPUT"])


def test_help_example_produces_expected_suitability(rasters, tmp_path):
    log, report = LogFeedback(), tmp_path / "report.html"
    actual = run_inference(EXAMPLE_RULES, rasters, log, OUTPUT_REPORT=report)
    assert actual.names == ["suitability"]
    np.testing.assert_array_equal(np.isnan(actual.values[0]), np.eye(40))
    # Category codes 1 and 5 are adjacent here; interpolating them would give 3 (clay).
    np.testing.assert_allclose(actual.values[0, 1:20, 0], 80, atol=0.02)
    np.testing.assert_allclose(actual.values[0, 20:30, 0], 20, atol=0.02)
    np.testing.assert_allclose(actual.values[0, :39, -1], 20, atol=0.02)
    assert "'soil' is not on the output grid, and was resampled as categories" in log.text
    assert "<td>IF slope is steep OR soil is clay THEN" in report.read_text(encoding="utf-8")


def test_rules_as_single_line_list_or_file_give_same_result(rasters, tmp_path):
    expected = run_inference(EXAMPLE_RULES, rasters).values
    (tmp_path / "rules.txt").write_text(EXAMPLE_RULES, encoding="utf-8")
    for actual in (
        run_inference(EXAMPLE_RULES.replace("\n", "; "), rasters),
        run_inference(["# Vines; and more", *EXAMPLE_RULES.splitlines()], rasters),
        run_inference("", rasters, FIS=tmp_path / "rules.txt"),
    ):
        np.testing.assert_array_equal(actual.values, expected)


def test_rules_support_band_selection_reprojection_and_multiple_outputs(rasters, tmp_path):
    latitudes = np.linspace(46, 45, 101)[:-1, None] - 0.005 + np.zeros(100)
    bands = [np.full((100, 100), np.nan), latitudes]
    geographic_raster = write_raster(tmp_path / "climate.tif", bands, 14.5, 46, 0.01, "EPSG:4326")
    rules = """INPUT lat = climate band 2; INPUT y = coordinate y; COORDINATES "EPSG:4326"
        OUTPUT gap; OUTPUT <b>
        IF slope >= 0 THEN gap is lat - y AND <b> is 2 * slope""".replace("<b>", '"<b>"')
    report = tmp_path / "report.html"
    actual = run_inference(rules, [rasters[0], geographic_raster], OUTPUT_REPORT=report)
    assert actual.names == ["gap", "<b>"]
    assert np.nanmax(abs(actual.values[0])) < 1e-5
    np.testing.assert_allclose(actual.values[1, 0, 1:], 2 * SLOPE[0, 1:], rtol=1e-6)
    assert "<b>" not in report.read_text(encoding="utf-8")


def test_log_reports_uncovered_cells_and_unused_rules_and_inputs(rasters):
    rules = """INPUT slope from 0 to 8; OUTPUT v
        IF slope > 5 THEN v is slope
        IF slope > 9 THEN v is 0"""
    mask = make_layer("Polygon", [make_box(500_000, 5_009_750, 510_000, 5_010_000)])
    log = LogFeedback()
    result = run_algorithm(
        "fuzzyinference", log, RULES=rules, INPUTS=rasters, MASK=mask, OUTPUT=TEMPORARY
    )
    assert result["UNDECIDED"] == 19
    assert np.nanmax(read_raster(result["OUTPUT"]).values) == 8
    for expected_message in (
        "In 8 of 39 cells it is outside its range",
        "No rule gives 'v' a value in 19 of 39 cells",
        "1 rule(s) fire in no cell, on line 3",
        "No rule uses 'soil'",
    ):
        assert expected_message in log.text


def test_coordinate_only_rules_require_grid_but_no_raster():
    rules = "INPUT x = coordinate x; OUTPUT v; IF always THEN v is x - 500000"
    assert "no output grid" in run_expecting_error("fuzzyinference", RULES=rules, OUTPUT=TEMPORARY)
    actual = run_inference(rules, [], EXTENT=EXTENT, PIXEL_SIZE=2500)
    np.testing.assert_allclose(actual.values[0], [[1250, 3750, 6250, 8750]] * 4)


@pytest.mark.parametrize(
    ("rules", "expected_message"),
    [
        ("", "exactly one source of rules"),
        (EXAMPLE_RULES.replace("is good", "is god"), "Line 9: 'suitability' has no set 'god'"),
        (
            "OUTPUT v\nIF slop > 1 THEN v is 1",
            "Line 2: no raster or band in INPUTS is called 'slop'",
        ),
        ("OUTPUT v; IF slope > 99 THEN v is 1", "No rule fires in any cell"),
        ('COORDINATES "here"; OUTPUT v; IF slope > 1 THEN v is 1', "not a known CRS"),
    ],
)
def test_invalid_rules_report_cause_and_write_no_output(rasters, tmp_path, rules, expected_message):
    output = tmp_path / "out.tif"
    assert expected_message in run_expecting_error(
        "fuzzyinference", RULES=rules, INPUTS=rasters, OUTPUT=output
    )
    assert not output.exists()


def test_fis_with_surplus_parameter_and_centroid_integral_is_applied(tmp_path):
    path, log = tmp_path / "risk.fis", LogFeedback()
    path.write_text(
        "[System]\nType='mamdani'\nNumInputs=1\nNumOutputs=1\nNumRules=2\nAndMethod='min'\n"
        "OrMethod='max'\nImpMethod='prod'\nAggMethod='sum'\nDefuzzMethod='centroid_integral'\n"
        "[Input1]\nName='cover'\nRange=[0 100]\nNumMFs=1\nMF1='dense':'smf',[40 85 100]\n"
        "[Output1]\nName='risk'\nRange=[0 4]\nNumMFs=2\n"
        "MF1='low':'trimf',[0 1 2]\nMF2='high':'trimf',[2 3 4]\n"
        "[Rules]\n-1, 1 (1) : 1\n1, 2 (1) : 1\n"
    )
    cover = write_raster(tmp_path / "cover.tif", [[40, 62.5], [85, 100]])
    actual = run_inference("", [cover], log, FIS=str(path))
    np.testing.assert_allclose(actual.values[0], [[1, 2], [3, 3]], atol=1e-3)
    assert "Line 15: smf takes 2 parameters. The 1 surplus parameter(s)" in log.text
