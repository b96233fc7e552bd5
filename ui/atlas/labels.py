"""Layout labels and separators. User text is escaped and fitted to its box."""

from __future__ import annotations

import re
from typing import Any

from qgis.core import (
    QgsFillSymbol,
    QgsLayout,
    QgsLayoutItemLabel,
    QgsLayoutItemShape,
    QgsLayoutPoint,
    QgsLayoutSize,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QFontMetricsF

from ..escaping import escape_unprintable
from ..styles.overlays import TEXT_COLOUR, create_font, create_text_format
from .page_geometry import Box

ALIGN_LEFT, ALIGN_RIGHT = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight
_MM_PER_POINT = 25.4 / 72
_EXPRESSION_PATTERN = re.compile(r"\[(?=%)|\$(?=CURRENT_DATE)")
# The font size at which text is measured, large enough that hinting does not affect its width.
_MEASURING_PIXEL_SIZE = 200
# The usable fraction of a label's width. QGIS wraps a line that only just fits.
_MAX_WIDTH_FRACTION = 0.97


def escape_expressions(text: str) -> str:
    """Escape [% %] and $CURRENT_DATE by replacing their first character with an expression."""
    return _EXPRESSION_PATTERN.sub(lambda match: f"[% '{match[0]}' %]", text)


def measure_text_width(text: str, font_size: float, bold: bool = False) -> float:
    """Return the width of `text` in millimetres at `font_size` points."""
    font = create_font(font_size, bold)
    font.setPixelSize(_MEASURING_PIXEL_SIZE)
    pixel_width = float(QFontMetricsF(font).horizontalAdvance(text))
    return pixel_width * font_size * _MM_PER_POINT / _MEASURING_PIXEL_SIZE


def fit_text(
    text: str, max_width: float, font_size: float, bold: bool = False
) -> tuple[str, float]:
    """Return one line and its font size within `max_width`: shrunk by up to 40%, then elided."""
    line = " ".join(escape_unprintable(text).split())[:400]
    width = measure_text_width(line, font_size, bold) or 1
    font_size *= max(0.6, min(1.0, 0.98 * max_width / width))
    while measure_text_width(line, font_size, bold) > max_width and len(line) > 1:
        line = line[:-2] + "…"
    return line, font_size


class LayoutPage:
    """One page of a layout."""

    def __init__(self, layout: QgsLayout, page_index: int) -> None:
        self.layout, self.page_index = layout, page_index

    def add_item(self, item: Any, name: str, box: Box) -> None:
        item.setId(f"{name} {self.page_index + 1}")
        self.layout.addLayoutItem(item)
        item.attemptResize(QgsLayoutSize(box.width, box.height))
        self.move_item(item, box.left, box.top)

    def move_item(self, item: Any, left: float, top: float) -> None:
        item.attemptMove(QgsLayoutPoint(left, top), True, False, self.page_index)

    def add_label(
        self,
        name: str,
        text: str,
        box: Box,
        font_size: float,
        colour: str = TEXT_COLOUR,
        bold: bool = False,
        alignment: Any = ALIGN_LEFT,
    ) -> None:
        """Add `text` as one line fitted to `box`, unless it is empty."""
        if not text:
            return
        line, font_size = fit_text(text, _MAX_WIDTH_FRACTION * box.width, font_size, bold)
        label = QgsLayoutItemLabel(self.layout)
        label.setText(escape_expressions(line))
        if hasattr(label, "setTextFormat"):
            label.setTextFormat(create_text_format(font_size, colour, bold))
        else:
            label.setFont(create_font(font_size, bold))
            label.setFontColor(QColor(colour))
        label.setMargin(0)
        label.setHAlign(alignment)
        label.setVAlign(Qt.AlignmentFlag.AlignVCenter)
        self.add_item(label, name, box)

    def add_separator(self, name: str, box: Box, colour: str) -> None:
        shape = QgsLayoutItemShape(self.layout)
        shape.setSymbol(QgsFillSymbol.createSimple({"color": colour, "outline_style": "no"}))
        self.add_item(shape, name, box)
