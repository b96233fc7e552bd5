"""Climate or management zones by fuzzy c-means."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ...ui.translation import tr
from ..framework import common_parameters as common
from ..framework import parameters as p
from .raster_tool import RasterTool

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext

MAX_ZONES = 30


class FuzzyZones(RasterTool):
    title = tr("Fuzzy zones")
    keywords = tr(
        "zones, management zones, climate zones, cluster, c-means, fuzzy k-means, unsupervised, "
        "regions, yield, conductivity, precision agriculture, FPI, NCE"
    )
    help_text = tr(
        "Divides an area into zones with similar values in several rasters, such as twelve months "
        "of temperature, or yield and soil conductivity.\n"
        "It uses fuzzy c-means clustering, and selects the number of zones by the fuzziness "
        "performance index and the normalised classification entropy. The zones use the grid of "
        "the first raster, and zone 1 has the lowest values in that raster."
    )
    numeric_outputs: ClassVar = {
        "ZONE_COUNT": tr("Number of zones"),
        "FPI": tr("Fuzziness performance index"),
        "NCE": tr("Normalised classification entropy"),
    }

    def define_parameters(self) -> list[p.Definition]:
        inputs_help = tr(
            "Continuous variables, in any CRS and resolution. A cell needs a value in every band."
        )
        inputs = p.define_rasters("INPUTS", tr("Rasters"), inputs_help)
        inputs.setFlags(inputs.flags() & ~p.Definition.Flag.FlagOptional)
        directions_help = tr(
            "Rasters of degrees from north, such as aspect. Each band is clustered as its east and "
            "north components, so that 359° is near 1°."
        )
        mask_help = tr("Only cells whose centre is in these polygons, such as a field, are zoned.")
        zones_help = tr("Empty: the number that gives the most distinct zones.")
        output_help = tr("Zone numbers from 1, with 0 as NoData.")
        return [
            inputs,
            p.define_rasters("DIRECTIONS", tr("Direction rasters"), directions_help),
            p.define_source("MASK", tr("Mask"), mask_help, p.POLYGONS, optional=True),
            p.define_integer("ZONES", tr("Number of zones"), zones_help, 2, MAX_ZONES),
            p.define_number(
                "MINIMUM_AREA",
                tr("Minimum patch area (hectares)"),
                tr(
                    "A smaller patch (connected region) is merged with the neighbour that shares "
                    "its longest border. Empty: about 0.2% of the area. 0 keeps every patch."
                ),
                0,
            ),
            *p.mark_advanced(*_define_tuning_parameters()),
            p.define_raster_output("OUTPUT", tr("Zones"), output_help, create_by_default=True),
            p.define_raster_output(
                "OUTPUT_MEMBERSHIPS",
                tr("Memberships"),
                tr("A band for each zone, from 0 to 1. A cell's memberships add up to 1."),
            ),
            p.define_layer_output(
                "OUTPUT_POLYGONS",
                tr("Zone polygons"),
                tr("One multipolygon for each zone, with its area and each band's mean."),
                p.POLYGONS,
                create_by_default=True,
            ),
            common.define_report(),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        """Stack the input rasters and cluster their cells into zones."""
        from ...core.zoning.delineation import ZoningSettings
        from ..readers.raster_stack import RasterStack
        from ..runners.fuzzyzones import run_fuzzy_zoning

        zone_count = arguments.get_integer("ZONES")
        max_zone_count = arguments.get_integer("MAXIMUM_ZONES")
        if zone_count and not run.is_report_requested:
            # Only the report shows the validity indices of higher zone counts.
            max_zone_count = zone_count
        zoning = ZoningSettings(
            zone_count=zone_count,
            max_zone_count=max_zone_count or ZoningSettings.max_zone_count,
            minimum_hectares=arguments.get_number("MINIMUM_AREA"),
            fuzziness=arguments.get_number("FUZZINESS") or ZoningSettings.fuzziness,
            distance=arguments.get_choice("DISTANCE"),
        )
        stack = RasterStack(
            run.log,
            run.transformer,
            arguments.get_rasters("INPUTS"),
            arguments.get_rasters("DIRECTIONS"),
            arguments.get_optional_vector("MASK"),
            arguments.get_flag("AS_MEASUREMENTS"),
        )
        run_fuzzy_zoning(run, stack, zoning)


def _define_tuning_parameters() -> list[p.Definition]:
    maximum_zones_help = tr("Every number from 2 to this is tried, and shown in the report.")
    fuzziness_help = tr(
        "Near 1, each cell belongs to one zone. Higher values share it among several."
    )
    return [
        p.define_integer(
            "MAXIMUM_ZONES", tr("Maximum number of zones"), maximum_zones_help, 2, MAX_ZONES, 8
        ),
        p.define_choice(
            "DISTANCE",
            tr("Distance"),
            tr(
                "Standardised: every band has the same weight. Balanced: correlated bands share "
                "their weight, so that twelve months do not dominate one soil map. Mahalanobis: "
                "every independent component has the same weight, however small its variance. "
                "Euclidean: unscaled values, for bands in one unit."
            ),
            ("standardised", "balanced", "mahalanobis", "euclidean"),
        ),
        p.define_number("FUZZINESS", tr("Fuzziness exponent"), fuzziness_help, 1.05, 3, 1.3),
        p.define_flag(
            "AS_MEASUREMENTS",
            tr("Treat every band as continuous"),
            tr("Ignores metadata that declares a band as categories or directions."),
        ),
    ]
