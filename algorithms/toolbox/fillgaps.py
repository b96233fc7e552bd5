"""Gap filling (imputation) of station series."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from ...ui.translation import tr
from ..framework import common_parameters as common
from ..framework import parameters as p
from ..framework.settings import PipelineSettings, PointDatasetSettings
from .algorithm import Algorithm

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext


class FillGaps(Algorithm):
    title = tr("Fill gaps in station series")
    group_id = "interpolation"
    keywords = tr(
        "fill, gaps, gap filling, missing values, impute, imputation, complete, series, stations, "
        "daily, monthly, precipitation"
    )
    help_text = tr(
        "Estimates each station's missing values from the other stations, with standard errors.\n"
        "The input has a row for each station and time step, with time fields, or a field for each "
        "month or date. Gross errors are also replaced. The RMSE is measured on held-out blocks of "
        "time steps."
    )
    numeric_outputs: ClassVar = {
        "RMSE": tr("Root mean square error of held-out values"),
        "FILLED_COUNT": tr("Number of filled values"),
    }

    def define_parameters(self) -> list[p.Definition]:
        return [
            *common.define_samples(),
            *common.define_transform_and_bounds(),
            p.define_layer_output(
                "OUTPUT",
                tr("Complete series"),
                tr(
                    "The input rows, then a row for each missing station and time step, with "
                    "filled, std_error, lower90, upper90 and was_missing."
                ),
                p.POINTS,
                create_by_default=True,
                optional=False,
            ),
            common.define_outlier_output("OUTPUT_SUSPECTS"),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        from ..runners.fillgaps import fill_gaps

        dataset = PointDatasetSettings.from_arguments(arguments)
        fill_gaps(run, dataset, PipelineSettings.from_arguments(arguments))
