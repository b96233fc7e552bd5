"""Maps of the rules' firing strengths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from ...core.numerics.arrays import Array
from ...core.samples import subsample_indices
from ...core.sites import Sites
from .figures import FIGURE_WIDTH, create_subplots, render_as_png

MAX_PREVIEW_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class PreviewGrid:
    """Sites that represent the map: the valid cells of a coarse grid, or else the samples."""

    sites: Sites
    weights: Array
    valid_mask: Array | None = None  # (rows, columns)
    cell_aspect: float = 1.0  # a cell's height over its width

    @classmethod
    def from_sites(cls, sites: Sites) -> PreviewGrid:
        sites = sites.take(subsample_indices(sites, MAX_PREVIEW_SAMPLES, 0))
        return cls(sites, np.ones(len(sites)))

    @property
    def domain_label(self) -> str:
        if self.valid_mask is not None:
            return "area"
        return "samples" if self.sites.has_positions else "rows"

    @property
    def aspect_ratio(self) -> float:
        """The height of the extent divided by its width."""
        if self.valid_mask is not None:
            return self.cell_aspect * self.valid_mask.shape[0] / self.valid_mask.shape[1]
        width, height = np.ptp(self.sites.xy, axis=0)
        return float(height / width) if width else np.inf


@render_as_png
def plot_rule_maps(preview_grid: PreviewGrid, strengths: Array) -> Figure:
    """Plot one map per rule. `strengths` is (rules, sites)."""
    column_count = 4 if preview_grid.aspect_ratio > 0.6 else 3
    height = 0.35 + FIGURE_WIDTH / column_count * float(
        np.clip(preview_grid.aspect_ratio, 0.2, 1.4)
    )
    figure, axes = create_subplots(len(strengths), column_count, height)
    colours = {"cmap": "YlGnBu", "vmin": -0.1, "vmax": 1}
    for rule_number, (panel, values) in enumerate(zip(axes, strengths), 1):
        if preview_grid.valid_mask is None:
            order = np.argsort(values)
            marker_size = float(np.clip(2500 / len(values), 2, 16))
            artist = panel.scatter(
                *preview_grid.sites.xy[order].T, marker_size, values[order], **colours
            )
            panel.set_aspect("equal")
        else:
            cells = np.full(preview_grid.valid_mask.shape, np.nan)
            cells[preview_grid.valid_mask] = values
            aspect = preview_grid.cell_aspect
            artist = panel.imshow(cells, aspect=aspect, interpolation="nearest", **colours)
        panel.set_title(f"Rule {rule_number}", fontsize=10)
        panel.set_axis_off()
    boundaries = np.arange(11) / 10
    bar = figure.colorbar(artist, ax=axes, ticks=[0, 0.5, 1], shrink=0.7, boundaries=boundaries)
    bar.ax.set_yticklabels(["0 (none)", "0.5", "1 (full)"], fontsize=8)
    return figure
