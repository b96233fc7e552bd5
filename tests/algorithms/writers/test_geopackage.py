"""Layers are added to a GeoPackage atomically, and its other contents are preserved."""

import itertools
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import pytest
from gis import (
    LogFeedback,
    make_layer,
    make_points,
    make_scatter,
    processing,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from osgeo import gdal, ogr
from output_checks import (
    add_layer,
    count_layer_rows,
    format_geopackage_uri,
    make_output_definition,
    read_layers,
    run_expecting_early_error,
)
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRemappingSinkDefinition,
    QgsVectorLayer,
)

from fuzzysurface.algorithms.writers import geopackage

XY, VALUES = make_scatter(40)
STATIONS = make_points(XY, v=VALUES)
OUTPUT_FORMATTERS = {
    "dialog": format_geopackage_uri,
    "option": lambda path, name: make_output_definition(path, layerName=name),
    "source": lambda path, name: f"{path}|layername={name}",
}


@pytest.fixture
def geopackage_path(tmp_path):
    """A GeoPackage with the layers 'z' (40 rows) and 'other' (5 rows)."""
    add_layer(STATIONS, tmp_path / "p.gpkg", "z")
    add_layer(make_points(XY[:5], w=VALUES[:5]), tmp_path / "p.gpkg", "other")
    return tmp_path / "p.gpkg"


@pytest.fixture
def dem(tmp_path):
    return write_raster(tmp_path / "dem.tif", np.arange(100).reshape(10, 10), size=1000)


@pytest.fixture
def project():
    yield QgsProject.instance()
    QgsProject.instance().clear()


def make_residual_parameters(source, output):
    return {"INPUT": source, "FIELDS": ["v"], "FOLDS": 2, "OUTPUT_RESIDUALS": output}


def make_classify_parameters(dem, polygons, areas):
    return {"INPUT": dem, "BREAKS": "30; 60", "OUTPUT_POLYGONS": polygons, "OUTPUT_AREAS": areas}


@contextmanager
def open_external_connection(path, *statements):
    """Execute `statements` on `path` in a subprocess whose connection stays open until exit."""
    script = (
        "import sqlite3, sys\n"
        "connection = sqlite3.connect(sys.argv[1], isolation_level=None)\n"
        "for statement in sys.argv[2:]: connection.execute(statement).fetchall()\n"
        "print(flush=True); sys.stdin.read(); connection.close()"
    )
    command = [sys.executable, "-c", script, str(path), *statements]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


def assert_database_integrity(path, layer_name):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        indexed_row_count = connection.execute(
            f"SELECT count(*) FROM rtree_{layer_name}_geom"
        ).fetchone()
        assert (
            indexed_row_count == connection.execute(f"SELECT count(*) FROM {layer_name}").fetchone()
        )


@pytest.mark.parametrize("format_output", OUTPUT_FORMATTERS.values(), ids=OUTPUT_FORMATTERS)
def test_overwriting_input_layer_is_rejected(geopackage_path, tmp_path, format_output):
    training_result = run_algorithm(
        "idw", INPUT=STATIONS, FIELDS=["v"], OUTPUT_MODEL=tmp_path / "m.json"
    )
    for source in (
        f"{geopackage_path}|layername=z",
        f"{geopackage_path}|layerid=0",
        str(geopackage_path),
    ):
        parameters = {
            "MODEL": training_result["OUTPUT_MODEL"],
            "INPUT": source,
            "OUTPUT": format_output(geopackage_path, "z"),
        }
        assert "input INPUT" in run_expecting_early_error(tmp_path, "predictfeatures", **parameters)
        parameters = make_residual_parameters(source, format_output(geopackage_path, "Z"))
        assert "input INPUT" in run_expecting_early_error(tmp_path, "idw", **parameters)
    assert count_layer_rows(geopackage_path) == {"z": 40, "other": 5}


