"""Trends against x, y and the covariates."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ui.translation import tr
from ..framework import common_parameters as common
from ..framework import parameters as p
from ..framework.settings import PointDatasetSettings
from .algorithm import Algorithm

if TYPE_CHECKING:
    from ..framework.arguments import Arguments
    from ..runners.context import RunContext


class TrendAnalysis(Algorithm):
    title = tr("Trend analysis")
    group_id = "evaluation"
    keywords = tr("trend, gradient, lapse rate, elevation, regression, explore")
    help_text = tr(
        "Plots the values against x, y and each covariate, with the slope of each.\n"
        "Use it to identify useful covariates and to estimate a lapse rate."
    )

    def define_parameters(self) -> list[p.Definition]:
        return [
            *common.define_samples(),
            p.define_layer_output(
                "OUTPUT",
                tr("Trends"),
                tr("Slopes per metre or per unit of the covariate, and their leave-one-out NSE."),
                p.TABLE,
            ),
            common.define_report(),
        ]

    def execute(self, arguments: Arguments, run: RunContext) -> None:
        from ..runners.trendanalysis import analyse_trends

        analyse_trends(run, PointDatasetSettings.from_arguments(arguments), arguments.seed)
