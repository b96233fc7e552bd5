"""Layout maps with their graticules and scale bars, and rendering of their raster layers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsLayoutItemMap,
    QgsLayoutItemMapGrid,
    QgsLayoutItemScaleBar,
    QgsLayoutMeasurement,
    QgsLayoutObject,
    QgsLineSymbol,
    QgsMapLayer,
    QgsMapRendererCustomPainterJob,
    QgsMapSettings,
    QgsProperty,
    QgsRectangle,
    QgsUnitTypes,
)
from qgis.PyQt.QtCore import QRectF, QSizeF, Qt
from qgis.PyQt.QtGui import QColor, QImage, QPainter

from ...core.raster.classification import format_distinct_numbers
from ..styles.overlays import GREY, create_text_format
from .labels import LayoutPage
from .page_geometry import Box, MapRegion

# The margin around the data, and the approximate graticule spacing in millimetres.
_MAP_PADDING_FRACTION, _GRATICULE_SPACING = 0.02, 42.0


def add_map(
    page: LayoutPage, name: str, box: Box, region: MapRegion, layers: Sequence[QgsMapLayer]
) -> QgsLayoutItemMap:
    """Add a map of `layers` in `box`, centred on `region`, and return it."""
    map_item = QgsLayoutItemMap(page.layout)
    page.add_item(map_item, name, box)
    map_item.setCrs(QgsCoordinateReferenceSystem.fromWkt(region.crs))
    map_item.setKeepLayerSet(True)
    map_item.setLayers(list(layers))
    west, south, east, north = region.bounds
    half_scale = (
        (0.5 + _MAP_PADDING_FRACTION) * (east - west) / box.compute_fitted_width(region.aspect)
    )
    x, y = (west + east) / 2, (south + north) / 2
    dx, dy = half_scale * box.width, half_scale * box.height
    map_item.setExtent(QgsRectangle(x - dx, y - dy, x + dx, y + dy))
    map_item.setFrameStrokeColor(QColor(GREY))
    map_item.setFrameStrokeWidth(QgsLayoutMeasurement(0.2))
    return map_item


def override_layer_style(map_item: QgsLayoutItemMap, layer: QgsMapLayer, style: str) -> None:
    """Apply `style` to `layer` in `map_item` only."""
    map_item.setKeepLayerStyles(True)
    map_item.setLayerStyleOverrides({layer.id(): style})


def link_map_extents(lower_map: QgsLayoutItemMap, upper_map: QgsLayoutItemMap) -> None:
    """Make the extent of `lower_map` follow that of `upper_map` when the user changes it.

    QGIS rasterises a whole map that has blended layers. Those layers therefore have a separate map,
    below a transparent map whose lines and labels remain vector graphics.
    """
    upper_map.setBackgroundEnabled(False)
    properties = QgsLayoutObject.DataDefinedProperty
    extent = f"map_get(item_variables('{upper_map.id()}'), 'map_extent')"
    for key, edge in (
        (properties.MapXMin, "x_min"),
        (properties.MapXMax, "x_max"),
        (properties.MapYMin, "y_min"),
        (properties.MapYMax, "y_max"),
    ):
        expression = QgsProperty.fromExpression(f"{edge}({extent})")
        lower_map.dataDefinedProperties().setProperty(key, expression)
    upper_map.extentChanged.connect(lower_map.refresh)


def add_graticule(map_item: QgsLayoutItemMap, box: Box, region: MapRegion) -> None:
    """Add a graticule in degrees, or in map units if `region` is not georeferenced."""
    grid, enums = map_item.grid(), QgsLayoutItemMapGrid
    west, south, east, north = region.bounds
    spans = region.span_degrees or (east - west, north - south)
    width = box.compute_fitted_width(region.aspect)
    steps = [
        _floor_to_nice_number(1.5 * span * _GRATICULE_SPACING / length)
        for span, length in zip(spans, (width, width / region.aspect))
    ]
    if max(steps) <= 2 * min(steps):
        steps = [min(steps)] * 2
    if region.span_degrees:
        grid.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
        grid.setAnnotationFormat(enums.AnnotationFormat.DecimalWithSuffix)
    grid.setIntervalX(steps[0])
    grid.setIntervalY(steps[1])
    texts = [format_distinct_numbers((0, step))[1] for step in steps]
    grid.setAnnotationPrecision(max(len(text.partition(".")[2]) for text in texts))
    grid.setLineSymbol(QgsLineSymbol.createSimple({"color": "60,70,80,70", "width": "0.1"}))
    grid.setAnnotationTextFormat(create_text_format(7, GREY))
    grid.setAnnotationFrameDistance(1.2)
    sides, modes = enums.BorderSide, enums.DisplayMode
    for side, mode in (
        (sides.Left, modes.LatitudeOnly),
        (sides.Bottom, modes.LongitudeOnly),
        (sides.Right, modes.HideAll),
        (sides.Top, modes.HideAll),
    ):
        grid.setAnnotationDisplay(mode, side)
    grid.setAnnotationDirection(enums.AnnotationDirection.Vertical, sides.Left)
    grid.setAnnotationEnabled(True)
    grid.setEnabled(True)
    map_item.updateBoundingRect()


def add_scale_bar(
    page: LayoutPage, map_item: QgsLayoutItemMap, box: Box, region: MapRegion
) -> QgsLayoutItemScaleBar | None:
    """Add and return a scale bar, or return None if the scale varies too much across `region`."""
    if region.metres_per_unit is None:
        return None
    units_per_mm = map_item.extent().width() / map_item.rect().width()
    max_metres = units_per_mm * (box.width - 12) * region.metres_per_unit
    units = QgsUnitTypes.DistanceUnit
    unit, label, unit_metres = (units.DistanceMeters, "m", 1)
    if not region.crs:
        unit, label = units.DistanceUnknownUnit, "units"
    elif max_metres >= 1000:
        unit, label, unit_metres = units.DistanceKilometers, "km", 1000
    bar = QgsLayoutItemScaleBar(page.layout)
    bar.setLinkedMap(map_item)
    bar.setStyle("Single Box")
    bar.setUnits(unit)
    bar.setUnitLabel(label)
    bar.setNumberOfSegmentsLeft(0)
    segment = _floor_to_nice_number(max_metres / unit_metres / 2)
    bar.setNumberOfSegments(min(3, int(max_metres / unit_metres / segment + 1e-9)))
    bar.setUnitsPerSegment(segment)
    bar.setTextFormat(create_text_format(7.5))
    bar.setHeight(1.3)
    bar.setLabelBarSpace(1.2)
    bar.setBoxContentSpace(0)
    bar.setLineSymbol(QgsLineSymbol.createSimple({"color": "#1d2730", "width": "0.15"}))
    page.add_item(bar, "Scale bar", box)
    bar.resizeToMinimumWidth()
    return bar


def _floor_to_nice_number(limit: float) -> float:
    """Return the largest number <= `limit` that is 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(limit))
    steps = (float(f"{digit}e{exponent}") for digit in (1, 2, 5) for exponent in (power - 1, power))
    return max(step for step in steps if step <= limit)


