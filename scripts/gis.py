"""Create and read QGIS layers in tests and benchmarks."""

import importlib
from types import SimpleNamespace

import numpy as np
import session
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QVariant

session.start()
processing = importlib.import_module("processing")

UTM = "EPSG:32633"
ORIGIN = np.array([500_000.0, 5_000_000.0])
EXTENT = f"500000,510000,5000000,5010000 [{UTM}]"
TEMPORARY = "TEMPORARY_OUTPUT"
run_algorithm = session.run_algorithm


class LogFeedback(QgsProcessingFeedback):
    """Feedback that appends all messages, warnings and errors to `text`."""

    def __init__(self):
        super().__init__()
        self.text = ""

    def pushInfo(self, line):
        self.text += line + "\n"

    pushWarning = pushInfo

    def reportError(self, line, fatal=False):
        self.pushInfo(line)


def make_layer(geometry_type, geometries, crs=UTM, **columns):
    """Return a memory layer of WKT `geometries`. A column with any string becomes a text field."""
    layer = QgsVectorLayer(geometry_type, "samples", "memory")
    layer.setCrs(QgsCoordinateReferenceSystem(crs))
    columns = {
        name: values.tolist() if isinstance(values, np.ndarray) else list(values)
        for name, values in columns.items()
    }
    field_types = [
        "string" if any(isinstance(value, str) for value in values) else "double"
        for values in columns.values()
    ]
    template = QgsVectorLayer(
        "None?" + "&".join(f"field=f{i}:{field_type}" for i, field_type in enumerate(field_types)),
        "",
        "memory",
    )
    fields = list(template.fields())
    for field, name in zip(fields, columns):
        field.setName(name)
    layer.dataProvider().addAttributes(fields)
    layer.updateFields()
    features = [QgsFeature() for _ in geometries]
    for index, (feature, wkt) in enumerate(zip(features, geometries)):
        feature.setGeometry(QgsGeometry.fromWkt(wkt or ""))
        feature.setAttributes([values[index] for values in columns.values()])
    assert layer.dataProvider().addFeatures(features)[0] or not features
    return layer


def make_points(xy, crs=UTM, **columns):
    return make_layer(
        "Point", [f"POINT({x!r} {y!r})" for x, y in np.asarray(xy, float).tolist()], crs, **columns
    )


def make_table(**columns):
    return make_layer("None", [None] * len(next(iter(columns.values()))), "", **columns)


def make_box(west, south, east, north):
    return f"POLYGON(({west} {south},{east} {south},{east} {north},{west} {north},{west} {south}))"


def make_scatter(point_count=60, seed=0):
    """Return random coordinates in `EXTENT`, and the values of a smooth field there."""
    xy = np.random.default_rng(seed).uniform(0, 10_000, (point_count, 2))
    return xy + ORIGIN, np.round(20 + 3 * np.sin(xy[:, 0] / 2000) + xy[:, 1] / 2500, 3)


def reproject_xy(xy, source_crs, target_crs):
    crs = QgsCoordinateReferenceSystem
    transform = QgsCoordinateTransform(crs(source_crs), crs(target_crs), QgsProject.instance())
    return np.array(
        [tuple(transform.transform(QgsPointXY(*p))) for p in np.asarray(xy, float).tolist()]
    )


def write_raster(
    path,
    values,
    west=500_000,
    north=5_010_000,
    size=250,
    crs=UTM,
    nodata=-9999,
    data_type=gdal.GDT_Float32,
):
    """Write a GeoTIFF with cell size `size`, storing NaN as `nodata`, and return its path."""
    values = np.asarray(values, float).reshape(-1, *np.shape(values)[-2:])
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), *values.shape[::-1], data_type)
    dataset.SetGeoTransform((west, size, 0, north, 0, -size))
    dataset.SetProjection(QgsCoordinateReferenceSystem(crs).toWkt())
    for band_number, band in enumerate(values, 1):
        dataset.GetRasterBand(band_number).SetNoDataValue(nodata)
        dataset.GetRasterBand(band_number).WriteArray(np.where(np.isnan(band), nodata, band))
    return str(path)


def read_raster(path):
    """Return values (bands, rows, columns; NoData as NaN), band names and georeferencing."""
    dataset = gdal.Open(str(path))
    bands = [dataset.GetRasterBand(index + 1) for index in range(dataset.RasterCount)]
    raw_values = np.array([band.ReadAsArray() for band in bands], float)
    assert np.isfinite(raw_values).all()
    transform = dataset.GetGeoTransform()
    return SimpleNamespace(
        values=np.where(raw_values == bands[0].GetNoDataValue(), np.nan, raw_values),
        names=[band.GetDescription() for band in bands],
        transform=transform,
        x=transform[0] + transform[1] * (np.arange(raw_values.shape[2]) + 0.5),
        y=transform[3] + transform[5] * (np.arange(raw_values.shape[1]) + 0.5),
    )


def run_surface(algorithm, layer, feedback=None, **parameters):
    """Interpolate field `v` on a small grid, and return the values (bands, rows, columns)."""
    defaults = {"FIELDS": ["v"], "FOLDS": 0, "OUTPUT": TEMPORARY}
    if "COVARIATES" not in parameters:
        defaults.update(EXTENT=EXTENT, PIXEL_SIZE=250, TARGET_CRS=UTM)
    return read_raster(
        run_algorithm(algorithm, feedback, INPUT=layer, **{**defaults, **parameters})["OUTPUT"]
    ).values


def read_rows(output):
    """Return the attributes of a layer or file as dictionaries, with NULL as None."""
    layer = QgsVectorLayer(str(output)) if not isinstance(output, QgsVectorLayer) else output
    names = layer.fields().names()
    return [
        {
            name: None if isinstance(value, QVariant) else value
            for name, value in zip(names, feature.attributes())
        }
        for feature in layer.getFeatures()
    ]


def read_column(output, name):
    return np.array([row[name] for row in read_rows(output)], float)


def run_expecting_error(algorithm, **parameters):
    """Assert that `algorithm` fails without a traceback, and return its error message."""
    log = LogFeedback()
    try:
        run_algorithm(algorithm, log, **parameters)
    except QgsProcessingException as error:
        message = str(error)
    else:
        raise AssertionError(f"{algorithm} did not raise QgsProcessingException")
    assert "Traceback" not in message + log.text, message
    return message
