"""Spatial algorithms on sites: neighbour queries, partitions and kernel sums."""
