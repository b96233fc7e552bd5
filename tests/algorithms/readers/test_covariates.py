"""Continuous covariates: NoData, scaling, units, redundancy and extrapolation."""

import numpy as np
import pytest
from gis import TEMPORARY, LogFeedback, make_points, run_expecting_error, run_surface, write_raster
from method_settings import COVARIATE_METHODS, FAST_PARAMETERS
from osgeo import gdal
from qgis.core import (
    QgsRasterLayer,
    QgsRasterRange,
)
from scattered_samples import (
    CELLS,
    ELEVATION,
    HILL,
    VALUES,
    XY,
)


@pytest.fixture
def dem(tmp_path):
    return write_raster(tmp_path / "dem.tif", HILL)


@pytest.mark.parametrize("nodata", ["declared", "undeclared", "user-defined"])
def test_points_on_nodata_are_skipped_unless_field_gives_covariate(tmp_path, nodata):
    nodata_mask = np.zeros((40, 40), bool)
    nodata_mask[:, :8] = True
    nodata_value = {"declared": np.nan, "undeclared": -9999}.get(nodata, 7777)
    path = write_raster(tmp_path / "dem.tif", np.where(nodata_mask, nodata_value, HILL))
    if nodata == "undeclared":
        dataset = gdal.Open(path, gdal.GA_Update)
        dataset.GetRasterBand(1).DeleteNoDataValue()
        del dataset
    raster = QgsRasterLayer(path, "dem")
    raster.dataProvider().setUserNoDataValue(1, [QgsRasterRange(7777, 7777)])
    stations = make_points(XY, v=VALUES - ELEVATION / 150, elev=ELEVATION)
    nodata_point_count = np.count_nonzero(XY[:, 0] < 502_000)
    raster_log, sample_slice = LogFeedback(), LogFeedback()
    np.testing.assert_array_equal(
        np.isnan(run_surface("kriging", stations, raster_log, COVARIATES=[raster])[0]), nodata_mask
    )
    run_surface("kriging", stations, sample_slice, COVARIATES=[raster], COVARIATE_FIELDS=["elev"])
    assert f"{nodata_point_count} point(s) outside covariate" in raster_log.text
    assert "at 60 locations" in sample_slice.text


def test_dem_scale_and_offset_are_applied(tmp_path, dem):
    packed_dem = write_raster(
        tmp_path / "packed.tif", ((HILL - 500) * 10).round(), data_type=gdal.GDT_Int16
    )
    dataset = gdal.Open(packed_dem, gdal.GA_Update)
    dataset.GetRasterBand(1).SetScale(0.1)
    dataset.GetRasterBand(1).SetOffset(500)
    del dataset
    stations = make_points(XY, v=VALUES - ELEVATION / 150, elev=ELEVATION)
    np.testing.assert_allclose(
        *(
            run_surface("kriging", stations, COVARIATES=[path], COVARIATE_FIELDS=["elev"])
            for path in (packed_dem, dem)
        ),
        atol=0.01,
    )


def test_rejects_covariate_fields_inconsistent_with_rasters(tmp_path, dem):
    inverted_dem = write_raster(tmp_path / "other.tif", 1500 - HILL)
    parameters = {
        "INPUT": make_points(
            XY, v=VALUES, elev=ELEVATION, feet=ELEVATION / 0.3048, other=1500 - ELEVATION
        ),
        "FIELDS": ["v"],
        "OUTPUT": TEMPORARY,
    }
    assert "same units" in run_expecting_error(
        "kriging", COVARIATES=[dem], COVARIATE_FIELDS=["feet"], **parameters
    )
    assert "same order" in run_expecting_error(
        "kriging", COVARIATES=[dem, inverted_dem], COVARIATE_FIELDS=["other", "elev"], **parameters
    )


def test_saved_model_rejects_dem_in_different_units(tmp_path, dem):
    run_surface(
        "kriging",
        make_points(XY, v=VALUES - ELEVATION / 150),
        COVARIATES=[dem],
        OUTPUT_MODEL=tmp_path / "m.json",
    )
    dem_in_feet = write_raster(tmp_path / "feet.tif", HILL / 0.3048)
    assert "same units" in run_expecting_error(
        "predictraster", MODEL=tmp_path / "m.json", COVARIATES=[dem_in_feet], OUTPUT=TEMPORARY
    )


@pytest.mark.parametrize("method", COVARIATE_METHODS)
def test_constant_and_collinear_covariates_are_dropped(tmp_path, dem, method):
    constant = write_raster(tmp_path / "flat.tif", 0 * HILL + 3)
    collinear = write_raster(tmp_path / "twin.tif", 2 * HILL)
    stations, log = make_points(XY, v=VALUES - ELEVATION / 150), LogFeedback()
    np.testing.assert_allclose(
        run_surface(
            method, stations, log, COVARIATES=[dem, constant, collinear], **FAST_PARAMETERS[method]
        ),
        run_surface(method, stations, COVARIATES=[dem], **FAST_PARAMETERS[method]),
        atol=1e-4,
    )
    assert log.text.count("was dropped") == 2


@pytest.mark.parametrize("method", COVARIATE_METHODS)
def test_temperature_extrapolates_below_zero_above_highest_station(tmp_path, method):
    elevations = HILL + np.random.default_rng(0).uniform(0, 600, HILL.shape)
    station_elevation, elevations[0, 0] = elevations[CELLS], 5500
    surface = run_surface(
        method,
        make_points(XY, v=VALUES - 0.0065 * station_elevation, elev=station_elevation),
        COVARIATE_FIELDS=["elev"],
        COVARIATES=[write_raster(tmp_path / "dem.tif", elevations)],
        **FAST_PARAMETERS[method],
    )
    assert -20 < surface[0, 0, 0] < 0
