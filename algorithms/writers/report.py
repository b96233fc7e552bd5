"""Build a report's map views from a run's data, and write it with the run's settings."""

from __future__ import annotations

import configparser
import platform
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from qgis.core import Qgis

from ...core.explain.rules import Explanation, explain_model
from ...core.frame import Frame, FrameKind
from ...core.modelfile import SavedModel
from ...core.numerics.arrays import Array
from ...core.raster.grid import Grid, Window
from ...core.raster.resampling import Overview
from ...core.zonal.coverage import rasterise_mask
from ...ui.report.maps import ColumnWrap, MapView
from ...ui.report.outliers import build_outlier_markers
from ...ui.report.page import ReportPage
from ...ui.report.rule_maps import PreviewGrid
from ...ui.report.sections import RunRecord, add_run_record
from ..framework.arguments import list_settings
from ..framework.log import Log
from ..readers.crs import LONLAT, CrsTransformer, is_geographic, unwrap_x
from ..readers.output_grid import OutputGrid
from ..readers.point_dataset import PointDataset
from .outputs import RunOutputs

PREVIEW_GRID_SIZE = 180
REPORTED_LIBRARIES = {
    "numpy": "NumPy",
    "scipy": "SciPy",
    "skfuzzy": "scikit-fuzzy",
    "osgeo.gdal": "GDAL",
}


def write_report(log: Log, outputs: RunOutputs, page: ReportPage) -> None:
    """Add the run's warnings, settings and versions to `page`, and save it as OUTPUT_REPORT."""
    metadata = configparser.ConfigParser()
    metadata.read(Path(__file__).parents[2] / "metadata.txt", encoding="utf-8")
    versions = {
        "Fuzzy Surface": metadata["general"]["version"],
        "QGIS": Qgis.QGIS_VERSION,
        "Python": platform.python_version(),
    }
    versions |= {
        name: sys.modules[module].__version__
        for module, name in REPORTED_LIBRARIES.items()
        if module in sys.modules
    }
    for layer in outputs.inputs.layers.get("INPUT", ()):
        page.title += f" – {layer.title}"
    algorithm_id = f"fuzzysurface:{outputs.algorithm.name()}"
    settings = list_settings(outputs.arguments)
    add_run_record(page, RunRecord(algorithm_id, settings, versions, log.warnings))
    page.save(outputs.get_staged_path("OUTPUT_REPORT"))


def explain_saved_model(transformer: CrsTransformer, saved_model: SavedModel) -> list[Explanation]:
    """Explain the model's rules, naming the seasons according to its hemisphere."""
    frame = saved_model.frame
    if frame is None or not frame.crs:
        return explain_model(saved_model)
    latitude = transformer(np.array([frame.origin]), frame.crs, LONLAT)[0, 1]
    return explain_model(saved_model, float(latitude) if np.isfinite(latitude) else None)


def compute_cell_aspect(grid: Grid) -> float:
    """Return a cell's height divided by its width, in ground distance."""
    t, (_, south, _, north) = grid.transform, grid.bounds
    narrowing = np.cos(np.radians((south + north) / 2)) if is_geographic(grid.crs) else 1
    return float(np.hypot(t[2], t[5]) / np.hypot(t[1], t[4]) / max(narrowing, 0.1))


@dataclass(frozen=True, eq=False)
class MapViewBuilder:
    transformer: CrsTransformer
    grid: Grid
    border_edges: Array | None = None  # edges, in columns and rows
    coverage: Overview | None = None  # one band, of the cells that have a value

    @cached_property
    def wrap(self) -> ColumnWrap:
        """The wrap that joins valid cells at the western and eastern edges of a global grid."""
        if self.coverage is None:
            return ColumnWrap()
        west, cell_width = self.grid.transform[:2]
        columns = np.flatnonzero(self.coverage.valid_mask.any(axis=0)) * self.coverage.stride
        x = west + cell_width * (columns + 0.5)
        period = float(np.ptp(unwrap_x(x, self.grid.crs) - x))
        if period <= abs(cell_width):
            return ColumnWrap()
        gap = np.diff(columns).argmax()
        return ColumnWrap(columns[gap : gap + 2].mean(), period / cell_width)

    def to_grid_offsets(self, xy: Array, crs: str) -> Array:
        """Convert `xy` (n, 2) in `crs` to (column, row) offsets in the grid."""
        offsets = self.transformer.to_grid_offsets(xy, crs, self.grid)
        offsets[:, 0] += self.wrap.compute_shifts(offsets[:, 0])
        return offsets

    def build_view(self, dataset: PointDataset) -> MapView:
        grid, aspect = self.grid, compute_cell_aspect(self.grid)
        stations = self.to_grid_offsets(dataset.retained_xy, dataset.features.crs)
        shape, cell_width = (grid.column_count, grid.row_count), self._compute_cell_width()
        edges = self.border_edges
        if edges is not None:
            edges = edges + np.outer((1, 0, 1, 0), self.wrap.compute_shifts(edges[0]))
        view = MapView(*shape, aspect, stations, edges, cell_width, wrap=self.wrap)
        markers = build_outlier_markers(dataset.outliers, self._locate_outliers(dataset), view)
        return replace(view, coverage_overview=self.coverage, outlier_markers=markers)

    def _locate_outliers(self, dataset: PointDataset) -> Array:
        xy = np.reshape([outlier.xy or (np.nan, np.nan) for outlier in dataset.outliers], (-1, 2))
        has_xy = np.isfinite(xy[:, 0])
        if has_xy.any():
            xy[has_xy] = self.to_grid_offsets(xy[has_xy], dataset.features.crs)
        return xy

    def _compute_cell_width(self) -> float | None:
        """Return the cell width in metres at the grid's centre, or None if it has no CRS."""
        grid = self.grid
        if not grid.crs:
            return None
        columns = grid.column_count / 2 + np.array([0, 0.1])
        xy = grid.to_coordinates(np.array([grid.row_count / 2]), columns)[0]
        frame = Frame(LONLAT, kind=FrameKind.GEOCENTRIC)
        first, second = self.transformer.to_frame_positions(xy, grid.crs, frame)
        width = 10 * float(np.linalg.norm(second - first))
        return width if width > 0 else None


def build_preview_grid(
    dataset: PointDataset, output_grid: OutputGrid, cell_aspect: float
) -> PreviewGrid:
    """Build a coarse grid for rule maps, or use the samples if a covariate has no raster."""
    grid = output_grid.grid
    if len(output_grid.rasters.covariates) != len(dataset.samples.covariates):
        return PreviewGrid.from_sites(dataset.samples.sites)
    step = max(1.0, max(grid.row_count, grid.column_count) / PREVIEW_GRID_SIZE)
    shape = grid.row_count, grid.column_count
    rows, columns = (np.arange(min(step, n) / 2, n, step) for n in shape)
    xy = grid.to_coordinates(rows, columns).reshape(-1, 2)
    sites = output_grid.build_sites_at(xy, dataset.frame)
    valid = np.isfinite(sites.positions.sum(axis=1) + sites.covariates.sum(axis=1))
    if output_grid.mask_edges is not None:
        window = Window(0, 0, len(rows), len(columns))
        valid &= rasterise_mask(output_grid.mask_edges / step, window).ravel()
    if not valid.any():
        return PreviewGrid.from_sites(dataset.samples.sites)
    weights = np.cos(np.radians(xy[:, 1])) if is_geographic(grid.crs) else np.ones(len(xy))
    return PreviewGrid(sites.take(valid), weights[valid], valid.reshape(len(rows), -1), cell_aspect)
