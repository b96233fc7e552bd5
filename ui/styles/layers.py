"""Layer specifications that a run creates and QGIS's main thread opens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFields,
    QgsMapLayer,
    QgsMemoryProviderUtils,
    QgsRasterLayer,
    QgsRasterRange,
    QgsReadWriteContext,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from .overlays import apply_hillshade, enable_bilinear_resampling
from .qml import parse_qml


@dataclass(frozen=True, eq=False)
class LayerSpec:
    name: str
    crs: QgsCoordinateReferenceSystem
    style: str = ""

    def open(self) -> QgsMapLayer:
        layer = self._create_layer()
        if self.crs.isValid():
            layer.setCrs(self.crs)
        apply_style(layer, self.style)
        return layer

    def _create_layer(self) -> QgsMapLayer:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class VectorLayerSpec(LayerSpec):
    provider: str = "ogr"
    source: str = ""
    subset: str = ""

    def _create_layer(self) -> QgsMapLayer:
        options = QgsVectorLayer.LayerOptions()
        options.loadDefaultStyle, options.skipCrsValidation = False, True
        layer = QgsVectorLayer(self.source, self.name, self.provider, options)
        if self.subset:
            layer.setSubsetString(self.subset)
        return layer


@dataclass(frozen=True, eq=False)
class MemoryLayerSpec(LayerSpec):
    wkb_type: Any = None
    fields: QgsFields = field(default_factory=QgsFields)
    features: Sequence[QgsFeature] = ()

    def _create_layer(self) -> QgsMapLayer:
        layer = QgsMemoryProviderUtils.createMemoryLayer(
            self.name, self.fields, self.wkb_type, self.crs
        )
        layer.setCrs(self.crs)
        layer.dataProvider().addFeatures(list(self.features))
        layer.updateExtents()
        return layer


@dataclass(frozen=True, eq=False)
class RasterLayerSpec(LayerSpec):
    source: str = ""
    band_number: int = 1
    nodata_ranges: Sequence[tuple[float, float]] = ()  # NoData values of band `band_number`
    bilinear: bool = False
    is_hillshade: bool = False

    def open(self) -> QgsMapLayer:
        layer = super().open()
        if not layer.isValid():
            return layer
        ranges = [QgsRasterRange(low, high) for low, high in self.nodata_ranges]
        layer.dataProvider().setUserNoDataValue(self.band_number, ranges)
        if self.is_hillshade:
            apply_hillshade(layer)
        elif self.bilinear:
            enable_bilinear_resampling(layer)
        return layer

    def _create_layer(self) -> QgsMapLayer:
        """Load from XML, as a project does. The constructor would write a histogram file."""
        document = QDomDocument()
        element = document.createElement("maplayer")
        for tag, text in (("datasource", self.source), ("provider", "gdal")):
            child = element.appendChild(document.createElement(tag))
            child.appendChild(document.createTextNode(text))
        layer = QgsRasterLayer()
        layer.readLayerXml(element, QgsReadWriteContext())
        layer.setName(self.name)
        return layer


def apply_style(layer: QgsMapLayer, style: str) -> None:
    if style:
        layer.importNamedStyle(parse_qml(style))
        layer.triggerRepaint()
