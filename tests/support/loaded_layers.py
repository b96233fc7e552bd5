"""Run algorithms as the dialog does, and find the layers that they load."""

from gis import processing
from qgis.core import QgsMapRendererSequentialJob, QgsMapSettings, QgsProject
from qgis.PyQt.QtCore import QSize


def run_and_load(algorithm, **parameters):
    """Run and load `algorithm`, given as a name or a model, and return its results."""
    algorithm = f"fuzzysurface:{algorithm}" if isinstance(algorithm, str) else algorithm
    return processing.runAndLoadResults(algorithm, parameters)


def find_layer(name_suffix):
    """Return the top layer whose name ends with `name_suffix`."""
    layers = QgsProject.instance().layerTreeRoot().layerOrder()
    return next(layer for layer in layers if layer.name().endswith(name_suffix))


def list_visible_names():
    return [layer.name() for layer in QgsProject.instance().layerTreeRoot().checkedLayers()]


def render_labels(layer):
    """Return the label texts that QGIS draws for `layer`."""
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setOutputSize(QSize(900, 900))
    settings.setExtent(layer.extent().buffered(5000))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    results = job.takeLabelingResults()
    return sorted(label.labelText for label in results.labelsWithinRect(settings.visibleExtent()))
