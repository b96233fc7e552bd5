"""Fuzzy zoning of a raster stack: the zone raster, memberships, polygons and report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from qgis.core import QgsGeometry, QgsWkbTypes

from ...core.formatting import format_number
from ...core.numerics.arrays import Array
from ...core.progress import Progress
from ...core.raster.grid import Window
from ...core.zoning import summary as messages
from ...core.zoning.delineation import ZoneMap, ZoningSettings, delineate_zones
from ...core.zoning.stack import to_slices
from ...core.zoning.summary import ZoningSummary, summarise_zones
from ...ui.report.maps import MapView
from ...ui.report.zoning import ZoningBands, build_zoning_report
from ...ui.styles.palettes import sample_colours
from ...ui.styles.qml import build_categorised_style, build_class_style, build_surface_style
from ..readers.crs import parse_crs
from ..readers.raster_stack import RasterStack
from ..writers.geotiff import BandMetadata, check_raster_capacity, encode_nodata
from ..writers.provenance import Provenance
from ..writers.raster import create_raster_writer
from ..writers.report import compute_cell_aspect, write_report
from ..writers.tables import OutputTable
from ..writers.vectorize import polygonize_classes
from .classify import select_raster_ramp
from .context import RunContext

ZONE_COLUMNS = {"zone": int, "area_ha": float, "percent": float}
ZONE_COLUMNS |= {"patches": int, "membership": float}


def run_fuzzy_zoning(run: RunContext, stack: RasterStack, settings: ZoningSettings) -> None:
    """Delineate zones by fuzzy c-means clustering of `stack`, and write the requested outputs."""
    outputs, progress = run.outputs, run.progress
    check_raster_capacity(outputs.ensure_staged_path("OUTPUT"), stack.full_grid, 1, 1)
    if outputs.is_requested("OUTPUT_MEMBERSHIPS"):
        path = outputs.get_staged_path("OUTPUT_MEMBERSHIPS")
        check_raster_capacity(path, stack.full_grid, settings.zone_count or 2)
    outputs.check_writable("OUTPUT_POLYGONS", _build_zone_table(stack, []))
    outputs.result_title = stack.rasters[0].name

    run.log.set_stage("Finding the zones")
    zones = delineate_zones(stack, settings, progress.create_child(0.6))
    run.log.log_info(messages.describe_zone_count(zones))
    run.log.log_info(
        f"The minimum patch area is {messages.format_hectares(zones.minimum_hectares)}."
    )
    run.log.log_warning(*messages.iter_zoning_warnings(zones, stack.names))
    partition = zones.selected_partition
    run.results |= {"ZONE_COUNT": zones.zone_count, "FPI": partition.fpi, "NCE": partition.nce}

    run.log.set_stage("Measuring the zones")
    summary = _measure_zones(run, stack, zones, progress.create_child(0.25))
    labels = _format_zone_labels(stack, summary)
    ramp = select_raster_ramp(stack.rasters[0])
    _write_zone_raster(run, stack, zones, labels, ramp)
    if outputs.is_requested("OUTPUT_POLYGONS"):
        run.log.set_stage("Tracing the zones")
        rows = list(_iter_zone_polygons(run, zones, summary, progress.create_child(0.1)))
        outputs.write_table("OUTPUT_POLYGONS", _build_zone_table(stack, rows))
    _style_outputs(run, ramp, labels)
    if run.is_report_requested:
        write_zoning_report(run, stack, zones, summary, ramp)


def _measure_zones(
    run: RunContext, stack: RasterStack, zones: ZoneMap, progress: Progress
) -> ZoningSummary:
    """Summarise the zones, writing the membership raster in the same pass if it is requested."""
    if not run.outputs.is_requested("OUTPUT_MEMBERSHIPS"):
        return summarise_zones(stack, zones, lambda *_: None, progress)
    names = [f"zone_{number}" for number in range(1, zones.zone_count + 1)]
    metadata = BandMetadata(
        "probability", variable_group="membership", title="membership of a zone"
    )
    path = run.outputs.get_staged_path("OUTPUT_MEMBERSHIPS")
    with create_raster_writer(path, stack.full_grid, names, [metadata] * len(names)) as file:

        def write_tile(window: Window, memberships: Array) -> None:
            file.write(stack.to_full_grid_window(window), encode_nodata(memberships))

        return summarise_zones(stack, zones, write_tile, progress)


def _format_zone_labels(stack: RasterStack, summary: ZoningSummary) -> list[str]:
    """Label each zone with its number and mean, with enough digits to distinguish the means."""
    means = summary.means[:, stack.first_variable_bands].mean(axis=1)
    digits = next((n for n in (3, 4, 5) if len({f"{m:.{n}g}" for m in means}) == len(means)), 3)
    return [
        f"Zone {number}: {format_number(mean, digits=digits)} {stack.units[0]}".strip()
        for number, mean in enumerate(means, 1)
    ]


def _write_zone_raster(
    run: RunContext, stack: RasterStack, zones: ZoneMap, labels: list[str], ramp: str
) -> None:
    record = Provenance(classes=list(zip(labels, sample_colours(ramp, len(labels))))).to_json()
    metadata = BandMetadata(variable_group="zone", title="zone", class_labels=tuple(labels))
    path, grid = run.outputs.get_staged_path("OUTPUT"), stack.full_grid
    with create_raster_writer(path, grid, ["zone"], [metadata], True, provenance=record) as file:
        for window in stack.grid.split_into_tiles():
            file.write(stack.to_full_grid_window(window), zones.zone_ids[to_slices(window)][None])


def _build_zone_table(stack: RasterStack, rows: list[tuple[QgsGeometry, list[Any]]]) -> OutputTable:
    statistics = {f"{name}_{kind}": float for kind in ("mean", "std") for name in stack.names}
    columns = ZONE_COLUMNS | statistics
    return OutputTable(columns, rows, QgsWkbTypes.Type.MultiPolygon, parse_crs(stack.full_grid.crs))


def _iter_zone_polygons(
    run: RunContext, zones: ZoneMap, summary: ZoningSummary, progress: Progress
) -> Iterator[tuple[QgsGeometry, list[Any]]]:
    """Yield each zone's polygon and attributes, traced from the written raster so they match."""
    for _, zone_id, geometry in polygonize_classes(run.outputs.get_staged_path("OUTPUT"), progress):
        zone = zone_id - 1
        areas = float(summary.hectares[zone]), float(summary.area_percentages[zone])
        means, deviations = summary.means[zone], summary.std_deviations[zone]
        statistics = np.r_[summary.mean_memberships[zone], means, deviations].tolist()
        yield geometry, [zone_id, *areas, int(zones.component_counts[zone]), *statistics]


def _style_outputs(run: RunContext, ramp: str, labels: list[str]) -> None:
    outputs = run.outputs
    outputs.set_style("OUTPUT", lambda: build_class_style(ramp, labels))
    edges = (0, 0.25, 0.5, 0.75, 1)
    outputs.set_style("OUTPUT_MEMBERSHIPS", lambda: build_surface_style("probability", edges, ""))
    outputs.set_style("OUTPUT_POLYGONS", lambda: build_categorised_style("zone", ramp, labels))


def write_zoning_report(
    run: RunContext, stack: RasterStack, zones: ZoneMap, summary: ZoningSummary, ramp: str
) -> None:
    grid = stack.grid
    view = MapView(grid.column_count, grid.row_count, compute_cell_aspect(grid), np.zeros((0, 2)))
    bands = ZoningBands(stack.names, stack.units, stack.first_variable_bands)
    write_report(run.log, run.outputs, build_zoning_report(zones, summary, bands, view, ramp))
