"""Station metadata that outlier detection uses to test elevations and coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class StationMetadata:
    """Arrays with one entry per location, NaN where unknown.

    "DEM" stands for the raster of the first continuous covariate, whatever its `Covariate.role`.
    """

    dem_elevation: Array | None  # None unless the station elevations come from a field
    dem_relief: Array  # the range of the DEM within one cell of the station, or 0
    is_elevation_from_dem: bool
    swapped_positions: Array  # with x and y exchanged, if that is within the network
    swapped_dem_elevation: Array  # the DEM at `swapped_positions`
    is_air: bool  # the algorithm declares that the stations measure air temperature

    def take(self, index: Array) -> StationMetadata:
        return replace(
            self,
            dem_elevation=None if self.dem_elevation is None else self.dem_elevation[index],
            dem_relief=self.dem_relief[index],
            swapped_positions=self.swapped_positions[index],
            swapped_dem_elevation=self.swapped_dem_elevation[index],
        )
