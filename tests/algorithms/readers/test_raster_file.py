"""Raster files are read with the georeferencing, masks and NoData settings that QGIS uses."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    make_box,
    make_layer,
    read_raster,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsPointXY,
    QgsRasterLayer,
    QgsRasterRange,
)
from raster_inputs import (
    FULL_EXTENT_ZONE,
    SLOPED_HILL,
    compute_zone_row,
    create_geotiff,
    krige_with_dem,
)


@pytest.mark.parametrize("data_type", [gdal.GDT_Float32, gdal.GDT_UInt16])
def test_transparent_cells_are_nodata_and_alpha_band_is_excluded(tmp_path, data_type):
    elevations, clipped = SLOPED_HILL.round(), str(tmp_path / "clipped.tif")
    elevations[:, :8] = np.nan
    declared = write_raster(tmp_path / "dem.tif", elevations, nodata=0, data_type=data_type)
    gdal.Warp(clipped, declared, dstAlpha=True, dstNodata="None")
    np.testing.assert_array_equal(krige_with_dem(clipped), krige_with_dem(declared))
    assert (
        compute_zone_row(clipped)
        == compute_zone_row(clipped, BANDS=[1, 2])
        == pytest.approx(compute_zone_row(declared))
    )
    assert compute_zone_row(clipped)["b1_coverage"] == 0.8
    classes = read_raster(
        run_algorithm("classify", INPUT=clipped, OUTPUT=TEMPORARY)["OUTPUT"]
    ).values
    np.testing.assert_array_equal(np.isnan(classes), np.isnan(elevations)[None])
    zone = make_layer("Polygon", [FULL_EXTENT_ZONE], id=[1])
    assert "1 band(s) of data" in run_expecting_error(
        "zonalstatistics", INPUT=zone, INPUT_RASTER=clipped, BANDS=[2], OUTPUT=TEMPORARY
    )


def test_mask_band_excludes_cells(tmp_path):
    dataset = create_geotiff(tmp_path / "r.tif", SLOPED_HILL)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray(255 * (SLOPED_HILL > 500))
    del dataset
    assert compute_zone_row(tmp_path / "r.tif")["b1_mean"] == pytest.approx(
        SLOPED_HILL[SLOPED_HILL > 500].mean()
    )


@pytest.mark.parametrize("shear", [0, 60])
def test_control_points_georeference_raster_as_in_qgis(tmp_path, shear):
    stored = SLOPED_HILL.round()
    stored[:4] = -1
    dataset = create_geotiff(tmp_path / "scan.tif", stored, gdal.GDT_Int16, None)
    corners = [
        gdal.GCP(500_000 + 250 * column + shear * row, 5_010_000 - 250 * row, 0, column, row)
        for column in (0, 40)
        for row in (0, 40)
    ]
    dataset.SetGCPs(corners, QgsCoordinateReferenceSystem(UTM).toWkt())
    dataset.GetRasterBand(1).SetNoDataValue(-1)
    dataset.GetRasterBand(1).SetScale(0.5)
    del dataset
    scan = QgsRasterLayer(str(tmp_path / "scan.tif"))
    written = read_raster(run_algorithm("classify", INPUT=scan, OUTPUT=TEMPORARY)["OUTPUT"])
    assert written.values.shape == (1, scan.height(), scan.width())
    assert written.transform[::3] == pytest.approx((500_000, 5_010_000))
    x, y = written.x[20], written.y[10]
    expected = scan.dataProvider().sample(QgsPointXY(x, y), 1)[0]
    assert compute_zone_row(scan, make_box(x - 1, y - 1, x + 1, y + 1))["b1_mean"] == expected
    statistics = compute_zone_row(scan, make_box(490_000, 4_990_000, 520_000, 5_020_000))
    assert statistics["b1_area"] == pytest.approx(90, rel=0.03)
    assert statistics["b1_min"] == pytest.approx(stored[4:].min() / 2, abs=1)


@pytest.mark.parametrize("nodata", [0, -9999])
def test_disabled_source_nodata_is_read_as_data(tmp_path, nodata):
    raster = QgsRasterLayer(write_raster(tmp_path / "r.tif", [[8, np.nan]], nodata=nodata))
    assert compute_zone_row(raster)["b1_mean"] == 8
    raster.dataProvider().setUseSourceNoDataValue(1, False)
    assert compute_zone_row(raster)["b1_mean"] == (8 + nodata) / 2


def test_user_nodata_ranges_apply_to_scaled_values(tmp_path):
    dataset = create_geotiff(tmp_path / "r.tif", np.arange(10)[None], gdal.GDT_Int16)
    dataset.GetRasterBand(1).SetScale(0.1)
    dataset.GetRasterBand(1).SetOffset(5)
    del dataset
    raster = QgsRasterLayer(str(tmp_path / "r.tif"))
    provider = raster.dataProvider()
    last_value = provider.block(1, raster.extent(), 10, 1).value(9)
    open_range = QgsRasterRange(5, 5.5, QgsRasterRange.BoundsType.Exclusive)
    provider.setUserNoDataValue(1, [open_range, QgsRasterRange(last_value, last_value)])
    block = provider.block(1, raster.extent(), 10, 1)
    expected = [block.value(cell) for cell in range(10) if not block.isNoData(cell)]
    statistics = compute_zone_row(raster)
    assert statistics["b1_count"] == len(expected) == 5
    assert statistics["b1_mean"] == pytest.approx(np.mean(expected))


def test_applies_open_options(tmp_path):
    path = write_raster(tmp_path / "r.tif", [[1, 2]])
    (tmp_path / "r.tfw").write_text("250\n0\n0\n-250\n499875\n5009875\n")
    shifted_layer = QgsRasterLayer(
        f"{path}|option:GEOREF_SOURCES=WORLDFILE,INTERNAL|option:NUM_THREADS=1"
    )
    assert shifted_layer.extent().xMinimum() == 499_750
    assert (compute_zone_row(path)["b1_mean"], compute_zone_row(shifted_layer)["b1_mean"]) == (
        1.5,
        2,
    )


def test_layer_crs_overrides_file_crs(tmp_path):
    raster = QgsRasterLayer(write_raster(tmp_path / "r.tif", SLOPED_HILL, crs="EPSG:32610"))
    raster.setCrs(QgsCoordinateReferenceSystem(UTM))
    assert compute_zone_row(raster)["b1_mean"] == pytest.approx(SLOPED_HILL.mean())


def test_reads_netcdf_subdataset(tmp_path):
    path = str(tmp_path / "both.nc")
    gdal.Translate(
        path, write_raster(tmp_path / "r.tif", [SLOPED_HILL, 2 * SLOPED_HILL]), format="netCDF"
    )
    variable = QgsRasterLayer(f'NETCDF:"{path}":Band2')
    statistics = compute_zone_row(variable, make_box(500_000, 5_005_000, 510_000, 5_010_000))
    assert statistics["b1_mean"] == pytest.approx(2 * SLOPED_HILL[:20].mean())


@pytest.mark.parametrize(
    ("values", "transform"),
    [
        (SLOPED_HILL[::-1], (500_000, 250, 0, 5_000_000, 0, 250)),
        (SLOPED_HILL.T, (500_000, 0, 250, 5_010_000, -250, 0)),
    ],
)
def test_flipped_and_transposed_grids_match_north_up_grid(tmp_path, values, transform):
    reoriented, north_up = (
        str(tmp_path / "turned.tif"),
        write_raster(tmp_path / "r.tif", SLOPED_HILL),
    )
    create_geotiff(reoriented, values, transform=transform).FlushCache()
    zone = make_box(501_100, 5_004_100, 504_000, 5_012_000)
    assert compute_zone_row(reoriented, zone) == pytest.approx(compute_zone_row(north_up, zone))
    np.testing.assert_allclose(
        krige_with_dem(reoriented, PIXEL_SIZE=250), krige_with_dem(north_up), atol=1e-3
    )


def test_rejects_complex_data_type(tmp_path):
    create_geotiff(tmp_path / "r.tif", SLOPED_HILL + 1j, gdal.GDT_CFloat32).FlushCache()
    assert "complex numbers" in run_expecting_error(
        "classify", INPUT=tmp_path / "r.tif", OUTPUT=TEMPORARY
    )