class BasemapRenderer:
    """Renders basemaps, caching the layers above the surface, which are the same on every page."""

    def __init__(self, dpi: int) -> None:
        self._dpi = dpi
        self._image_cache: dict[str, tuple[object, QImage]] = {}

    def paint(self, painter: QPainter, map_item: QgsLayoutItemMap, dots_per_mm: float) -> None:
        """Paint the layers of `map_item`, the last of which is the surface, as one image."""
        size_mm = map_item.rect().size()
        dots = QSizeF((size_mm * (self._dpi / 25.4)).toSize())
        settings = map_item.mapSettings(map_item.extent(), dots, self._dpi, True)
        *shared, surface = map_item.layers()
        image = _render_layer(settings, surface, Qt.GlobalColor.white)
        overlays = [
            (layer.blendMode(), self._render_cached(settings, layer)) for layer in reversed(shared)
        ]
        blending = QPainter(image)
        for mode, overlay in overlays:
            blending.setCompositionMode(mode)
            blending.drawImage(0, 0, overlay)
        blending.end()
        painter.drawImage(QRectF(map_item.pagePos() * dots_per_mm, size_mm * dots_per_mm), image)

    def _render_cached(self, settings: QgsMapSettings, layer: QgsMapLayer) -> QImage:
        viewport = settings.extent(), settings.outputSize()
        if layer.id() not in self._image_cache or self._image_cache[layer.id()][0] != viewport:
            image = _render_layer(settings, layer, Qt.GlobalColor.transparent)
            self._image_cache[layer.id()] = viewport, image
        return self._image_cache[layer.id()][1]


def _render_layer(
    settings: QgsMapSettings, layer: QgsMapLayer, background: Qt.GlobalColor
) -> QImage:
    image = QImage(settings.outputSize(), QImage.Format.Format_ARGB32_Premultiplied)
    image.setDotsPerMeterX(round(settings.outputDpi() / 0.0254))
    image.setDotsPerMeterY(image.dotsPerMeterX())
    image.fill(background)
    settings.setLayers([layer])
    painter = QPainter(image)
    QgsMapRendererCustomPainterJob(settings, painter).renderSynchronously()
    painter.end()
    return image
