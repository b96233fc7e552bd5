"""Legends, order and visibility of the result layers that are loaded into a project."""

import numpy as np
import pytest
from gis import EXTENT, TEMPORARY, UTM, make_points, make_scatter, processing, write_raster
from qgis.core import QgsRasterLayer

from fuzzysurface.ui.styles.layers import apply_style
from fuzzysurface.ui.styles.qml import build_surface_style


def test_value_on_class_break_is_rendered_in_upper_class(tmp_path):
    """The renderer must use the same intervals as the table of class areas."""
    raster = QgsRasterLayer(write_raster(tmp_path / "a.tif", np.zeros((2, 2))))
    apply_style(raster, build_surface_style("temperature", (-5, 0, 0.1, 5), "°C"))
    colours = [colour.getRgb()[:3] for _, colour in raster.renderer().legendSymbologyItems()]
    shade = raster.renderer().shader().shade
    values = np.float32([-99, -0.001, 0, 0.1, 99]).tolist()
    assert [colours.index(shade(value)[1:4]) for value in values] == [0, 0, 1, 2, 2]


def test_temperature_map_layers_are_restored_from_saved_project(tmp_path, project, country):
    extensions = {"": "tif", "_MEANS": "tif", "_CONTOURS": "gpkg", "_ERROR": "tif"}
    parameters = {
        f"OUTPUT{suffix}": str(tmp_path / f"a{suffix}.{extension}")
        for suffix, extension in extensions.items()
    }
    parameters |= {"INPUT": country["stations"], "FIELDS": ["jun", "jul", "aug"], "METHOD": "idw"}
    parameters |= {"COVARIATES": [country["dem"]], "ZONES": country["provinces"], "FOLDS": 0}
    processing.runAndLoadResults("fuzzysurface:temperaturemap", parameters | {"PIXEL_SIZE": 6000})

    def list_visible_layers():
        layers = project.layerTreeRoot().checkedLayers()
        assert all(layer.isValid() for layer in project.mapLayers().values())
        return [(layer.name().split(": ")[-1], layer.renderer().type()) for layer in layers]

    overlays = [("Stations", "singleSymbol"), ("Zones", "singleSymbol"), ("Relief", "hillshade")]
    assert list_visible_layers() == [
        *overlays,
        ("June", "RuleRenderer"),
        ("June", "singlebandpseudocolor"),
    ]
    assert project.write(str(tmp_path / "a.qgs"))
    project.clear()
    assert project.read(str(tmp_path / "a.qgs"))
    project.layerTreeRoot().findGroup("August").setItemVisibilityChecked(True)
    assert list_visible_layers() == [
        *overlays,
        ("August", "RuleRenderer"),
        ("August", "singlebandpseudocolor"),
    ]
    *_, contours, surface = project.layerTreeRoot().checkedLayers()
    assert surface.bandCount() == 1
    assert surface.bandName(1).endswith("aug")
    assert contours.labelsEnabled()
    assert '"band_no" = 3' in contours.renderer().rootRule().children()[0].filterExpression()


def test_geotiff_variables_load_as_layers_with_separate_legends(project):
    xy, values = make_scatter(30)
    samples = make_points(xy, cd=values / 10, zn=values * 10)
    parameters = {"INPUT": samples, "FIELDS": ["cd", "zn"], "OUTPUT": TEMPORARY, "FOLDS": 0}
    parameters |= {"EXTENT": EXTENT, "PIXEL_SIZE": 250, "TARGET_CRS": UTM}
    processing.runAndLoadResults("fuzzysurface:idw", parameters)
    points, cadmium, zinc, _ = project.layerTreeRoot().layerOrder()
    assert (points.name(), points.featureCount()) == ("Samples", len(xy))
    assert cadmium.renderer().classificationMax() < 3 < 100 < zinc.renderer().classificationMin()
    assert project.layerTreeRoot().checkedLayers() == [points, cadmium]


@pytest.mark.parametrize("extension", ["tif", "nc"])
def test_terrain_covariates_load_with_separate_legends(tmp_path, project, country, extension):
    parameters = {"INPUT": country["dem"], "OUTPUT": str(tmp_path / f"a.{extension}")}
    processing.runAndLoadResults("fuzzysurface:terraincovariates", parameters)
    _, elevation, sea_distance, _ = (
        layer.renderer() for layer in project.layerTreeRoot().layerOrder()
    )
    assert elevation.usesBands() == sea_distance.usesBands() == [1]
    assert sea_distance.classificationMax() < 200 < 2000 < elevation.classificationMax()
