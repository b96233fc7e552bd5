"""Conditional simulation from a saved model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ui.translation import tr
from ..framework import common_parameters as common
from ..framework import parameters as p
from ..framework.settings import MAX_OUTPUT_BANDS, ModelSettings
from .algorithm import Algorithm

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext

DEFAULT_REALISATION_COUNT = 20


class Simulate(Algorithm):
    title = tr("Simulate equally likely maps")
    group_id = "models"
    keywords = tr(
        "simulate, simulation, conditional, gaussian, realisation, realization, monte carlo, "
        "uncertainty, ensemble"
    )
    help_text = tr(
        "Generates realisations that match the samples and their spatial variability, from a saved "
        "model (conditional simulation).\n"
        "Run your own calculation on each realisation to estimate the uncertainty of its result. "
        "For a zone's mean or the area above a threshold, 'Zonal estimates' does this without "
        "writing rasters."
    )

    def define_parameters(self) -> list[p.Definition]:
        bands_help = tr("The model's band names, separated by semicolons. Empty: all bands.")
        output_help = tr("A band for each realisation, such as lead_sim1 and lead_sim2.")
        return [
            common.define_model_input(),
            p.define_integer(
                "REALIZATIONS",
                tr("Number of realisations"),
                tr("Realisations per band. An interval needs 100 or more."),
                1,
                MAX_OUTPUT_BANDS,
                DEFAULT_REALISATION_COUNT,
            ),
            *common.define_covariates(),
            *common.define_grid(),
            *p.mark_advanced(
                p.define_text("BANDS", tr("Bands"), bands_help),
                common.define_seed(),
            ),
            p.define_raster_output(
                "OUTPUT", tr("Realisations"), output_help, create_by_default=True, optional=False
            ),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        from ..runners.simulate import simulate_realisations

        realisation_count = arguments.get_integer("REALIZATIONS") or DEFAULT_REALISATION_COUNT
        settings, bands = ModelSettings.from_arguments(arguments), arguments.get_text("BANDS")
        simulate_realisations(run, settings, bands, realisation_count, arguments.seed)
