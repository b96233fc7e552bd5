"""Detection of undeclared NoData values in rasters."""

import numpy as np
import pytest
from gis import LogFeedback, write_raster
from osgeo import gdal
from qgis.core import QgsRasterLayer
from raster_inputs import (
    SLOPED_HILL,
    compute_zone_row,
    create_geotiff,
    krige_with_dem,
)

from fuzzysurface.algorithms.framework.input_layers import LayerInfo
from fuzzysurface.algorithms.readers.raster import Raster
from fuzzysurface.core.raster.grid import Window


@pytest.mark.parametrize(
    "nodata_value", [32767, -32768, 3.4e38, -3.4e38, 9.97e36, 1e20, -np.inf, -999, -9999]
)
def test_undeclared_nodata_is_masked_and_counted(tmp_path, nodata_value):
    values, log = np.full((4, 4), 5.0), LogFeedback()
    values[1, 2] = nodata_value
    statistics = compute_zone_row(write_raster(tmp_path / "r.tif", values, nodata=0), log=log)
    assert (statistics["b1_mean"], statistics["b1_count"]) == (5, 15)
    assert "1 cell(s) with values such as" in log.text


@pytest.mark.parametrize("scan_limit", [10**9, 100])
def test_undeclared_nodata_is_consistent_across_windows_and_points(
    tmp_path, monkeypatch, scan_limit
):
    monkeypatch.setattr("fuzzysurface.algorithms.readers.raster_file._MAX_WINDOW_VALUES", 120)
    monkeypatch.setattr("fuzzysurface.algorithms.readers.raster._MAX_FULL_SCAN_VALUES", scan_limit)
    monkeypatch.setattr("fuzzysurface.algorithms.readers.raster._SCAN_SAMPLE_SIZE", 300)
    elevations, log = SLOPED_HILL.copy(), LogFeedback()
    elevations[:6], elevations[30, 30] = 32767, -999
    declared = write_raster(
        tmp_path / "declared.tif", np.where(elevations == SLOPED_HILL, SLOPED_HILL, np.nan)
    )
    undeclared = write_raster(tmp_path / "holed.tif", elevations)
    assert compute_zone_row(undeclared, log=log) == compute_zone_row(declared)
    assert ("at least" if scan_limit == 100 else "': 241 cell(s)") in log.text
    np.testing.assert_array_equal(krige_with_dem(undeclared), krige_with_dem(declared))
    # -9999 is an extreme value within its window, but a valid depth within the whole raster.
    depths = np.linspace(0, -10_500, 1600).reshape(40, 40)
    depths[0, 0] = -9999
    assert (
        compute_zone_row(write_raster(tmp_path / "sea.tif", depths, nodata=1))["b1_count"] == 1600
    )


def test_undeclared_nodata_is_detected_before_scaling(tmp_path):
    dataset = create_geotiff(tmp_path / "r.tif", np.array([[50, 70, 32767]]), gdal.GDT_Int16)
    dataset.GetRasterBand(1).SetScale(0.1)
    del dataset
    assert compute_zone_row(tmp_path / "r.tif")["b1_mean"] == pytest.approx(6)


@pytest.mark.parametrize(
    ("values", "data_type"),
    [
        ([1000] * 13 + [1e9, 1.1e9, 1.2e9], gdal.GDT_Float32),
        ([300] * 12 + [-1500] * 4, gdal.GDT_Int16),
        ([1, 2, 3, 2222] * 4, gdal.GDT_UInt16),
        ([0, 5000, 5100, 5200] * 4, gdal.GDT_UInt16),
        ([0, 255] * 8, gdal.GDT_Byte),
        ([1, 2, 3, 255] * 4, gdal.GDT_Byte),
        ([-800, -999, -1100, -950] * 4, gdal.GDT_Int16),
    ],
)
def test_legitimate_extremes_are_data(tmp_path, values, data_type):
    path, log = tmp_path / "r.tif", LogFeedback()
    create_geotiff(path, np.reshape(values, (4, 4)), data_type)
    row = compute_zone_row(path, log=log)
    assert (row["b1_count"], row["b1_mean"]) == pytest.approx((16, np.mean(values)))
    assert "NoData" not in log.text


@pytest.mark.parametrize(
    ("limit", "data_type"),
    [(65535, gdal.GDT_UInt16), (-(2**31), gdal.GDT_Int32), (2**32 - 1, gdal.GDT_UInt32)],
)
def test_limit_of_data_type_is_nodata(tmp_path, limit, data_type):
    create_geotiff(tmp_path / "r.tif", np.array([[50, 70, limit]], float), data_type)
    assert compute_zone_row(tmp_path / "r.tif")["b1_mean"] == pytest.approx(60)


def test_code_just_outside_valid_range_is_data_with_a_warning(tmp_path):
    path, log = tmp_path / "r.tif", LogFeedback()
    create_geotiff(path, np.array([[-9999, -7000, 200]]))
    assert compute_zone_row(path, log=log)["b1_min"] == -9999
    assert "-9999 is a usual NoData value" in log.text


def test_extremes_of_band_packed_to_full_range_are_data(tmp_path):
    dataset = create_geotiff(
        tmp_path / "r.tif", np.array([[-32767, -30000, 32767]]), gdal.GDT_Int16
    )
    dataset.GetRasterBand(1).SetScale(0.001)
    dataset.GetRasterBand(1).SetOffset(32.767)
    dataset.GetRasterBand(1).SetNoDataValue(-32768)
    del dataset
    row = compute_zone_row(tmp_path / "r.tif")
    assert (row["b1_min"], row["b1_max"]) == pytest.approx((0, 65.534), abs=1e-6)


def test_real_rasters_have_no_undeclared_nodata(shared):
    paths, warnings = [*shared.glob("data/*/*.tif"), *shared.glob("data/*/*.nc")], []
    assert paths
    for path in paths:
        layer = QgsRasterLayer(str(path), path.stem)
        with Raster.from_layer(LayerInfo.from_layer(layer), warnings.append) as raster:
            window = Window(0, 0, raster.grid.row_count, raster.grid.column_count)
            assert np.isfinite(raster.read(window, range(1, raster.band_count + 1))).any()
    assert warnings == []
