"""PDF export of an atlas, in steps short enough to keep QGIS responsive."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsLayoutExporter,
    QgsProject,
    QgsVectorSimplifyMethod,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QMarginsF, QSizeF, Qt
from qgis.PyQt.QtGui import QPageSize, QPainter, QPdfWriter

from ...core.progress import Progress
from ..main_thread import call_on_main_thread
from ..styles.layer_tree import LayerStack
from .builder import AtlasLayoutBuilder
from .map_items import BasemapRenderer
from .page_geometry import AtlasSpec


def export_atlas_pdf(
    path: Path,
    atlas_spec: AtlasSpec,
    open_layers: Callable[[], LayerStack],
    transform_context: QgsCoordinateTransformContext,
    progress: Progress,
) -> None:
    """Write the atlas to `path`, from any thread, using a temporary project that is then closed."""
    exporter = _PdfExporter()
    try:
        call_on_main_thread(
            partial(exporter.start, path, atlas_spec, open_layers, transform_context)
        )
        for page_index in progress.track(range(len(atlas_spec.group_into_pages()))):
            call_on_main_thread(partial(exporter.export_page, page_index))
    finally:
        call_on_main_thread(exporter.exit_stack.close, cancellable=False)
    # Qt does not report a full disk, so check for the PDF's end marker.
    if not path.read_bytes().rstrip().endswith(b"%%EOF"):
        raise OSError(f"{path.name} could not be written in full")


class _PdfExporter:
    def __init__(self) -> None:
        self.exit_stack = ExitStack()

    def start(
        self,
        path: Path,
        atlas_spec: AtlasSpec,
        open_layers: Callable[[], LayerStack],
        transform_context: QgsCoordinateTransformContext,
    ) -> None:
        """Open the layers, create the layout and begin the PDF at `path`."""
        project = QgsProject()
        self.exit_stack.callback(sip.delete, project)
        project.setTransformContext(transform_context)
        stack = open_layers()
        project.addMapLayers(stack.layers, False)
        self._builder = builder = AtlasLayoutBuilder(project, atlas_spec, stack)
        self.exit_stack.callback(sip.delete, builder.layout)
        context = builder.layout.renderContext()
        context.setTextRenderFormat(Qgis.TextRenderFormat.AlwaysText)
        context.setSimplifyMethod(_build_simplify_method())
        # The page background would cover the basemap, which is painted first.
        context.setPagesVisible(False)
        self._basemap_renderer = BasemapRenderer(builder.dpi)
        self._writer = writer = QPdfWriter(str(path))
        self.exit_stack.callback(sip.delete, writer)
        writer.setTitle(builder.layout.name())
        writer.setCreator("Fuzzy Surface")
        writer.setResolution(builder.dpi)
        page_size = QSizeF(builder.geometry.width, builder.geometry.height)
        writer.setPageSize(
            QPageSize(
                page_size, QPageSize.Unit.Millimeter, "", QPageSize.SizeMatchPolicy.ExactMatch
            )
        )
        writer.setPageMargins(QMarginsF(0, 0, 0, 0))
        self._painter = QPainter()
        if not self._painter.begin(writer):
            raise OSError(f"{path.name} could not be created")
        self.exit_stack.callback(self._painter.end)

    def export_page(self, page_index: int) -> None:
        """Lay out page `page_index` and append it to the PDF."""
        builder, writer, painter = self._builder, self._writer, self._painter
        builder.add_page(page_index)
        if page_index:
            writer.newPage()
        painter.fillRect(painter.viewport(), Qt.GlobalColor.white)
        if (basemap := builder.basemaps.get(page_index)) is not None:
            scales = (
                writer.width() / builder.geometry.width,
                writer.height() / builder.geometry.height,
            )
            self._basemap_renderer.paint(painter, basemap, min(scales))
            basemap.setVisibility(False)
        QgsLayoutExporter(builder.layout).renderPage(painter, page_index)


def _build_simplify_method() -> QgsVectorSimplifyMethod:
    method = QgsVectorSimplifyMethod()
    method.setSimplifyHints(QgsVectorSimplifyMethod.SimplifyHint.GeometrySimplification)
    method.setForceLocalOptimization(True)
    # Snapping to a global grid keeps the shared borders of adjacent zones identical.
    method.setSimplifyAlgorithm(QgsVectorSimplifyMethod.SimplifyAlgorithm.SnappedToGridGlobal)
    method.setThreshold(0.5)
    return method
