"""Layout legends. They are native QGIS items, so they follow changes to a layer's colours."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import (
    Qgis,
    QgsLayoutItemLegend,
    QgsLegendRenderer,
    QgsLegendStyle,
    QgsMapLayer,
    QgsMapLayerLegendUtils,
)

from ..escaping import escape_unprintable
from ..styles.overlays import create_font, create_text_format
from ..styles.palettes import Legend
from .labels import LayoutPage, escape_expressions, fit_text, measure_text_width
from .page_geometry import Box

LEGEND_FONT_SIZE = 8.0
SWATCH_WIDTH, ROW_HEIGHT = 7.0, 4.2
_LABEL_GAP, _COLUMN_GAP = 1.5, 4.0
_MAX_LABEL_WIDTH = 60.0


def compute_column_width(legend: Legend, class_indices: range) -> float:
    labels = legend.labels
    texts = (escape_unprintable(labels[index]) for index in class_indices)
    longest = max(measure_text_width(text, LEGEND_FONT_SIZE) for text in texts)
    return SWATCH_WIDTH + _LABEL_GAP + min(longest, _MAX_LABEL_WIDTH) + _COLUMN_GAP


def count_legend_columns(
    legend: Legend, class_indices: range, box: Box, is_beside_map: bool
) -> int:
    """Return the fewest columns that fit beside a map, or the most that fit below it."""
    if is_beside_map:
        return math.ceil(len(class_indices) * ROW_HEIGHT / box.height)
    column_width = compute_column_width(legend, class_indices)
    max_columns = max(1, int((box.width + _COLUMN_GAP) / column_width))
    return math.ceil(len(class_indices) / math.ceil(len(class_indices) / max_columns))


def add_class_legend(
    page: LayoutPage,
    box: Box,
    layer: QgsMapLayer,
    legend: Legend,
    class_indices: range,
    is_beside_map: bool,
) -> None:
    """Add a legend of the classes in `class_indices`. Beside a map, the highest is at the top."""
    item = _create_legend_item(page, 0)
    node = _add_layer(item, layer)
    # A raster's entries begin with the name of its band.
    offset = len(item.model().layerOriginalLegendNodes(node)) - len(legend.classes)
    labels = legend.labels
    for index in class_indices:
        label = escape_expressions(fit_text(labels[index], _MAX_LABEL_WIDTH, LEGEND_FONT_SIZE)[0])
        if label != labels[index]:
            QgsMapLayerLegendUtils.setLegendNodeUserLabel(node, offset + index, label)
    order = [offset + index for index in class_indices]
    if is_beside_map:
        order.reverse()
    QgsMapLayerLegendUtils.setLegendNodeOrder(node, order)
    # Without explicit column breaks, QGIS 3.22 makes some columns one row too long.
    rows = math.ceil(len(order) / count_legend_columns(legend, class_indices, box, is_beside_map))
    for entry in order[rows::rows]:
        QgsMapLayerLegendUtils.setLegendNodeColumnBreak(node, entry, True)
    item.model().refreshLayerLegend(node)
    item.setColumnCount(len(order[::rows]))
    item.setEqualColumnWidth(True)
    item.setRasterStrokeWidth(0.1)
    page.add_item(item, "Legend", box)


def add_symbol_legend(
    page: LayoutPage, box: Box, layers: Sequence[QgsMapLayer], is_beside_map: bool
) -> None:
    item, entry_count = _create_legend_item(page, 0.8), 0
    for layer in layers:
        entry_count += len(item.model().layerOriginalLegendNodes(_add_layer(item, layer)))
    item.setColumnCount(1 if is_beside_map else max(entry_count, 1))
    page.add_item(item, "Symbols", box)


def _add_layer(item: QgsLayoutItemLegend, layer: QgsMapLayer) -> object:
    node = item.model().rootGroup().addLayer(layer)
    QgsLegendRenderer.setNodeLegendStyle(node, QgsLegendStyle.Style.Hidden)
    return node


def _create_legend_item(page: LayoutPage, spacing: float) -> QgsLayoutItemLegend:
    item, styles = QgsLayoutItemLegend(page.layout), QgsLegendStyle.Style
    if hasattr(item, "setSyncMode"):
        item.setSyncMode(Qgis.LegendSyncMode.Manual)
    else:
        item.setAutoUpdateModel(False)
    item.model().rootGroup().removeAllChildren()
    item.setBackgroundEnabled(False)
    item.setSplitLayer(True)
    item.setBoxSpace(0)
    item.setColumnSpace(_COLUMN_GAP)
    item.setSymbolWidth(SWATCH_WIDTH)
    item.setSymbolHeight(ROW_HEIGHT - spacing)
    for component in (styles.Title, styles.Group, styles.Subgroup):
        item.setStyleMargin(component, 0)
    item.setStyleMargin(styles.Symbol, QgsLegendStyle.Side.Top, spacing)
    item.setStyleMargin(styles.SymbolLabel, QgsLegendStyle.Side.Left, _LABEL_GAP)
    style = item.style(styles.SymbolLabel)
    if hasattr(style, "setTextFormat"):
        style.setTextFormat(create_text_format(LEGEND_FONT_SIZE))
    else:
        style.setFont(create_font(LEGEND_FONT_SIZE))
    item.setStyle(styles.SymbolLabel, style)
    return item
