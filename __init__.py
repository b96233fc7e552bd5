"""Fuzzy Surface: fuzzy and geostatistical interpolation for QGIS Processing."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    """Create the plugin for QGIS. The import is local so that `core` works without QGIS."""
    from .plugin import FuzzySurfacePlugin

    return FuzzySurfacePlugin(iface)
