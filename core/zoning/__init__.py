"""Delineation of zones of similar cells in a raster stack, by fuzzy c-means."""
