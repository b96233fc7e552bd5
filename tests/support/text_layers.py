"""Semicolon-delimited text layers of synthetic stations."""

import numpy as np
from gis import UTM, make_scatter
from qgis.core import QgsVectorLayer

XY, VALUES = make_scatter(20)
DECIMAL_COMMA_LINES = [
    f"Çorum {index};{x:.1f};{y:.1f};{value}".replace(".", ",")
    for index, (x, y, value) in enumerate(np.column_stack([XY, VALUES]))
]


def make_text_layer(path, lines, options=""):
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    source = f"{path.as_uri()}?delimiter=;&xField=x&yField=y&crs={UTM}&{options}"
    return QgsVectorLayer(source, "export", "delimitedtext")
