"""Tests of the `fuzzyzones` algorithm: resampling, masks, areas and consistency of outputs."""

from pathlib import Path

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    LogFeedback,
    make_box,
    make_layer,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from osgeo import gdal
from qgis.core import QgsDistanceArea, QgsProject, QgsRasterLayer, QgsVectorLayer

ROW_INDEX, COLUMN_INDEX = np.indices((40, 40))
EXPECTED_ZONES = np.where(COLUMN_INDEX < 12, 3, np.where(ROW_INDEX < 24, 1, 2))
_NOISE = np.random.default_rng(0).normal(size=(2, 40, 40))
YIELD = np.array([0, 6, 9, 12])[EXPECTED_ZONES] + 0.3 * _NOISE[0]
CONDUCTIVITY = np.array([0, 20, 60, 35])[EXPECTED_ZONES] + 2 * _NOISE[1]


@pytest.fixture
def field_rasters(tmp_path):
    bands = {"yield": YIELD, "ec": CONDUCTIVITY}
    return [write_raster(tmp_path / f"{name}.tif", values) for name, values in bands.items()]


def test_all_outputs_match_synthetic_zones(field_rasters, tmp_path):
    suffixes = {"": "tif", "_MEMBERSHIPS": "tif", "_POLYGONS": "gpkg", "_REPORT": "html"}
    outputs = {f"OUTPUT{key}": tmp_path / f"a{key}.{suffix}" for key, suffix in suffixes.items()}
    result = run_algorithm("fuzzyzones", INPUTS=field_rasters, **outputs)
    assert result["ZONE_COUNT"] == 3
    np.testing.assert_array_equal(read_raster(result["OUTPUT"]).values[0], EXPECTED_ZONES)
    memberships = read_raster(result["OUTPUT_MEMBERSHIPS"])
    assert memberships.names == ["zone_1", "zone_2", "zone_3"]
    np.testing.assert_allclose(memberships.values.sum(axis=0), 1, atol=1e-6)
    np.testing.assert_array_equal(memberships.values.argmax(axis=0) + 1, EXPECTED_ZONES)
    for zone, row in enumerate(read_rows(result["OUTPUT_POLYGONS"]), 1):
        zone_mask = zone == EXPECTED_ZONES
        assert (row["zone"], row["patches"]) == (zone, 1)
        assert row["area_ha"] == pytest.approx(6.25 * zone_mask.sum())
        assert row["yield_mean"] == pytest.approx(YIELD[zone_mask].mean())
        assert row["ec_std"] == pytest.approx(CONDUCTIVITY[zone_mask].std(), rel=1e-5)
    raster_layer = QgsRasterLayer(result["OUTPUT"])
    labels = [palette_class.label for palette_class in raster_layer.renderer().classes()]
    assert labels == [
        f"Zone {zone}: {YIELD[zone == EXPECTED_ZONES].mean():.3g}" for zone in (1, 2, 3)
    ]
    assert len(list(tmp_path.glob("*.qml"))) == 3
    report_html = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    assert "3 zones over 100 km²" in report_html
    assert report_html.count("<img") == 4


@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_outputs_respect_reprojection_mask_and_nodata(field_rasters, tmp_path, suffix):
    geographic_raster = str(tmp_path / "degrees.tif")
    gdal.Warp(geographic_raster, field_rasters[1], dstSRS="EPSG:4326", width=200, height=200)
    incomplete_raster = write_raster(
        tmp_path / "incomplete.tif", np.where(ROW_INDEX == 20, np.nan, YIELD)
    )
    mask = make_layer("Polygon", [make_box(501_000, 5_001_000, 507_500, 5_008_000)])
    log, outputs = LogFeedback(), {"OUTPUT": tmp_path / f"a.{suffix}", "OUTPUT_POLYGONS": TEMPORARY}
    outputs["OUTPUT_MEMBERSHIPS"] = tmp_path / f"m.{suffix}"
    result = run_algorithm(
        "fuzzyzones",
        log,
        INPUTS=[incomplete_raster, geographic_raster],
        MASK=mask,
        ZONES=3,
        **outputs,
    )
    valid_mask = (
        (COLUMN_INDEX >= 4)
        & (COLUMN_INDEX < 30)
        & (ROW_INDEX >= 8)
        & (ROW_INDEX < 36)
        & (ROW_INDEX != 20)
    )
    np.testing.assert_array_equal(
        read_raster(result["OUTPUT"]).values[0], np.where(valid_mask, EXPECTED_ZONES, np.nan)
    )
    memberships = read_raster(result["OUTPUT_MEMBERSHIPS"]).values
    np.testing.assert_array_equal(np.isfinite(memberships), [valid_mask] * 3)
    geometries = [feature.geometry() for feature in result["OUTPUT_POLYGONS"].getFeatures()]
    assert geometries[1].boundingBox().toString(0) == "503000,5001000 : 507500,5004000"
    assert "26 cell(s)" in log.text
    assert "'incomplete' has the fewest" in log.text


