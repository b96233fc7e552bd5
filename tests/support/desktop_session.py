"""A scripted user session, run inside the QGIS desktop application by `qgis --code`.

It writes screenshots and results.json to $DESKTOP_TEST_DIRECTORY, which must contain the zip.
"""

import importlib.util
import json
import os
import sys
import time
import traceback
from pathlib import Path

import processing
import pyplugin_installer
import qgis.utils
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.modeler.ModelerDialog import ModelerDialog
from processing.modeler.ModelerParametersDialog import ModelerParametersDialog
from qgis.core import (
    QgsApplication,
    QgsLayoutItemMap,
    QgsPointXY,
    QgsProcessingModelAlgorithm,
    QgsProject,
    QgsRasterLayer,
)
from qgis.gui import QgsRendererRasterPropertiesWidget
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QApplication,
    QComboBox,
    QDialogButtonBox,
    QDockWidget,
    QListView,
    QToolButton,
)

OUTPUT_DIRECTORY = Path(os.environ["DESKTOP_TEST_DIRECTORY"])
iface = qgis.utils.iface
registry = QgsApplication.processingRegistry()
project = QgsProject.instance()
results = {"errors": []}
SAMPLE_OFFSETS = (-1000, 0, 1000)


def run_event_loop(seconds):
    loop = QEventLoop()
    QTimer.singleShot(int(1000 * seconds), loop.quit)
    loop.exec()


def save_screenshot(widget, name, delay_seconds=0.05):
    widget.show()
    run_event_loop(delay_seconds)
    widget.grab().save(str(OUTPUT_DIRECTORY / f"{name}.png"))


def find_plugin_menus():
    return [
        action.menu() for action in iface.rasterMenu().actions() if action.text() == "Fuzzy Surface"
    ]


def trigger_menu_action(text, menu=None):
    next(
        action
        for action in (menu or find_plugin_menus()[0]).actions()
        if action.text().startswith(text)
    ).trigger()


def find_layer(name):
    return project.mapLayersByName(name)[0]


def run_dialog(algorithm, **parameters):
    """Fill in the toolbox dialog and press Run. Return {name: renderer type} of the new layers."""
    existing_layer_ids = set(project.mapLayers())
    dialog = processing.createAlgorithmDialog(f"fuzzysurface:{algorithm}", parameters)
    dialog.show()
    dialog.runButton().click()
    max_delay, start = 0, time.perf_counter()
    while not dialog.results() and time.perf_counter() < start + 120:
        iteration_start = time.perf_counter()
        run_event_loop(0.05)
        max_delay = max(max_delay, time.perf_counter() - iteration_start)
    results.setdefault("max_event_loop_delay", {})[algorithm] = max_delay
    save_screenshot(dialog, f"log_{algorithm}")
    dialog.close()
    save_screenshot(iface.mainWindow(), f"result_{algorithm}", 1)
    new_layers = [
        layer
        for key, layer in project.mapLayers().items()
        if key not in existing_layer_ids and layer.renderer()
    ]
    return {layer.name(): layer.renderer().type() for layer in new_layers}


def sample_rendered_colours(band):
    """Return [3x3 values of `band`, rendered colour] on a grid of points, without overlays."""
    canvas, surface = iface.mapCanvas(), find_layer("Surface (all bands)")
    overlays = [
        project.layerTreeRoot().findLayer(layer.id())
        for layer in project.layerTreeRoot().checkedLayers()
        if not layer.name().startswith("Surface")
    ]
    for node in overlays:
        node.setItemVisibilityChecked(False)
    run_event_loop(0.3)
    canvas.refresh()
    run_event_loop(0.2)
    canvas.waitWhileRendering()
    image, samples = canvas.viewport().grab().toImage(), []
    for x in range(420_000, 590_000, 20_000):
        for y in range(5_060_000, 5_190_000, 20_000):
            point = QgsPointXY(x + 500, y + 500)
            pixel = canvas.getCoordinateTransform().transform(point).toQPointF()
            pixel *= image.devicePixelRatio()
            neighbours = [
                QgsPointXY(point.x() + dx, point.y() + dy)
                for dx in SAMPLE_OFFSETS
                for dy in SAMPLE_OFFSETS
            ]
            values = [surface.dataProvider().sample(neighbour, band)[0] for neighbour in neighbours]
            samples.append([values, image.pixelColor(int(pixel.x()), int(pixel.y())).name()])
    for node in overlays:
        node.setItemVisibilityChecked(True)
    return samples


def read_legend(raster_layer):
    return [
        [label, colour.name()] for label, colour in raster_layer.renderer().legendSymbologyItems()
    ]


