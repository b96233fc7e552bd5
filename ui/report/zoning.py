"""Report of fuzzy c-means zones: their map, band statistics and memberships."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from ...core.formatting import format_number
from ...core.numerics.arrays import Array
from ...core.zoning.delineation import ZoneMap
from ...core.zoning.summary import ZoningSummary, describe_zone_count, format_hectares
from ..styles.palettes import sample_colours
from .figures import BLUE, GREY, ORANGE, create_subplots, format_plot_label, render_as_png
from .maps import MapView, plot_band_maps
from .page import ReportPage

_MAX_MAP_DIMENSION, _MAX_TICKS = 1000, 24
_DISTANCE_DESCRIPTIONS = {
    "standardised": "Each band was divided by its standard deviation, so all have equal weight.",
    "balanced": "Each band was standardised, and correlated bands were down-weighted.",
    "mahalanobis": "Mahalanobis distance gave each principal component equal weight.",
    "euclidean": "The bands were not scaled, so those with the most variance have the most weight.",
}


class ZoningBands(NamedTuple):
    names: Sequence[str]
    units: Sequence[str]
    first_variable_bands: list[int]  # the bands whose mean orders the zones

    @property
    def labels(self) -> list[str]:
        return [f"{name} ({unit})" if unit else name for name, unit in zip(self.names, self.units)]

    @property
    def sort_key_label(self) -> str:
        indices = self.first_variable_bands
        first, last = self.names[indices[0]], self.names[indices[-1]]
        return first if first == last else f"the mean of {first} to {last}"


def build_zoning_report(
    zone_map: ZoneMap, summary: ZoningSummary, bands: ZoningBands, view: MapView, ramp: str
) -> ReportPage:
    """Build a page with the zone map, zone statistics, validity indices and memberships."""
    band_count = zone_map.classifier.feature_space.used_band_mask.sum()
    colours, hectares = sample_colours(ramp, zone_map.zone_count), summary.hectares
    page = ReportPage(
        "Fuzzy zones",
        f"{zone_map.zone_count} zones over {format_hectares(hectares.sum())} account for "
        f"{np.nanmean(zone_map.compute_explained_variance()):.0%} of the variance in {band_count} "
        f"band(s), on average. Zone 1 is lowest in {bands.sort_key_label}.\n"
        f"{describe_zone_count(zone_map)}",
    )
    caption = "Each cell is in the zone of its highest membership."
    if zone_map.minimum_hectares:
        fraction = zone_map.reassigned_cell_count / zone_map.statistics.cell_count
        caption = (
            f"Patches under {format_hectares(zone_map.minimum_hectares)} were merged into their "
            f"neighbours, which reassigned {fraction:.1%} of the cells."
        )
    page.add_figure(_plot_zone_map(zone_map.zone_ids, view, colours), caption)
    unit, unit_area = ("ha", 1) if hectares.sum() < 10_000 else ("km²", 100)
    areas = hectares / unit_area
    columns = areas, summary.area_percentages, zone_map.component_counts, summary.mean_memberships
    page.add_table(
        ["Zone", f"Area ({unit})", "Area (%)", "Patches", "Mean membership"],
        list(zip(range(1, zone_map.zone_count + 1), *(column.tolist() for column in columns))),
    )
    _add_zone_means(page, zone_map, summary, bands, colours)
    _add_zone_count_section(page, zone_map)
    page.add_heading("Membership of the assigned zone")
    edges = (0, 0.5, 0.7, 0.9, 1)
    page.add_figure(
        plot_band_maps(summary.membership_overview, view, [""], edges, "value", "Membership"),
        "Each cell's membership of its assigned zone. Dark cells lie between zones, or were in a "
        "small patch that was merged. Membership measures similarity; it is not a probability.",
    )
    _add_method_section(page, zone_map)
    return page


def _add_zone_means(
    page: ReportPage,
    zone_map: ZoneMap,
    summary: ZoningSummary,
    bands: ZoningBands,
    zone_colours: list[str],
) -> None:
    page.add_heading("Differences between the zones")
    used = zone_map.classifier.feature_space.used_band_mask
    if used.sum() > 1:
        names = [name for name, is_used in zip(bands.names, used) if is_used]
        if len(bands.first_variable_bands) == len(used):
            values, label = summary.means[:, used], format_plot_label("Mean", bands.units[0])
        else:
            spread = zone_map.sample.values[:, used].std(axis=0)
            values = (summary.means - summary.overall_means)[:, used] / spread
            label = "Standard deviations from the overall mean"
        png = _plot_zone_profiles(values, names, label, zone_colours)
        page.add_figure(png, "Each zone's mean in each band.")
    page.add_paragraph(
        "Area-weighted means ± standard deviations over all cells of a zone. 'Explained' is the "
        "percentage of a band's variance that lies between the zones, excluding outliers: where it "
        "is low, the zones differ little in that band. It describes these rasters, and does not "
        "test their accuracy."
    )
    headers = [f"Zone {zone}" for zone in range(1, zone_map.zone_count + 1)]
    fractions = zip(zone_map.compute_explained_variance(), used)
    explained = [f"{fraction:.0%}" if is_used else "–" for fraction, is_used in fractions]
    rows = zip(bands.labels, summary.means.T, summary.std_deviations.T, explained)
    page.add_table(
        ["Band", *headers, "Explained"],
        [(label, *_format_mean_and_std(means, stds), text) for label, means, stds, text in rows],
    )
    if zone_map.has_outliers:
        page.add_paragraph("The zones' centres, which are robust to outliers:")
        centres = zip(bands.labels, zone_map.zone_centres.T, zone_map.band_outlier_fractions)
        table = [(name, *map(format_number, row)) for name, row, fraction in centres if fraction]
        page.add_table(["Band", *headers], table)


def _format_mean_and_std(means: Array, std_deviations: Array) -> list[str]:
    """Format "mean ± std", with two significant digits in the median standard deviation."""
    scale = max(np.median(std_deviations), np.ptp(means) / 100)
    pairs = zip(means, std_deviations)
    if not 1e-6 < scale < 1e9:
        return [f"{format_number(mean)} ± {format_number(std)}" for mean, std in pairs]
    decimals = max(0, 1 - int(np.floor(np.log10(scale))))
    texts = [
        f"{round(mean, decimals) + 0.0:.{decimals}f} ±\N{NO-BREAK SPACE}{std:.{decimals}f}"
        for mean, std in pairs
    ]
    return [text.replace("-", "−") for text in texts]


def _add_zone_count_section(page: ReportPage, zone_map: ZoneMap) -> None:
    if len(zone_map.candidate_partitions) == 1:
        return
    page.add_heading("Number of zones")
    page.add_figure(
        _plot_validity_indices(zone_map),
        "The fuzziness performance index (FPI) and normalised classification entropy (NCE) are 0 "
        "if each cell belongs to one zone, and 1 if it belongs to all zones equally.",
    )
    rows = []
    for partition in zone_map.candidate_partitions:
        note = "used" if partition is zone_map.selected_partition else ""
        rows.append((partition.zone_count, round(partition.fpi, 5), round(partition.nce, 5), note))
    page.add_table(["Zones", "FPI", "NCE", ""], rows)


def _add_method_section(page: ReportPage, zone_map: ZoneMap) -> None:
    space, zoning = zone_map.classifier.feature_space, zone_map.settings
    page.add_heading("Method")
    text = (
        f"Fuzzy c-means with exponent {zoning.fuzziness:g}, fitted to "
        f"{len(zone_map.sample.cell_indices):,} of the {zone_map.statistics.cell_count:,} cells, "
        f"evenly spread. {_DISTANCE_DESCRIPTIONS[zoning.distance]}"
    )
    if space.used_band_mask.sum() > 1:
        fraction = space.pc1_variance_fraction
        text += f" The first principal component explains {fraction:.0%} of the bands' variance."
        if zoning.distance == "standardised":
            text += " If correlated bands outweigh others, set 'Distance' (DISTANCE) to balanced."
    page.add_paragraph(text)


@render_as_png
def _plot_zone_map(zone_ids: Array, view: MapView, zone_colours: list[str]) -> Figure:
    figure, (axes,) = view.create_figure(1)
    step = 1 + max(zone_ids.shape) // _MAX_MAP_DIMENSION
    cells = np.ma.masked_equal(zone_ids[::step, ::step], 0)
    axes.imshow(
        cells,
        extent=(0, cells.shape[1] * step, cells.shape[0] * step, 0),
        aspect=view.cell_aspect,
        interpolation="nearest",
        cmap=ListedColormap(zone_colours),
        vmin=0.5,
        vmax=len(zone_colours) + 0.5,
    )
    _add_zone_legend(axes, zone_colours)
    return figure


@render_as_png
def _plot_zone_profiles(
    values: Array, band_names: Sequence[str], y_label: str, zone_colours: list[str]
) -> Figure:
    figure, (axes,) = create_subplots(1, 1, 3.6)
    # The palest colours of a ramp need an outline to be visible on white.
    edge = [withStroke(linewidth=3, foreground=GREY)]
    for row, colour in zip(values, zone_colours):
        line_style = "o-" if len(band_names) <= _MAX_TICKS else "-"
        axes.plot(row, line_style, color=colour, path_effects=edge)
    ticks = range(0, len(band_names), 1 + (len(band_names) - 1) // _MAX_TICKS)
    labels = [format_plot_label(band_names[tick][-24:]) for tick in ticks]
    rotation = {"rotation": 40, "ha": "right"} if len(labels) * max(map(len, labels)) > 90 else {}
    axes.set_xticks(list(ticks))
    axes.set_xticklabels(labels, **rotation)
    axes.set_ylabel(y_label, fontsize=9)
    _add_zone_legend(axes, zone_colours)
    return figure


@render_as_png
def _plot_validity_indices(zone_map: ZoneMap) -> Figure:
    figure, (axes,) = create_subplots(1, 1, 2.6)
    partitions = zone_map.candidate_partitions
    counts = [partition.zone_count for partition in partitions]
    axes.axvline(zone_map.selected_partition.zone_count, color=GREY, linestyle=":")
    axes.plot(counts, [partition.fpi for partition in partitions], "o-", color=BLUE, label="FPI")
    axes.plot(counts, [partition.nce for partition in partitions], "s--", color=ORANGE, label="NCE")
    axes.set(xticks=counts, xlabel="Zones", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.legend(frameon=False)
    return figure


def _add_zone_legend(axes: Any, zone_colours: list[str]) -> None:
    handles = [
        Patch(facecolor=colour, edgecolor=GREY, label=f"Zone {zone}")
        for zone, colour in enumerate(zone_colours, 1)
    ]
    style = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False, "fontsize": 8}
    axes.legend(handles=handles, ncol=1 + (len(handles) - 1) // 12, **style)