@pytest.mark.parametrize("format_output", OUTPUT_FORMATTERS.values(), ids=OUTPUT_FORMATTERS)
def test_layer_is_added_to_input_file_and_replaced_on_rerun(
    geopackage_path, tmp_path, format_output
):
    initial_layers = read_layers(geopackage_path)
    for _ in range(2):
        output_uri = run_algorithm(
            "idw",
            **make_residual_parameters(
                f"{geopackage_path}|layername=z", format_output(geopackage_path, "res")
            ),
        )["OUTPUT_RESIDUALS"]
        assert output_uri == f"{geopackage_path}|layername=res"
        assert [row["observed"] for row in read_rows(output_uri)] == VALUES.tolist()
        assert QgsVectorLayer(output_uri).crs() == STATIONS.crs()
        assert read_layers(geopackage_path) == {
            **initial_layers,
            "res": read_layers(geopackage_path)["res"],
        }
    assert_database_integrity(geopackage_path, "res")
    assert not [*tmp_path.glob("*.qml"), *tmp_path.glob(".*")]


def test_path_without_layer_name_preserves_other_layers(geopackage_path, tmp_path):
    assert (
        run_algorithm("idw", **make_residual_parameters(STATIONS, geopackage_path))[
            "OUTPUT_RESIDUALS"
        ]
        == f"{geopackage_path}|layername=p"
    )
    assert count_layer_rows(geopackage_path) == {"z": 40, "other": 5, "p": 40}
    single_layer_path = tmp_path / "single.gpkg"
    for row_count in (40, 30):
        source = make_points(XY[:row_count], v=VALUES[:row_count])
        assert run_algorithm("idw", **make_residual_parameters(source, single_layer_path))[
            "OUTPUT_RESIDUALS"
        ] == str(single_layer_path)
        assert count_layer_rows(single_layer_path) == {"single": row_count}
    layer = QgsVectorLayer(str(single_layer_path))
    assert layer.renderer().type() == "graduatedSymbol"


@pytest.mark.parametrize("format_output", OUTPUT_FORMATTERS.values(), ids=OUTPUT_FORMATTERS)
@pytest.mark.parametrize("name", ["p.gpkg", "new.gpkg", "new.sqlite"])
def test_two_outputs_share_file_only_with_distinct_layer_names(
    geopackage_path, dem, tmp_path, format_output, name
):
    path = tmp_path / name
    for _ in range(2):
        result = run_algorithm(
            "classify",
            **make_classify_parameters(
                dem, format_output(path, "Shapes"), format_output(path, "areas")
            ),
        )
        assert (
            len(read_rows(result["OUTPUT_AREAS"])) == len(read_rows(result["OUTPUT_POLYGONS"])) == 3
        )
        assert QgsVectorLayer(result["OUTPUT_POLYGONS"]).crs() == STATIONS.crs()
    assert count_layer_rows(geopackage_path).items() >= {"z": 40, "other": 5}.items()
    parameters = make_classify_parameters(dem, format_output(path, "a"), format_output(path, "A"))
    assert "output OUTPUT_POLYGONS" in run_expecting_early_error(tmp_path, "classify", **parameters)


def test_layers_in_same_file_are_loaded_and_styled(dem, tmp_path, project):
    path, context = tmp_path / "a.gpkg", QgsProcessingContext()
    context.setProject(project)
    parameters = make_classify_parameters(
        dem,
        *(make_output_definition(path, project, layerName=name) for name in ("shapes", "areas")),
    )
    processing.runAndLoadResults("fuzzysurface:classify", parameters, context=context)
    layers_by_source = {layer.source(): layer for layer in project.mapLayers().values()}
    assert set(layers_by_source) == {f"{path}|layername=shapes", f"{path}|layername=areas"}
    assert layers_by_source[f"{path}|layername=shapes"].renderer().type() == "categorizedSymbol"


def test_spatialite_tables_are_added_and_input_table_is_protected(dem, tmp_path):
    path = tmp_path / "a.db"
    ogr.GetDriverByName("SQLite").CreateDataSource(str(path), ["SPATIALITE=YES"])
    uri = f"dbname='{path}' table=\"{{}}\" (geometry)"
    for name in ("first", "second", "second"):
        run_algorithm("idw", **make_residual_parameters(STATIONS, "spatialite:" + uri.format(name)))
    source = QgsVectorLayer(uri.format("second"), "", "spatialite")
    assert source.featureCount() == 40
    parameters = make_residual_parameters(source, "spatialite:" + uri.format("second"))
    assert "input INPUT" in run_expecting_early_error(tmp_path, "idw", **parameters)
    assert count_layer_rows(path) == {"first": 40, "second": 40}


