"""The content of an atlas and its page geometry. Lengths are in millimetres."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.data.bands import group_indices
from ..styles.palettes import Legend

MAX_PANELS_PER_PAGE = 12
PAGE_MARGIN, HEADER_HEIGHT, FOOTER_HEIGHT = 12.0, 14.0, 11.0
# The space for the legend, beside or below the map, and for the graticule's labels.
SIDE_LEGEND_WIDTH, BOTTOM_LEGEND_HEIGHT, GRATICULE_LABEL_MARGIN = 50.0, 21.0, 5.0
PANEL_TITLE_HEIGHT, GUTTER = 5.0, 3.0


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    def compute_fitted_width(self, aspect: float) -> float:
        """Return the width of the largest map that fits, where `aspect` is width / height."""
        return min(self.width, self.height * aspect)


@dataclass(frozen=True)
class PageSpec:
    """The content of one band's page."""

    band_name: str
    variable: str
    period: str
    legend: Legend
    minimum: float
    maximum: float
    method_summary: str  # the method and its validation error
    series_key: str | None  # identifies the overview that includes this band, if any


@dataclass(frozen=True)
class MapRegion:
    crs: str
    bounds: tuple[float, ...]  # west, south, east, north
    span_degrees: tuple[float, float] | None  # longitude and latitude; None if not georeferenced
    metres_per_unit: float | None  # per CRS unit; None if the scale varies across the map
    column_count: int = 0  # of the raster
    is_within_outlines: bool = False  # whether every cell with a value is within the outlines

    @property
    def aspect(self) -> float:
        west, south, east, north = self.bounds
        return (east - west) / (north - south)


@dataclass(frozen=True)
class AtlasSpec:
    title: str  # user-defined, or empty
    source_text: str
    page_specs: Sequence[PageSpec]
    region: MapRegion
    paper_size: tuple[float, float]
    method_summaries: dict[str | None, str]  # by series key

    def group_into_pages(self) -> list[list[PageSpec]]:
        """Return the specs on each page: the overviews of each series, then a page per band."""
        overviews = []
        for members in group_indices(spec.series_key for spec in self.page_specs):
            series = [self.page_specs[member] for member in members]
            if series[0].series_key is not None and len(series) > 1:
                page_count = math.ceil(len(series) / MAX_PANELS_PER_PAGE)
                cuts = [len(series) * part // page_count for part in range(page_count + 1)]
                overviews += [series[start:end] for start, end in zip(cuts, cuts[1:])]
        return overviews + [[spec] for spec in self.page_specs]


@dataclass(frozen=True)
class PageGeometry:
    """The division of a page between the maps and the legend."""

    width: float
    height: float
    is_legend_beside: bool
    extra_legend_space: float = 0.0  # added to the default space for a long legend

    @classmethod
    def select_best(cls, paper_size: tuple[float, float], aspect: float) -> PageGeometry:
        """Return the page orientation and legend position that give the largest map."""
        options = [
            cls(*size, beside)
            for size in (paper_size[::-1], paper_size)
            for beside in (True, False)
        ]
        return max(options, key=lambda option: option.map_box.compute_fitted_width(aspect))

    @property
    def body_box(self) -> Box:
        height = self.height - 2 * PAGE_MARGIN - HEADER_HEIGHT - FOOTER_HEIGHT
        return Box(PAGE_MARGIN, PAGE_MARGIN + HEADER_HEIGHT, self.width - 2 * PAGE_MARGIN, height)

    @property
    def map_area_box(self) -> Box:
        body = self.body_box
        if self.is_legend_beside:
            return body._replace(width=body.width - SIDE_LEGEND_WIDTH - self.extra_legend_space)
        return body._replace(height=body.height - BOTTOM_LEGEND_HEIGHT - self.extra_legend_space)

    @property
    def map_box(self) -> Box:
        """The box of a single map, excluding the graticule's labels."""
        left, top, width, height = self.map_area_box
        margin = GRATICULE_LABEL_MARGIN
        return Box(left + margin, top, width - margin, height - margin)

    @property
    def legend_box(self) -> Box:
        body, maps = self.body_box, self.map_area_box
        if self.is_legend_beside:
            return Box(maps.right + 6, body.top, body.right - maps.right - 6, body.height)
        return Box(body.left, maps.bottom + 2, body.width, body.bottom - maps.bottom - 2)

    def compute_panel_boxes(self, panel_count: int, aspect: float) -> list[Box]:
        """Return a grid of `panel_count` maximal map boxes, each with title space above it."""
        area = self.map_area_box

        def compute_cell(columns: int) -> Box:
            rows = math.ceil(panel_count / columns)
            width = (area.width + GUTTER) / columns - GUTTER
            return Box(0, 0, width, (area.height + GUTTER) / rows - GUTTER - PANEL_TITLE_HEIGHT)

        candidates = range(1, panel_count + 1)
        columns = max(candidates, key=lambda n: compute_cell(n).compute_fitted_width(aspect))
        _, _, width, height = compute_cell(columns)
        top = area.top + PANEL_TITLE_HEIGHT
        x_step, y_step = width + GUTTER, height + GUTTER + PANEL_TITLE_HEIGHT
        return [
            Box(
                area.left + index % columns * x_step, top + index // columns * y_step, width, height
            )
            for index in range(panel_count)
        ]