@pytest.mark.parametrize(
    ("crs", "west", "north", "cell_size"),
    [("EPSG:4326", 10, 70, 0.05), ("EPSG:3857", 1e6, 9e6, 5000), ("EPSG:2263", 1e6, 2e5, 30)],
)
def test_polygons_match_raster_with_ellipsoidal_areas_above_minimum(
    tmp_path, crs, west, north, cell_size
):
    path = write_raster(tmp_path / "a.tif", YIELD + 1.5 * _NOISE[1], west, north, cell_size, crs)
    raster_layer, distance_area = QgsRasterLayer(path), QgsDistanceArea()
    distance_area.setSourceCrs(raster_layer.crs(), QgsProject.instance().transformContext())
    distance_area.setEllipsoid("EPSG:7030")
    min_area = distance_area.measureArea(
        make_layer("Polygon", [raster_layer.extent().asWktPolygon()]).getGeometry(1)
    )
    min_area /= 200
    outputs = {"OUTPUT": TEMPORARY, "OUTPUT_POLYGONS": tmp_path / "a.gpkg"}
    result = run_algorithm(
        "fuzzyzones", INPUTS=[path], ZONES=3, MINIMUM_AREA=min_area / 1e4, **outputs
    )
    zone_ids, polygons = (
        read_raster(result["OUTPUT"]).values,
        QgsVectorLayer(result["OUTPUT_POLYGONS"]),
    )
    for zone in polygons.getFeatures():
        geometry = zone.geometry()
        assert geometry.isGeosValid()
        assert geometry.area() / cell_size**2 == pytest.approx((zone_ids == zone["zone"]).sum())
        parts = geometry.densifyByDistance(cell_size).asGeometryCollection()
        areas = [distance_area.measureArea(part) for part in parts]
        assert sum(areas) / 1e4 == pytest.approx(zone["area_ha"], rel=1e-3)
        assert len(areas) == zone["patches"]
        assert min(areas) > 0.999 * min_area
    zonal_statistics = run_algorithm(
        "zonalstatistics", INPUT=polygons, INPUT_RASTER=path, OUTPUT=TEMPORARY
    )["OUTPUT"]
    np.testing.assert_allclose(
        read_column(zonal_statistics, "b1_mean"), read_column(polygons, "a_mean"), rtol=1e-6
    )


def test_zones_are_ordered_by_mean_of_months_and_fields_use_band_names(tmp_path):
    # The western half has the lower January value but the higher mean of all bands.
    west_temperatures = np.array([-5.0, 15, 30])[:, None, None]
    temperatures = (
        np.where(COLUMN_INDEX < 20, west_temperatures, np.array([0.0, 8, 16])[:, None, None])
        + _NOISE[0] / 5
    )
    path = write_raster(tmp_path / "t.tif", temperatures)
    dataset = gdal.Open(path, gdal.GA_Update)
    for band_number, name in enumerate(["jan", "feb", "mar"], 1):
        dataset.GetRasterBand(band_number).SetDescription(name)
    del dataset
    result = run_algorithm("fuzzyzones", INPUTS=[path], ZONES=2, OUTPUT_POLYGONS=TEMPORARY)
    np.testing.assert_allclose(
        read_column(result["OUTPUT_POLYGONS"], "jan_mean"), [0, -5], atol=0.05
    )


def test_rasters_with_same_name_get_distinct_fields(field_rasters, tmp_path):
    (tmp_path / "b").mkdir()
    same_name_raster = write_raster(tmp_path / "b" / "yield.tif", 2 * YIELD)
    result = run_algorithm(
        "fuzzyzones",
        INPUTS=[field_rasters[0], same_name_raster],
        ZONES=2,
        OUTPUT_POLYGONS=TEMPORARY,
    )
    first_means, second_means = (
        read_column(result["OUTPUT_POLYGONS"], f"yield{suffix}_mean") for suffix in ("", "_2")
    )
    np.testing.assert_allclose(second_means, 2 * first_means)