def test_write_to_open_geopackage_preserves_wal_and_unsaved_edits(geopackage_path, project):
    edited_layer = project.addMapLayer(
        QgsVectorLayer(f"{geopackage_path}|layername=other", "Wells")
    )
    edited_layer.startEditing()
    assert edited_layer.dataProvider().changeAttributeValues({1: {1: -5.0}})
    wal_path = geopackage_path.with_name("p.gpkg-wal")
    assert wal_path.stat().st_size > 0
    edited_layer.changeAttributeValue(2, 1, -6.0)
    assert "'Wells'" in run_expecting_error(
        "idw", **make_residual_parameters(STATIONS, format_geopackage_uri(geopackage_path, "other"))
    )
    run_algorithm("idw", **make_residual_parameters(STATIONS, geopackage_path))
    # If the run released this process's file locks, the subprocess would delete the active WAL.
    with open_external_connection(geopackage_path, "SELECT * FROM p"):
        pass
    assert wal_path.exists()
    assert edited_layer.commitChanges()
    project.clear()
    assert count_layer_rows(geopackage_path) == {"z": 40, "other": 5, "p": 40}
    assert [row["w"] for row in read_rows(f"{geopackage_path}|layername=other")][:2] == [-5, -6]


def test_rasters_views_and_system_tables_are_protected(geopackage_path, dem, tmp_path):
    options = ["APPEND_SUBDATASET=YES", "RASTER_TABLE=elevation"]
    gdal.Translate(str(geopackage_path), dem, format="GPKG", creationOptions=options)
    create_view = "CREATE VIEW high AS SELECT * FROM z WHERE v > 20"
    register_view = (
        "INSERT INTO gpkg_contents (table_name, data_type) VALUES ('high', 'attributes')"
    )
    with open_external_connection(geopackage_path, create_view, register_view):
        pass
    for name in ("elevation", "high", "gpkg_contents"):
        parameters = make_residual_parameters(
            STATIONS, format_geopackage_uri(geopackage_path, name)
        )
        assert "another layer name" in run_expecting_early_error(tmp_path, "idw", **parameters)
    parameters = {"INPUT": f"{geopackage_path}|layername=high", "FIELD": "v", "PREDICTORS": ["fid"]}
    message = run_expecting_early_error(
        tmp_path, "traintable", OUTPUT=format_geopackage_uri(geopackage_path, "z"), **parameters
    )
    assert "input INPUT" in message
    raster_uri = f"GPKG:{geopackage_path}:elevation"
    for _ in range(2):
        run_algorithm(
            "classify",
            INPUT=QgsRasterLayer(raster_uri),
            OUTPUT_AREAS=format_geopackage_uri(geopackage_path, "areas"),
        )
    np.testing.assert_array_equal(read_raster(raster_uri).values, read_raster(dem).values)


def test_layer_is_added_to_file_without_vector_layers(dem, tmp_path):
    empty_path, raster_path = tmp_path / "empty.gpkg", tmp_path / "raster.gpkg"
    ogr.GetDriverByName("GPKG").CreateDataSource(str(empty_path))
    gdal.Translate(str(raster_path), dem, creationOptions=["RASTER_TABLE=elevation"])
    for path in (empty_path, raster_path):
        assert (
            len(
                read_rows(
                    run_algorithm("idw", **make_residual_parameters(STATIONS, path))[
                        "OUTPUT_RESIDUALS"
                    ]
                )
            )
            == 40
        )
    np.testing.assert_array_equal(read_raster(raster_path).values, read_raster(dem).values)


def test_added_layer_preserves_null_values_and_geometries(geopackage_path, dem):
    square = "POLYGON((500000 5000000,505000 5000000,505000 5005000,500000 5000000))"
    zones = make_layer("Polygon", [square, None, square], name=["a", None, "c"])
    output_uri = run_algorithm(
        "zonalstatistics", INPUT=zones, INPUT_RASTER=dem, OUTPUT=geopackage_path
    )["OUTPUT"]
    layer = QgsVectorLayer(output_uri)
    assert [feature.geometry().isEmpty() for feature in layer.getFeatures()] == [False, True, False]
    assert (read_rows(output_uri)[1]["name"], read_rows(output_uri)[1]["b1_mean"]) == (None, None)


