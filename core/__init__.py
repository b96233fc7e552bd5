"""The numerical core: arrays in, arrays out, with no QGIS, Qt or GDAL."""