def record_month_switching():
    """Switch to July in the Layers panel and then in Layer Styling, and record each result."""
    canvas, group = iface.mapCanvas(), project.layerTreeRoot().children()[0]
    results["group"] = [group.name(), [node.name() for node in group.children()]]
    results["period_groups"] = [
        node.name() for node in group.findGroup("January").parent().children()
    ]
    results["january"] = [layer.name() for layer in canvas.layers()]
    group.findGroup("July").setItemVisibilityChecked(True)
    save_screenshot(iface.mainWindow(), "july", 1)
    results["july"] = [layer.name() for layer in canvas.layers()]
    results["legends"] = [
        read_legend(find_layer(f"{name}: July")) for name in ("Surface", "Classes")
    ]
    zones = find_layer("Zonal statistics: July").renderer()
    results["legends"].append(
        [[interval.label(), interval.symbol().color().name()] for interval in zones.ranges()]
    )
    results["zone_class_attribute"] = zones.classAttribute()
    results["colours_via_layer_tree"] = sample_rendered_colours(7)
    all_bands = find_layer("Surface (all bands)")
    group.findGroup("July").parent().setItemVisibilityChecked(False)
    group.findLayer(all_bands.id()).setItemVisibilityChecked(True)
    styling = QgsRendererRasterPropertiesWidget(all_bands, canvas)
    # The Python bindings expose the band selector only as a QComboBox.
    styling.currentRenderWidget().findChild(QComboBox, "mBandComboBox").setCurrentIndex(6)
    styling.apply()
    all_bands.triggerRepaint()
    results["colours_via_styling_panel"] = sample_rendered_colours(7)


def export_atlas(stations):
    """Export an atlas from its dialog. Return the PDF signature and the last page's layers."""
    parameters = {"INPUT": find_layer("Surface (all bands)"), "BANDS": [1, 7], "POINTS": stations}
    parameters |= {
        "ZONES": find_layer("Synthetic provinces"),
        "OUTPUT": str(OUTPUT_DIRECTORY / "atlas.pdf"),
    }
    run_dialog("atlas", TITLE="Tour", **parameters)
    layout = project.layoutManager().layoutByName("Tour")
    assert layout is not None, "The project has no layout named 'Tour'."
    designer = iface.openLayoutDesigner(layout)
    save_screenshot(designer.window(), "layout", 1)
    designer.close()
    maps = [item for item in layout.items() if isinstance(item, QgsLayoutItemMap)]
    return {
        "pdf": (OUTPUT_DIRECTORY / "atlas.pdf").read_bytes()[:4].decode(),
        "layers": [[layer.name() for layer in item.layers()] for item in maps if item.page() == 2],
    }


def run_batch_dialog(algorithm, rows):
    """Fill in the batch dialog's rows, each with its OUTPUT, and press Run."""
    dialog = BatchAlgorithmDialog(
        registry.createAlgorithmById(f"fuzzysurface:{algorithm}"), iface.mainWindow()
    )
    panel, context = dialog.mainWidget(), processing.tools.dataobjects.createContext()
    while panel.batchRowCount() < len(rows):
        panel.addRow()
    for row, (path, values) in enumerate(rows.items()):
        for name, value in values.items():
            panel.wrappers[row][panel.parameter_to_column[name]].setParameterValue(value, context)
        output = panel.tblParameters.cellWidget(row + 1, panel.parameter_to_column["OUTPUT"])
        output.setValue(str(OUTPUT_DIRECTORY / path))
    panel.checkLoadLayersOnCompletion.setChecked(True)
    save_screenshot(dialog, f"batch_of_{algorithm}")
    dialog.runButton().click()
    for _ in range(600):
        run_event_loop(0.1)
        if dialog.runButton().isEnabled() and all(
            (OUTPUT_DIRECTORY / path).exists() for path in rows
        ):
            break
    run_event_loop(0.5)
    dialog.close()


def compare_checked_methods():
    """Check two methods in the `compare` dialog, run it, and return the methods in its output."""
    dialog = processing.createAlgorithmDialog(
        "fuzzysurface:compare", {"INPUT": find_layer("Synthetic stations"), "FIELDS": ["jan"]}
    )
    dialog.show()
    dialog.mainWidget().wrappers["METHODS"].wrappedWidget().findChild(QToolButton).click()
    save_screenshot(dialog, "choices")
    choices = dialog.findChild(QListView, "mSelectionList")
    entries = choices.model()
    for row in range(entries.rowCount()):
        is_checked = entries.index(row, 0).data() in ("idw", "kriging")
        entries.setData(
            entries.index(row, 0),
            Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked,
            Qt.ItemDataRole.CheckStateRole,
        )
    choices.parent().findChild(QDialogButtonBox).accepted.emit()
    result = processing.run("fuzzysurface:compare", dialog.createProcessingParameters())
    dialog.close()
    return [row["method"] for row in result["OUTPUT"].getFeatures()]