def test_replacing_multilayer_or_corrupt_file_is_rejected(geopackage_path, dem, tmp_path):
    workbook = ogr.GetDriverByName("XLSX").CreateDataSource(str(tmp_path / "a.xlsx"))
    source = ogr.Open(str(geopackage_path))
    for layer in source:
        workbook.CopyLayer(layer, layer.GetName())
    del workbook
    parameters = {"INPUT": dem, "OUTPUT_AREAS": tmp_path / "a.xlsx"}
    assert "every layer or sheet" in run_expecting_early_error(tmp_path, "classify", **parameters)
    parameters = {"INPUT": STATIONS, "FIELDS": ["v"], "OUTPUT_MODEL": geopackage_path}
    assert "every layer or sheet" in run_expecting_early_error(tmp_path, "idw", **parameters)
    (tmp_path / "truncated.gpkg").write_bytes(geopackage_path.read_bytes()[:5000])
    parameters = make_residual_parameters(STATIONS, tmp_path / "truncated.gpkg")
    assert "Cannot add" in run_expecting_early_error(tmp_path, "idw", **parameters)


def test_appending_to_layer_is_rejected(geopackage_path, tmp_path):
    output = make_output_definition(format_geopackage_uri(geopackage_path, "other"))
    output.setRemappingDefinition(QgsRemappingSinkDefinition())
    assert "appended" in run_expecting_early_error(
        tmp_path, "idw", **make_residual_parameters(STATIONS, output)
    )


@pytest.mark.slow
def test_file_locked_by_another_process_is_rejected(geopackage_path, tmp_path):
    with open_external_connection(geopackage_path, "BEGIN IMMEDIATE"):
        message = run_expecting_early_error(
            tmp_path,
            "idw",
            **make_residual_parameters(STATIONS, format_geopackage_uri(geopackage_path, "res")),
        )
    assert "locked" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["other", "new"])
def test_failed_final_commit_rolls_back_all_outputs(geopackage_path, dem, tmp_path, name):
    second_path = tmp_path / "second.gpkg"
    second_path.write_bytes(geopackage_path.read_bytes())
    (tmp_path / "classes.tif").write_text("original")
    initial_layers = read_layers(geopackage_path)
    parameters = make_classify_parameters(
        dem,
        format_geopackage_uri(geopackage_path, name),
        format_geopackage_uri(second_path, "other"),
    )
    log, readers = LogFeedback(), []
    with ExitStack() as stack:
        # A read lock acquired during the run allows BEGIN but blocks COMMIT.
        reader = open_external_connection(second_path, "BEGIN", "SELECT * FROM z")
        log.progressChanged.connect(
            lambda _: readers or readers.append(stack.enter_context(reader))
        )
        with pytest.raises(QgsProcessingException, match=r"locked\. Existing files are unchanged"):
            run_algorithm("classify", log, OUTPUT=tmp_path / "classes.tif", **parameters)
    assert read_layers(geopackage_path) == read_layers(second_path) == initial_layers
    assert (tmp_path / "classes.tif").read_text() == "original"
    assert not [*tmp_path.glob("*.qml"), *tmp_path.glob(".*")]
    assert_database_integrity(geopackage_path, "other")


def test_cancellation_during_second_layer_rolls_back_both_layers(geopackage_path, dem, monkeypatch):
    initial_layers, log = read_layers(geopackage_path), LogFeedback()
    check_cancelled, row_numbers = geopackage.check_cancelled, itertools.count(1)

    def cancel_at_fifth_row():
        if next(row_numbers) == 5:
            log.cancel()
        check_cancelled()

    monkeypatch.setattr(geopackage, "check_cancelled", cancel_at_fifth_row)
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run_algorithm(
            "classify",
            log,
            **make_classify_parameters(
                dem,
                format_geopackage_uri(geopackage_path, "other"),
                format_geopackage_uri(geopackage_path, "new"),
            ),
        )
    assert read_layers(geopackage_path) == initial_layers
    assert_database_integrity(geopackage_path, "other")
