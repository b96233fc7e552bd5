"""Description and export of a saved model's rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ...ui.translation import tr
from ..framework import common_parameters as common
from ..framework import parameters as p
from ..framework.settings import ModelSettings
from .algorithm import Algorithm

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext


class ExplainModel(Algorithm):
    title = tr("Explain a model")
    group_id = "models"
    keywords = tr("explain, rules, membership, fis, matlab, octave, export, lapse rate")
    help_text = tr(
        "Describes a saved model's fuzzy rules in words and original units, with their membership "
        "functions.\n"
        "It can also map the dominant rule of each cell, and export the rules: as text to edit and "
        "run in 'Apply fuzzy rules', or as a .fis file for MATLAB or Octave."
    )
    numeric_outputs: ClassVar = {"RULES": tr("Number of rules")}

    def define_parameters(self) -> list[p.Definition]:
        band_help = tr("For the text and the .fis file. Empty: the first band.")
        output_help = tr(
            "The number of the rule with the highest firing strength in each cell. Requires the "
            "model's covariates."
        )
        return [
            common.define_model_input(),
            *p.mark_advanced(
                p.define_text("BAND", tr("Band to export"), band_help),
                *common.define_covariates(),
                *common.define_grid(),
            ),
            common.define_report(),
            p.define_layer_output("OUTPUT_RULES", tr("Rules"), tr("A row for each rule."), p.TABLE),
            p.define_raster_output("OUTPUT", tr("Dominant rule"), output_help),
            p.define_raster_output(
                "OUTPUT_STRENGTH",
                tr("Strength of the dominant rule"),
                tr("The firing strength of that rule, from 0 to 1."),
            ),
            p.define_file_output(
                "OUTPUT_TEXT",
                tr("Rules as text"),
                tr("Rules to edit and run in 'Apply fuzzy rules'. The file lists what they omit."),
                tr("Text files (*.txt)"),
            ),
            p.define_file_output(
                "OUTPUT_FIS",
                tr("MATLAB fuzzy system"),
                tr(
                    "The same rules. A month becomes its cosine and sine, and comments give any "
                    "back-transform."
                ),
                tr("Fuzzy inference systems (*.fis)"),
            ),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        from ..runners.explainmodel import explain_model

        explain_model(run, ModelSettings.from_arguments(arguments), arguments.get_text("BAND"))
