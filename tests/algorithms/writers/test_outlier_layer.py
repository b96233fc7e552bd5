"""Outliers are marked above the surface, whether or not their output is requested."""

import pytest
from gis import TEMPORARY, make_points, make_scatter, read_rows
from loaded_layers import find_layer, list_visible_names, render_labels, run_and_load
from qgis.core import QgsRenderContext

XY, VALUES = make_scatter(60)


def load_surface(algorithm="idw", values=VALUES, **parameters):
    # The input's field "value" renames the outlier column of that name.
    points = make_points(XY, value=values, name=[f"S{index}" for index in range(len(XY))])
    defaults = {"FIELDS": ["value"], "UNIT": "°C", "FOLDS": 0, "PIXEL_SIZE": 1000}
    run_and_load(algorithm, INPUT=points, OUTPUT=TEMPORARY, **defaults, **parameters)


def add_fahrenheit_error():
    values = VALUES.copy()
    values[7] = round(1.8 * values[7] + 32)
    return values


@pytest.mark.parametrize("algorithm", ["idw", "temperaturemap"])
def test_excluded_outlier_is_labelled_above_surface_by_default(project, algorithm):
    values = add_fahrenheit_error()
    load_surface(algorithm, values)
    names = list_visible_names()
    assert (names[0], names[-1]) == ("Outliers (value)", "Surface (value)")
    assert render_labels(find_layer(names[0])) == [f"S7\n{values[7]:g} (excluded)"]


def test_retained_outlier_has_other_marker_and_label(project):
    values, shapes = add_fahrenheit_error(), []
    for parameters in ({}, {"SUSPECTS": "keep"}):
        load_surface(values=values, **parameters)
        layer, context = find_layer("Outliers (value)"), QgsRenderContext()
        renderer = layer.renderer()
        renderer.startRender(context, layer.fields())
        symbol = renderer.symbolForFeature(next(layer.getFeatures()), context)
        shapes.append(symbol.symbolLayer(0).properties()["name"])
        renderer.stopRender(context)
    assert shapes == ["cross2", "circle"]
    assert render_labels(layer) == [f"S7\n{values[7]:g}"]


@pytest.mark.parametrize("file_name", [TEMPORARY, "a.shp", "a.csv"])
def test_requested_outliers_are_marked_once(tmp_path, project, file_name):
    destination = file_name if file_name == TEMPORARY else str(tmp_path / file_name)
    load_surface(values=add_fahrenheit_error(), OUTPUT_SUSPECTS=destination)
    outliers, stations = project.layerTreeRoot().checkedLayers()[:2]
    assert stations.name() == "Stations"
    assert read_rows(outliers)[0]["station"] == "S7"
    assert len(render_labels(outliers)) == 1


def test_run_without_outliers_loads_no_outlier_layer(project):
    load_surface()
    assert list_visible_names() == ["Stations", "Surface (value)"]