def test_declared_categories_are_rejected_unless_as_measurements(field_rasters, tmp_path):
    soil = write_raster(tmp_path / "soil.tif", EXPECTED_ZONES, nodata=0, data_type=gdal.GDT_Byte)
    dataset = gdal.Open(soil, gdal.GA_Update)
    dataset.GetRasterBand(1).SetCategoryNames(["", "sand", "loam", "clay"])
    del dataset
    parameters = {"INPUTS": [field_rasters[0], soil], "ZONES": 3, "OUTPUT": TEMPORARY}
    assert "'soil' contains category codes" in run_expecting_error("fuzzyzones", **parameters)
    assert run_algorithm("fuzzyzones", AS_MEASUREMENTS=True, **parameters)["ZONE_COUNT"] == 3


@pytest.mark.parametrize("has_colour_table", [False, True])
def test_undeclared_integer_patches_are_continuous(tmp_path, has_colour_table):
    cover, log = np.array([0, 10, 45, 80])[EXPECTED_ZONES], LogFeedback()
    path = write_raster(tmp_path / "cover.tif", cover, nodata=255, data_type=gdal.GDT_Byte)
    if has_colour_table:
        colour_table = gdal.ColorTable()
        colour_table.CreateColorRamp(0, (255, 255, 255), 100, (0, 90, 0))
        dataset = gdal.Open(path, gdal.GA_Update)
        dataset.GetRasterBand(1).SetColorTable(colour_table)
        del dataset
    result = run_algorithm("fuzzyzones", log, INPUTS=[path], ZONES=3, OUTPUT=TEMPORARY)
    np.testing.assert_array_equal(read_raster(result["OUTPUT"]).values[0], EXPECTED_ZONES)
    assert ("has a colour table" in log.text) == has_colour_table


@pytest.mark.parametrize("declaration", ["parameter", "parameter and input", "metadata"])
@pytest.mark.parametrize("offset", [0, 100])
def test_declared_directions_are_clustered_as_unit_vectors(tmp_path, declaration, offset):
    is_south_facing = COLUMN_INDEX < 12
    aspect = (180 * is_south_facing + 5 * _NOISE[0]) % 360
    path = write_raster(tmp_path / "aspect.tif", aspect, west=500_000 + offset)
    elevation = write_raster(tmp_path / "dem.tif", 100 + 20 * is_south_facing + _NOISE[1])
    parameters = {"INPUTS": [elevation] if declaration == "parameter" else [elevation, path]}
    if declaration == "metadata":
        gdal.Open(path, gdal.GA_Update).SetMetadataItem("standard_name", "ground_slope_direction")
    else:
        parameters["DIRECTIONS"] = [path]
    outputs = dict.fromkeys(["OUTPUT", "OUTPUT_POLYGONS"], TEMPORARY)
    result = run_algorithm("fuzzyzones", ZONES=2, MINIMUM_AREA=0, **parameters, **outputs)
    np.testing.assert_array_equal(read_raster(result["OUTPUT"]).values[0], 1 + is_south_facing)
    polygons = result["OUTPUT_POLYGONS"]
    assert read_column(polygons, "aspect_north_mean") == pytest.approx([1, -1], abs=0.01)
    assert read_column(polygons, "aspect_east_mean") == pytest.approx([0, 0], abs=0.01)


def test_undeclared_values_near_0_and_360_are_linear(tmp_path):
    is_high = COLUMN_INDEX < 20
    path = write_raster(tmp_path / "lead.tif", np.where(is_high, 345, 10) + _NOISE[0])
    result = run_algorithm(
        "fuzzyzones", INPUTS=[path], ZONES=2, OUTPUT=TEMPORARY, OUTPUT_POLYGONS=TEMPORARY
    )
    assert read_column(result["OUTPUT_POLYGONS"], "lead_mean") == pytest.approx([10, 345], abs=0.2)


def test_disjoint_inputs_and_too_many_bands_are_rejected(field_rasters, tmp_path):
    disjoint_raster = write_raster(tmp_path / "far.tif", YIELD, west=900_000)
    assert "'far' has 0" in run_expecting_error(
        "fuzzyzones", INPUTS=[field_rasters[0], disjoint_raster], OUTPUT=TEMPORARY
    )
    mask = make_layer("Polygon", [make_box(0, 0, 9, 9)], UTM)
    assert "lies outside raster 'yield'" in run_expecting_error(
        "fuzzyzones", INPUTS=field_rasters, MASK=mask
    )
    many_band_raster = write_raster(tmp_path / "long.tif", np.ones((401, 2, 2)))
    assert "the limit is 400" in run_expecting_error("fuzzyzones", INPUTS=[many_band_raster])