def open_all_dialogs():
    """Open every algorithm's toolbox, batch and modeler dialog, and list those that appear."""
    opened_dialogs, model = [], QgsProcessingModelAlgorithm()
    for algorithm in registry.providerById("fuzzysurface").algorithms():
        dialogs = {
            "toolbox": processing.createAlgorithmDialog(algorithm.id()),
            "batch": BatchAlgorithmDialog(algorithm.create(), iface.mainWindow()),
            "modeler": ModelerParametersDialog(algorithm.create(), model),
        }
        for mode, dialog in dialogs.items():
            save_screenshot(dialog, f"{mode}_{algorithm.name()}", 0.01)
            opened_dialogs += [f"{mode} {algorithm.name()}"] * dialog.isVisible()
            dialog.close()
    return opened_dialogs


def run_session():
    """Install, use, unload and reload the plugin, recording each step in `results`."""
    iface.mainWindow().resize(1400, 900)
    iface.mainWindow().findChild(QDockWidget, "Browser").hide()
    results["had_skfuzzy"] = importlib.util.find_spec("skfuzzy") is not None
    initial_modules = set(sys.modules)
    pyplugin_installer.instance().installFromZipFile(str(next(OUTPUT_DIRECTORY.glob("*.zip"))))
    results["heavy_imports"] = sorted(
        {"scipy", "matplotlib", "skfuzzy", "numpy"} & (set(sys.modules) - initial_modules)
    )
    trigger_menu_action("Load sample data")
    save_screenshot(iface.mainWindow(), "sample", 1)
    stations = find_layer("Synthetic stations")
    input_wrapper = (
        processing.createAlgorithmDialog("fuzzysurface:auto").mainWidget().wrappers["INPUT"]
    )
    results["stations_preselected"] = input_wrapper.parameterValue() == stations.id()
    months = stations.fields().names()[3:15]
    run_dialog(
        "temperaturemap",
        INPUT=stations,
        FIELDS=months,
        METHOD="kriging",
        COVARIATES=[find_layer("Synthetic DEM")],
        ZONES=find_layer("Synthetic provinces"),
    )
    record_month_switching()
    results["atlas"] = export_atlas(stations)
    results["auto"] = run_dialog("auto", INPUT=stations, FIELDS=["jan"])
    results["takagisugeno"] = run_dialog(
        "takagisugeno", INPUT=stations, FIELDS=["lead"], CLUSTERS=8
    )
    fields = ("jan", "jul", "lead")
    run_batch_dialog(
        "kriging", {f"batch_{name}.tif": {"INPUT": stations, "FIELDS": [name]} for name in fields}
    )
    batch_layers = [layer for layer in project.mapLayers().values() if "batch_" in layer.source()]
    results["batch"] = {
        layer.bandName(1).split()[-1]: layer.renderer().type() for layer in batch_layers
    }
    run_batch_dialog(
        "atlas", {f"{index}.pdf": {"INPUT": layer} for index, layer in enumerate(batch_layers[:2])}
    )
    results["layout_count"] = len(project.layoutManager().layouts())
    reopened = QgsRasterLayer(str(OUTPUT_DIRECTORY / "batch_jan.tif"))
    results["reopened_renderer"] = reopened.renderer().type()
    results["compared_methods"] = compare_checked_methods()
    results["dialogs"] = open_all_dialogs()
    trigger_menu_action("Soil", find_plugin_menus()[0].actions()[-1].menu())
    (designer,) = (
        widget for widget in QApplication.topLevelWidgets() if isinstance(widget, ModelerDialog)
    )
    save_screenshot(designer, "designer", 0.3)
    results["example_steps"] = sorted(designer.model().childAlgorithms())
    results["example_provider"] = designer.model().provider().id()

    qgis.utils.unloadPlugin("fuzzysurface")
    results["unloaded"] = [
        len(find_plugin_menus()),
        registry.providerById("fuzzysurface") is not None,
        any("bundled" in path for path in sys.path),
    ]
    start = time.perf_counter()
    qgis.utils.loadPlugin("fuzzysurface")
    qgis.utils.startPlugin("fuzzysurface")
    results["load_seconds"] = time.perf_counter() - start
    results["reloaded"] = [
        len(find_plugin_menus()),
        run_dialog("idw", INPUT=stations, FIELDS=["jul"]),
    ]


def main():
    sys.excepthook = lambda *error: results["errors"].append(
        "".join(traceback.format_exception(*error))
    )
    try:
        run_session()
    except Exception:
        results["errors"].append(traceback.format_exc())
    (OUTPUT_DIRECTORY / "results.json").write_text(json.dumps(results, indent=1))
    os._exit(0)


QTimer.singleShot(500, main)
