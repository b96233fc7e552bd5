"""Raster time series are written, loaded with a style, and read back by other algorithms."""

import numpy as np
import pandas as pd
import pytest
from gis import (
    TEMPORARY,
    UTM,
    LogFeedback,
    make_layer,
    processing,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
)
from netcdf_inputs import (
    DATES,
    GRID_PARAMETERS,
    HALF_EXTENTS,
    ZONES,
    interpolate_series,
    make_station_series,
)
from qgis.core import (
    Qgis,
    QgsDateTimeRange,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProcessingContext,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QDateTime, QSize, Qt

from fuzzysurface.algorithms.writers.raster import create_raster_writer
from fuzzysurface.core.raster import grid as grid_module
from fuzzysurface.core.raster.grid import Grid, Window


def run_and_load_rasters(path, **parameters):
    """Run IDW as the dialog does and return the loaded raster layers, keyed by name suffix."""
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    run_parameters = {
        "INPUT": make_station_series(DATES),
        "TIME_FIELD": "when",
        **GRID_PARAMETERS,
        **parameters,
    }
    run_parameters["OUTPUT"] = str(path)
    processing.runAndLoadResults("fuzzysurface:idw", run_parameters, context=context)
    project = QgsProject.instance()
    rasters = [
        layer for layer in project.layerTreeRoot().layerOrder() if isinstance(layer, QgsRasterLayer)
    ]
    layers_by_name = {
        layer.name().split(": ")[-1]: project.takeMapLayer(layer) for layer in rasters
    }
    project.clear()
    return layers_by_name


def render_pixel(layer, day):
    """Render `layer` at 20 x 20 pixels for the date `day` and return the RGB of pixel (7, 7)."""
    settings, start = QgsMapSettings(), QDateTime.fromString(f"{day}T00:00:00Z", Qt.ISODate)
    settings.setLayers([layer])
    settings.setExtent(layer.extent())
    settings.setOutputSize(QSize(20, 20))
    settings.setIsTemporal(True)
    settings.setTemporalRange(QgsDateTimeRange(start, start.addDays(1), True, False))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    return job.renderedImage().pixelColor(7, 7).getRgb()[:3]


def test_variables_load_as_layers_with_separate_legends(tmp_path):
    layers = run_and_load_rasters(tmp_path / "both.nc", FIELDS=["t", "u"])
    assert list(layers) == [
        *(f"{name}_{day}" for name in "tu" for day in DATES),
        "t (all bands)",
        "u (all bands)",
    ]
    positive_layer, negative_layer = (layers[f"{name}_{DATES[1]}"] for name in "tu")
    assert positive_layer.renderer().usesBands() == negative_layer.renderer().usesBands() == [1]
    assert positive_layer.crs().authid() == negative_layer.crs().authid() == UTM
    assert (
        positive_layer.renderer().classificationMin()
        > 0
        > negative_layer.renderer().classificationMax()
    )
    areas = run_algorithm("classify", INPUT=negative_layer, OUTPUT_AREAS=TEMPORARY)["OUTPUT_AREAS"]
    assert read_rows(areas)[0]["band"] == f"u_{DATES[1]}"


@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_temporal_controller_selects_band_with_shared_legend(tmp_path, suffix):
    path = tmp_path / f"t.{suffix}"
    days = [str(day) for day in np.arange("2008-02-04", "2008-03-01", dtype="M8[D]")]
    (layer,) = run_and_load_rasters(path, FIELDS=["t"], INPUT=make_station_series(days)).values()
    if Qgis.QGIS_VERSION_INT < 33800:
        assert not layer.temporalProperties().isActive()
        return
    # QGIS restores the time ranges from the style file but leaves them inactive.
    reopened_layer = QgsRasterLayer(str(path))
    reopened_layer.temporalProperties().setIsActive(True)
    for candidate_layer in (layer, reopened_layer):
        for day, values in list(zip(days, read_raster(path).values))[::5]:
            expected = candidate_layer.renderer().shader().shade(values[7, 7])[1:4]
            assert render_pixel(candidate_layer, day) == pytest.approx(expected, abs=2)
        assert render_pixel(candidate_layer, "2008-03-01") == (255, 255, 255)


@pytest.mark.parametrize("suffix", ["gpkg", "csv", "shp", "xlsx", "geojson"])
def test_long_zonal_table_of_series_matches_wide_table(tmp_path, suffix):
    parameters = {"INPUT": ZONES, "INPUT_RASTER": interpolate_series(TEMPORARY, FIELDS=["t", "u"])}
    wide_rows = read_rows(
        run_algorithm("zonalstatistics", OUTPUT=TEMPORARY, **parameters)["OUTPUT"]
    )
    path = run_algorithm(
        "zonalstatistics", LAYOUT="long", OUTPUT=tmp_path / f"z.{suffix}", **parameters
    )["OUTPUT"]
    long_rows = read_rows(path)
    assert [row["name"] for row in long_rows] == ["west"] * 3 + ["east"] * 3
    for variable in "tu":
        expected = [zone[f"{variable}_{day}_mean"] for zone in wide_rows for day in DATES]
        assert read_column(path, f"{variable}_mean") == pytest.approx(expected)
    if suffix in ("gpkg", "shp"):
        assert (long_rows[1]["time"], long_rows[1]["date"]) == ("2008-02-29", QDate(2008, 2, 29))
        assert QgsVectorLayer(path).isSpatial() == (suffix == "shp")


@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_series_larger_than_band_batch_is_read_completely(tmp_path, suffix):
    names = pd.date_range("2000-01-01", periods=700).strftime("%Y-%m-%d").tolist()
    values = np.add.outer(np.arange(700) - 9.5, np.arange(400).reshape(20, 20) / 400)
    path = tmp_path / f"s.{suffix}"
    grid = Grid.from_bounds((500_000, 5_000_000, 510_000, 5_010_000), 500)
    with create_raster_writer(path, grid, names) as writer:
        writer.write(Window(0, 0, 20, 20), values.astype(np.float32))
    log = LogFeedback()
    parameters = {"INPUT": ZONES, "INPUT_RASTER": path, "OUTPUT": tmp_path / "z.gpkg"}
    table = run_algorithm(
        "zonalstatistics", log, STATISTICS=["mean", "max", "median"], **parameters
    )["OUTPUT"]
    assert "long table" in log.text
    assert len(log.text) < 300
    west_values = values[..., :10].reshape(700, -1)
    np.testing.assert_allclose(
        read_column(table, "mean")[:700], west_values.mean(axis=1), atol=1e-3
    )
    np.testing.assert_allclose(
        read_column(table, "median")[:700], np.median(west_values, axis=1), atol=0.03
    )
    result = run_algorithm("classify", INPUT=path, BREAKS="300.25", OUTPUT=tmp_path / f"c.{suffix}")
    np.testing.assert_array_equal(read_raster(result["OUTPUT"]).values, 1 + (values >= 300.25))


@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_small_tiles_produce_same_series(tmp_path, monkeypatch, suffix):
    parameters = {"PIXEL_SIZE": 250, "MASK": make_layer("Polygon", HALF_EXTENTS[1:])}
    expected = read_raster(interpolate_series(TEMPORARY, **parameters)).values
    monkeypatch.setattr(grid_module, "TILE_SIZE", 16)
    actual = read_raster(interpolate_series(tmp_path / f"t.{suffix}", **parameters)).values
    np.testing.assert_allclose(actual, expected, atol=1e-4)
