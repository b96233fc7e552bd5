"""The kind of a raster band, according to its metadata."""

import numpy as np
import pytest
from gis import run_algorithm, write_raster
from osgeo import gdal

from fuzzysurface.algorithms.readers.raster import Raster
from fuzzysurface.algorithms.readers.raster_categories import has_colour_table, read_declared_kind
from fuzzysurface.core.data.variables import CATEGORICAL, CONTINUOUS

CODES = np.kron([[1, 2], [3, 1]], np.ones((5, 5)))


def set_attribute_table(band, column_type, table_type=gdal.GRTT_THEMATIC):
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Attribute", column_type, gdal.GFU_Generic)
    table.SetTableType(table_type)
    for row in range(3):
        table.SetValueAsInt(row, 0, row + 1)
        table.SetValueAsString(row, 1, "7")
    band.SetDefaultRAT(table)


def set_flags(band, unit=""):
    band.SetMetadataItem("flag_values", "{1,2,3}")
    band.SetUnitType(unit)


def open_edited_raster(directory, edit_band):
    path = write_raster(directory / "codes.tif", CODES, nodata=0, data_type=gdal.GDT_Byte)
    dataset = gdal.Open(path, gdal.GA_Update)
    edit_band(dataset.GetRasterBand(1))
    del dataset
    return Raster(path, "codes", "")


@pytest.mark.parametrize(
    ("edit_band", "expected"),
    [
        (lambda band: None, None),
        (lambda band: band.SetCategoryNames(["", "clay", "sand", "peat"]), CATEGORICAL),
        (lambda band: set_attribute_table(band, gdal.GFT_String), CATEGORICAL),
        (lambda band: set_attribute_table(band, gdal.GFT_Integer), None),
        (lambda band: set_attribute_table(band, gdal.GFT_String, gdal.GRTT_ATHEMATIC), None),
        (lambda band: set_flags(band, "1"), CATEGORICAL),
        (lambda band: set_flags(band, "%"), CONTINUOUS),
        (lambda band: band.SetUnitType("metre"), CONTINUOUS),
        (lambda band: band.SetUnitType("class"), None),
        (lambda band: band.SetScale(0.1), CONTINUOUS),
        (lambda band: band.SetOffset(100), CONTINUOUS),
    ],
)
def test_kind_is_read_from_metadata(edit_band, expected, tmp_path):
    with open_edited_raster(tmp_path, edit_band) as raster:
        assert read_declared_kind(raster, 1) == expected
        assert not has_colour_table(raster, 1)


def test_colour_table_does_not_declare_kind(tmp_path):
    colours = gdal.ColorTable()
    colours.CreateColorRamp(0, (255, 255, 255), 100, (0, 90, 0))
    with open_edited_raster(tmp_path, lambda band: band.SetColorTable(colours)) as raster:
        assert has_colour_table(raster, 1)
        assert read_declared_kind(raster, 1) is None


@pytest.mark.parametrize("extension", ["tif", "nc"])
def test_classified_output_is_categorical(extension, tmp_path):
    surface = write_raster(tmp_path / "surface.tif", np.arange(100).reshape(10, 10))
    path = str(tmp_path / f"classes.{extension}")
    run_algorithm("classify", INPUT=surface, UNIT="m", OUTPUT=path)
    with Raster(path, "classes", "") as raster:
        assert read_declared_kind(raster, 1) == CATEGORICAL
