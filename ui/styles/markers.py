"""Styles of labelled point results: outliers and proposed samples."""

from __future__ import annotations

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsMarkerSymbol,
    QgsPalLayerSettings,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsVectorLayerSimpleLabeling,
)

from .overlays import TEXT_COLOUR, create_text_format
from .qml import serialise_vector_style


def build_labelled_outlier_style(field: str, label_expression: str) -> str:
    """Return a style with crosses where `field` is 1 (excluded) and rings where it is 0."""
    entries = (
        (1, "cross2", 3.2, "#b2182b", "Excluded"),
        (0, "circle", 4.4, "#e66101", "Retained, check advised"),
    )
    categories = [
        QgsRendererCategory(value, _create_open_marker(shape, size, colour), label)
        for value, shape, size, colour, label in entries
    ]
    labels = _create_labels(label_expression, 8)
    labels.dist = 2.6
    renderer = QgsCategorizedSymbolRenderer(field, categories)
    return serialise_vector_style(renderer, QgsVectorLayerSimpleLabeling(labels))


def build_rank_style(rank_expression: str) -> str:
    """Return the style of proposed samples, each labelled with its rank."""
    marker = {"name": "diamond", "color": "white", "outline_color": TEXT_COLOUR, "size": "3.4"}
    symbol = QgsMarkerSymbol.createSimple(marker | {"outline_width": "0.5"})
    labels = _create_labels(rank_expression, 10)
    labels.dist, labels.displayAll = 1.8, True
    renderer = QgsSingleSymbolRenderer(symbol)
    return serialise_vector_style(renderer, QgsVectorLayerSimpleLabeling(labels))


def _create_open_marker(shape: str, size: float, colour: str) -> QgsMarkerSymbol:
    """Return an unfilled marker with a white casing, which is visible on any surface colour."""
    marker = {"name": shape, "size": str(size), "color": "transparent"}
    symbol, stroke = (
        QgsMarkerSymbol.createSimple(marker | {"outline_color": outline, "outline_width": width})
        for outline, width in (("white", "1.3"), (colour, "0.7"))
    )
    symbol.appendSymbolLayer(stroke.symbolLayer(0).clone())
    return symbol


def _create_labels(expression: str, font_size: float) -> QgsPalLayerSettings:
    labels = QgsPalLayerSettings()
    labels.fieldName, labels.isExpression, labels.priority = expression, True, 10
    labels.setFormat(create_text_format(font_size, bold=True, halo=True))
    return labels
