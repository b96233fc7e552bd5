"""Copies of an atlas's layers whose longitudes match those of its maps.

QGIS transforms longitudes only into [-180°, 180°], and does not repeat a layer every 360°. It omits
the coordinates beyond that range, and draws a raster coarsely on a map across 180°. The same holds
for x in a cylindrical projection, such as Web Mercator.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from itertools import product

import numpy as np
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtXml import QDomDocument

from ...core.numerics.arrays import Array
from ...ui.atlas.page_geometry import MapRegion
from ...ui.styles.layer_tree import LayerStack
from ...ui.styles.layers import MemoryLayerSpec, RasterLayerSpec
from ..framework.gdal_errors import call_gdal, silence_gdal_errors
from ..readers.crs import (
    LONLAT,
    CrsTransformer,
    compute_x_period,
    find_wraps,
    is_geographic,
    parse_crs,
    to_wkt,
)

_CENTRAL_MERIDIAN_PATTERN = re.compile(r"(?<=\+lon_0=)\S+")


def get_wrap_period(crs: str) -> float | None:
    """Return the x period of `crs`, or None if its pole or prime meridian is already moved."""
    definition = parse_crs(crs).toProj()
    return None if "ob_tran" in definition or "+pm=" in definition else compute_x_period(crs)


def is_beyond_edge(x: Array, period: float) -> bool:
    """Return whether any of `x` lies beyond ±180°, which is half of `period`."""
    return bool(np.abs(x).max() > period * (0.5 + 1e-9))


def wrap_layer_stack(
    stack: LayerStack, region: MapRegion, context: QgsCoordinateTransformContext
) -> LayerStack:
    """Replace each layer that QGIS would not draw fully in `region` by a copy that it does draw."""
    transformer = CrsTransformer(context)

    def wrap_layer(layer: QgsMapLayer | None) -> QgsMapLayer | None:
        target = None if layer is None else _select_target(transformer, layer, region)
        if layer is None or target is None:
            return layer
        if isinstance(layer, QgsRasterLayer):
            return _copy_raster_layer(layer, target)
        return _copy_vector_layer(layer, target, context)

    fills = stack.fill_layers
    return LayerStack(
        stations=wrap_layer(stack.stations),
        outlines=wrap_layer(stack.outlines),
        hillshade=wrap_layer(stack.hillshade),
        isolines={band: wrap_layer(layer) for band, layer in stack.isolines.items()},
        fill_layers={band: [wrap_layer(layers[-1])] for band, layers in fills.items()},
    )


@dataclass(frozen=True)
class _WrapTarget:
    """A layer is repeated every `period` along x of `crs`, within half a period of `centre`."""

    crs: str
    period: float
    centre: float
    origin: float  # the x in `crs` that is 0 in the copy
    layer_centre: float  # the x in `crs` of the layer's centre

    def find_shifts(self, west: float, east: float) -> list[float]:
        """Return the multiples of `period` that move [west, east] to the map."""
        bounds = self.centre - self.period / 2, self.centre + self.period / 2
        return [self.period * k for k in find_wraps((west, east), bounds, self.period)]

    def build_crs(self, origin: float) -> QgsCoordinateReferenceSystem:
        """Return `crs` with its zero meridian moved so that x = `origin` becomes 0."""
        if not origin:
            return parse_crs(self.crs)
        definition, degrees = parse_crs(self.crs).toProj(), 360 * origin / self.period
        if is_geographic(self.crs):
            definition += f" +pm={degrees:.10f}"
        else:
            # PROJ ignores +pm in the definition of Web Mercator.
            definition = _CENTRAL_MERIDIAN_PATTERN.sub(
                lambda match: f"{float(match[0]) + degrees:.10f}", definition
            )
        return QgsCoordinateReferenceSystem.fromProj(definition)


def _select_target(
    transformer: CrsTransformer, layer: QgsMapLayer, region: MapRegion
) -> _WrapTarget | None:
    """Return the coordinates to which `layer` must be copied, or None if it needs no copy."""
    crs, extent = to_wkt(layer.crs()), layer.extent()
    layer_x = np.array([extent.xMinimum(), extent.xMaximum()])
    if region.span_degrees is None or not crs or not np.isfinite(layer_x).all():
        return None
    period, is_raster = get_wrap_period(crs), isinstance(layer, QgsRasterLayer)
    is_layer_beyond = period is not None and is_beyond_edge(layer_x, period)
    map_x, map_y = np.reshape(region.bounds, (2, 2)).T
    map_period = get_wrap_period(region.crs)
    is_same_crs = transformer.is_identity(crs, region.crs)
    has_same_x = is_same_crs or (is_geographic(crs) and is_geographic(region.crs))
    if map_period and region.metres_per_unit is None and (has_same_x or not is_raster):
        # The map may be 360° wide or extend beyond 180°, so the copy is in the map's CRS.
        if not (is_layer_beyond or is_beyond_edge(map_x, map_period)):
            return None
        if is_same_crs and find_wraps(layer_x, map_x, map_period) == [0]:
            return None
        layer_centre = transformer(np.array([tuple(extent.center())]), crs, region.crs)[0, 0]
        return _WrapTarget(region.crs, map_period, map_x.mean(), 0.0, layer_centre)
    if period is None:
        return None
    # The copy's zero meridian passes through the map, and QGIS reprojects the copy.
    lonlat = transformer(np.array([[map_x.mean(), map_y.mean()]]), region.crs, LONLAT)
    centre = transformer(lonlat, LONLAT, crs)[0, 0]
    map_x = centre + np.array([-0.5, 0.5]) * period * region.span_degrees[0] / 360
    is_split = is_beyond_edge(map_x, period) or find_wraps(layer_x, map_x, period) != [0]
    if is_split and (is_raster or is_layer_beyond):
        return _WrapTarget(crs, period, centre, centre, layer_x.mean())
    return None


def _copy_vector_layer(
    layer: QgsVectorLayer, target: _WrapTarget, context: QgsCoordinateTransformContext
) -> QgsMapLayer:
    """Return a memory layer of the features that `layer` draws, with its style."""
    request, source_origin = QgsFeatureRequest(), 0.0
    if feature_filter := layer.renderer().filter(layer.fields()):
        request.setFilterExpression(feature_filter)
    if layer.crs() != parse_crs(target.crs):
        # With the zero meridian at the layer's centre, no geometry crosses 180°.
        source_origin = target.layer_centre
        request.setDestinationCrs(target.build_crs(source_origin), context)
    features = list(layer.getFeatures(request))
    for feature in features:
        if not feature.geometry().isEmpty():
            feature.setGeometry(_wrap_geometry(feature.geometry(), source_origin, target))
    crs, wkb_type = target.build_crs(target.origin), QgsWkbTypes.multiType(layer.wkbType())
    copy = MemoryLayerSpec(layer.name(), crs, "", wkb_type, layer.fields(), features).open()
    _copy_style(layer, copy)
    return copy


def _wrap_geometry(geometry: QgsGeometry, source_origin: float, target: _WrapTarget) -> QgsGeometry:
    copies = []
    for part in geometry.asGeometryCollection():
        box = part.boundingBox()
        west, east = source_origin + box.xMinimum(), source_origin + box.xMaximum()
        for shift in target.find_shifts(west, east):
            copies.append(QgsGeometry(part))
            copies[-1].translate(source_origin + shift - target.origin, 0)
    return QgsGeometry.collectGeometry(copies)


def _copy_raster_layer(layer: QgsRasterLayer, target: _WrapTarget) -> QgsMapLayer:
    """Return a virtual raster of `layer`, with its style and NoData settings."""
    dataset = call_gdal(gdal.Open, layer.source().partition("|option:")[0])
    source = _build_wrapped_vrt(dataset, target)
    copy = RasterLayerSpec(layer.name(), target.build_crs(target.origin), source=source).open()
    _copy_style(layer, copy)
    for band in range(1, copy.bandCount() + 1):
        copy.dataProvider().setUserNoDataValue(band, layer.dataProvider().userNoDataValues(band))
    return copy


def _build_wrapped_vrt(dataset: gdal.Dataset, target: _WrapTarget) -> str:
    """Return the XML of a VRT that joins the repetitions of `dataset` around `target.centre`."""
    west, cell_width = dataset.GetGeoTransform()[:2]
    shifts = target.find_shifts(west, west + cell_width * dataset.RasterXSize)
    offsets = [round((shift - shifts[0]) / cell_width) for shift in shifts]
    centre_column, half_width = (target.centre - shifts[0] - west) / cell_width, target.period / 2
    first = max(0, math.floor(centre_column - half_width / cell_width))
    end = min(offsets[-1] + dataset.RasterXSize, math.ceil(centre_column + half_width / cell_width))
    documents = [QDomDocument() for _ in offsets]
    for document, offset in zip(documents, offsets):
        window = [first - offset, 0, end - first, dataset.RasterYSize]
        # GDAL warns that the window extends beyond the raster.
        with silence_gdal_errors():
            vrt = call_gdal(gdal.Translate, "", dataset, format="VRT", srcWin=window)
        x, *coefficients = vrt.GetGeoTransform()
        vrt.SetGeoTransform((x + shifts[0] - target.origin, *coefficients))
        document.setContent(vrt.GetMetadata("xml:VRT")[0])
    # The sources are merged as XML, because reading the "vrt_sources" domain crashes GDAL 3.12.
    bands, *repetitions = (document.elementsByTagName("VRTRasterBand") for document in documents)
    for repetition, index in product(repetitions, range(bands.count())):
        source = repetition.at(index).lastChildElement()
        bands.at(index).appendChild(documents[0].importNode(source, True))
    return str(documents[0].toString(-1))


def _copy_style(layer: QgsMapLayer, copy: QgsMapLayer) -> None:
    style = QgsMapLayerStyle()
    style.readFromLayer(layer)
    style.writeToLayer(copy)
