"""Algorithms run as background tasks, as the Processing toolbox starts them."""

import threading
import time

import numpy as np
import pytest
from gis import LogFeedback, read_raster, read_rows, run_algorithm
from output_checks import count_layer_rows, format_geopackage_uri
from qgis.core import (
    QgsApplication,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingModelAlgorithm,
)
from qgis.PyQt.QtCore import QEvent
from session import ROOT

from fuzzysurface.ui.atlas.builder import AtlasLayoutBuilder


class AlgorithmTask:
    """A background task whose algorithm is prepared on the calling thread at construction."""

    def __init__(self, algorithm, parameters):
        self.context, self.log, self.succeeded = QgsProcessingContext(), LogFeedback(), None
        if isinstance(algorithm, str):
            algorithm = QgsApplication.processingRegistry().algorithmById(
                f"fuzzysurface:{algorithm}"
            )
        self.runner = QgsProcessingAlgRunnerTask(algorithm, parameters, self.context, self.log)
        self.runner.executed.connect(lambda succeeded, _: setattr(self, "succeeded", succeeded))


def run_tasks(tasks):
    """Run `tasks` concurrently, wait until they finish and assert that all succeeded."""
    manager = QgsApplication.taskManager()
    for task in tasks:
        manager.addTask(task.runner)
    while manager.count():
        QgsApplication.processEvents()
        time.sleep(0.01)
    QgsApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert all(task.succeeded for task in tasks), [task.log.text for task in tasks]


@pytest.mark.slow
def test_concurrent_runs_match_sequential_runs(country, tmp_path):
    def make_parameters(name):
        return {
            "INPUT": country["stations"],
            "FIELDS": ["jan", "lead"],
            "COVARIATES": [country["dem"]],
            "FOLDS": 2,
            "OUTPUT": str(tmp_path / f"{name}.tif"),
            "OUTPUT_REPORT": str(tmp_path / f"{name}.html"),
        }

    methods = ("takagisugeno", "auto")
    run_tasks([AlgorithmTask(method, make_parameters(method)) for method in methods])
    for method in methods:
        np.testing.assert_array_equal(
            read_raster(run_algorithm(method, **make_parameters("sequential"))["OUTPUT"]).values,
            read_raster(tmp_path / f"{method}.tif").values,
        )


def test_concurrent_runs_add_layers_to_same_new_geopackage(country, tmp_path):
    path, months = tmp_path / "all.gpkg", ("jan", "apr", "jul")
    parameters = {"INPUT": country["stations"], "FOLDS": 2}
    run_tasks(
        [
            AlgorithmTask(
                "idw",
                {
                    **parameters,
                    "FIELDS": [name],
                    "OUTPUT_RESIDUALS": format_geopackage_uri(path, name),
                },
            )
            for name in months
        ]
    )
    assert count_layer_rows(path) == dict.fromkeys(months, len(read_rows(country["stations"])))


@pytest.mark.parametrize("parameter", ["ZONES", "MASK", "EXTENT", "TARGET_CRS"])
def test_input_layers_are_opened_before_background_thread_starts(country, tmp_path, parameter):
    """QGIS can deadlock when two threads open one GeoPackage."""
    task = AlgorithmTask(
        "temperaturemap",
        {
            "INPUT": country["stations"],
            "FIELDS": ["jan"],
            "COVARIATES": [country["dem"]],
            parameter: country["provinces"],
            "METHOD": "kriging",
            "FOLDS": 0,
            "OUTPUT_REPORT": str(tmp_path / "report.html"),
        },
    )
    store = task.context.temporaryLayerStore()
    prepared_layer_ids = store.mapLayers().keys()
    inputs = {country[name] for name in ("stations", "dem", "provinces")}
    assert {store.mapLayer(layer_id).source() for layer_id in prepared_layer_ids} == inputs
    run_tasks([task])
    assert store.mapLayers().keys() == prepared_layer_ids


def test_background_run_builds_atlas_on_main_thread(country, tmp_path, monkeypatch):
    threads, add_page = set(), AtlasLayoutBuilder.add_page

    def record_thread_and_add_page(builder, page_index):
        threads.add(threading.current_thread())
        add_page(builder, page_index)

    monkeypatch.setattr(AtlasLayoutBuilder, "add_page", record_thread_and_add_page)
    run_tasks(
        [AlgorithmTask("atlas", {"INPUT": country["dem"], "OUTPUT": str(tmp_path / "a.pdf")})]
    )
    assert threads == {threading.main_thread()}
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_processing_model_passes_layers_between_steps(country, tmp_path):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(ROOT / "ui/examples/monthly_climate_maps.model3"))
    outputs = {
        definition.name(): str(
            tmp_path / f"{definition.description()}.{definition.defaultFileExtension()}"
        )
        for definition in model.destinationParameterDefinitions()
    }
    inputs = {"points": country["stations"], "dem": country["dem"], "zones": country["provinces"]}
    run_tasks([AlgorithmTask(model, {"fields": ["jan"], **inputs, **outputs})])
    zones = read_rows(tmp_path / "Statistics.gpkg")
    assert min(zones, key=lambda zone: zone["jan_mean"])["name"] == "Centre"
