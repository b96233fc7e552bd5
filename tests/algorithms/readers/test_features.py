"""Point geometries, selections, filters and derived fields of an input layer."""

import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_layer,
    make_points,
    make_table,
    run_expecting_error,
    run_surface,
)
from qgis.core import (
    QgsField,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayerJoinInfo,
)
from scattered_samples import (
    VALUES,
    XY,
)


@pytest.fixture
def project():
    yield QgsProject.instance()
    QgsProject.instance().clear()


def assert_matches_reference(source, sample_slice=slice(None), **parameters):
    np.testing.assert_allclose(
        run_surface("idw", source, **parameters),
        run_surface("idw", make_points(XY[sample_slice], v=VALUES[sample_slice])),
        atol=1e-5,
    )


def test_skips_empty_geometries_and_reads_multipoints_with_z_and_m():
    geometries, log = [f"MULTIPOINT ZM(({x} {y} 5 6))" for x, y in XY.tolist()], LogFeedback()
    assert_matches_reference(
        make_layer(
            "MultiPointZM", [None, "MULTIPOINT ZM EMPTY", *geometries], v=[99, 99, *VALUES.tolist()]
        ),
        feedback=log,
    )
    assert "2 feature(s) without a location" in log.text
    multipoints = make_layer(
        "MultiPoint",
        ["MULTIPOINT((501000 5001000),(509000 5001000))", "MULTIPOINT((505000 5009000))"],
        v=[1, 5],
    )
    np.testing.assert_array_equal(
        run_surface("idw", multipoints),
        run_surface("idw", make_points(ORIGIN + [(1e3, 1e3), (9e3, 1e3), (5e3, 9e3)], v=[1, 1, 5])),
    )


def test_respects_selection_filter_and_unsaved_edits(project):
    stations = project.addMapLayer(make_points(XY, v=[500, *VALUES[1:].tolist()], n=range(60)))
    stations.selectByExpression("n >= 20")
    assert_matches_reference(
        QgsProcessingFeatureSourceDefinition(stations.id(), True), slice(20, None)
    )
    stations.setSubsetString("n < 40")
    stations.startEditing()
    stations.changeAttributeValue(1, 0, float(VALUES[0]))
    assert_matches_reference(stations, slice(40))
    stations.rollBack()


def test_reads_joined_and_virtual_fields(project):
    stations, laboratory_table = project.addMapLayers(
        [make_points(XY, n=range(60)), make_table(n=range(60), half=VALUES / 2)]
    )
    join = QgsVectorLayerJoinInfo()
    join.setJoinLayer(laboratory_table)
    join.setJoinFieldName("n")
    join.setTargetFieldName("n")
    join.setPrefix("lab_")
    stations.addJoin(join)
    virtual_field = QgsField(stations.fields()[0])
    virtual_field.setName("v")
    stations.addExpressionField("2 * lab_half", virtual_field)
    assert_matches_reference(stations)


def test_rejects_table_without_geometry_and_swapped_axes():
    assert "Create points layer from table" in run_expecting_error(
        "idw", INPUT=make_table(v=[1, 2]), FIELDS=["v"], OUTPUT=TEMPORARY
    )
    assert "axis order" in run_expecting_error(
        "idw",
        INPUT=make_points([(39, -105), (40, -104)], "EPSG:4326", v=[1, 2]),
        FIELDS=["v"],
        OUTPUT=TEMPORARY,
    )
