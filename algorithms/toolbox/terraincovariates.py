"""Covariates derived from a DEM."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ui.translation import tr
from ..framework import parameters as p
from .algorithm import Algorithm

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext


class TerrainCovariates(Algorithm):
    title = tr("Terrain covariates")
    group_id = "rasters"
    keywords = tr(
        "dem, elevation, terrain, valley, cold air, coast, sea, continentality, covariate"
    )
    help_text = tr(
        "Derives valley depth, smoothed elevation and distance to the sea from a DEM in metres.\n"
        "Use the result as a second covariate, after the DEM, to model cold valleys and mild "
        "coasts. Sea cells are those with NoData or an elevation up to 0 that adjoin low land."
    )

    def define_parameters(self) -> list[p.Definition]:
        radius_help = tr("The radius for finding the valley floor and for smoothing.")
        return [
            p.define_raster("INPUT", tr("DEM"), tr("Elevation in metres, in any CRS.")),
            p.define_number(
                "RADIUS", tr("Radius (m)"), radius_help, 1, default=10_000, is_integer=True
            ),
            p.define_raster_output(
                "OUTPUT",
                tr("Terrain covariates"),
                tr(
                    "Three bands: valley_depth (height above the valley floor, m), "
                    "smoothed_height (m) and sea_distance (km)."
                ),
                create_by_default=True,
                optional=False,
            ),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        from ..runners.terraincovariates import write_terrain_covariates

        dem = arguments.get_raster("INPUT")
        write_terrain_covariates(run, dem, arguments.get_number("RADIUS") or 1.0)
