"""Raster grids and the algorithms that operate on them."""
