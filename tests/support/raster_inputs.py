"""Test rasters, and reference measurements of zones on them."""

import numpy as np
from gis import (
    TEMPORARY,
    UTM,
    make_box,
    make_layer,
    make_points,
    read_rows,
    run_algorithm,
    run_surface,
)
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsDistanceArea,
    QgsGeometry,
)
from scattered_samples import (
    SMOOTH,
    XY,
)

SLOPED_HILL = 100 + 1500 * np.exp(-(((np.mgrid[:40, :40] - 15) / 11) ** 2).sum(axis=0))
SLOPED_HILL += np.arange(40)
FULL_EXTENT_ZONE = make_box(500_000, 5_000_000, 510_000, 5_010_000)


def compute_zone_row(raster, wkt=FULL_EXTENT_ZONE, crs=UTM, log=None, **parameters):
    """Run `zonalstatistics` on `raster` for one WKT polygon, and return its output row."""
    settings = {"STATISTICS": ["mean", "min", "max", "count", "area", "coverage"], **parameters}
    zone = make_layer("Polygon", [wkt], crs, id=[1])
    result = run_algorithm(
        "zonalstatistics", log, INPUT=zone, INPUT_RASTER=raster, OUTPUT=TEMPORARY, **settings
    )
    return read_rows(result["OUTPUT"])[0]


def create_geotiff(
    path, values, data_type=gdal.GDT_Float32, transform=(500_000, 250, 0, 5_010_000, 0, -250)
):
    """Create a GeoTIFF without a NoData value, and return the open dataset."""
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *values.shape[::-1], 1, data_type)
    if transform:
        dataset.SetGeoTransform(transform)
        dataset.SetProjection(QgsCoordinateReferenceSystem(UTM).toWkt())
    dataset.GetRasterBand(1).WriteArray(values)
    return dataset


def krige_with_dem(dem, **parameters):
    return run_surface("kriging", make_points(XY, v=SMOOTH), COVARIATES=[dem], **parameters)


def measure_ellipsoidal_area(wkt, crs):
    """Return the WGS84 area of a WKT polygon in km², as measured by `QgsDistanceArea`."""
    measure = QgsDistanceArea()
    measure.setSourceCrs(QgsCoordinateReferenceSystem(crs), QgsCoordinateTransformContext())
    measure.setEllipsoid("WGS84")
    return measure.measureArea(QgsGeometry.fromWkt(wkt).densifyByCount(300)) / 1e6
