"""Styles and layer-tree placement of the results that QGIS loads."""
