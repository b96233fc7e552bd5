"""Tests of the `classify` algorithm."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    read_column,
    read_raster,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from qgis.core import QgsVectorLayer


def test_class_raster_polygons_and_areas_are_consistent(tmp_path):
    values = np.array([[[1, 1, 12], [25, np.nan, 10]], [[31, 1, 1], [1, 1, 1]]])
    raster = write_raster(tmp_path / "r.tif", values, size=1000)
    result = run_algorithm(
        "classify",
        INPUT=raster,
        METHOD="manual",
        BREAKS="10;20",
        UNIT="°C",
        OUTPUT=TEMPORARY,
        OUTPUT_AREAS=TEMPORARY,
        OUTPUT_POLYGONS=tmp_path / "p.gpkg",
    )
    np.testing.assert_array_equal(
        read_raster(result["OUTPUT"]).values, [[[1, 1, 2], [3, np.nan, 2]], [[3, 1, 1], [1, 1, 1]]]
    )
    assert read_column(result["OUTPUT_AREAS"], "area_km2").tolist() == [2, 2, 1, 5, 0, 1]
    polygons = list(QgsVectorLayer(result["OUTPUT_POLYGONS"]).getFeatures())
    assert (
        [feature.geometry().area() / 1e6 for feature in polygons]
        == [feature["area_km2"] for feature in polygons]
        == [2, 2, 1, 5, 1]
    )
    assert polygons[1]["label"] == "10 to 20 °C"


def test_web_mercator_areas_are_corrected_for_distortion(tmp_path):
    raster = write_raster(tmp_path / "r.tif", [[1]], 0, 8_399_738, 1000, "EPSG:3857")  # at 60° N
    areas = run_algorithm("classify", INPUT=raster, OUTPUT_AREAS=TEMPORARY)["OUTPUT_AREAS"]
    assert read_column(areas, "area_km2").sum() == pytest.approx(0.25, rel=0.01)


def test_manual_method_requires_breaks(tmp_path):
    assert "breaks" in run_expecting_error(
        "classify", INPUT=write_raster(tmp_path / "r.tif", [[1]]), METHOD="manual", OUTPUT=TEMPORARY
    )
