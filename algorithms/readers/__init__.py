"""Readers from QGIS layers and GDAL datasets to arrays."""
