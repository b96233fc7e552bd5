"""Writing the realisations of a saved model over a grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...core.block_estimation.simulation import compute_cell_ids
from ...core.data.bands import Band, format_map_title, summarise_band_names
from ...core.errors import InputError
from ...core.frame import Frame
from ...core.modelfile import SavedModel
from ...core.numerics.arrays import Array
from ...core.raster.grid import Window
from ...core.simulation.realisations import ConditionalSimulator
from ...core.sites import Sites
from ...ui.messages.estimates import ASSUMED_CORRELATION_WARNING
from ...ui.styles.palettes import select_ramp_and_unit
from ..framework.settings import MAX_OUTPUT_BANDS, ModelSettings
from ..readers.output_grid import OutputGrid
from ..readers.tile_stream import TileStream
from ..writers.geotiff import BandMetadata, check_raster_capacity
from ..writers.prediction import RasterOutput, style_surface, write_tiles
from .context import RunContext
from .predictraster import read_model_grid


class _IndexedOutputGrid(OutputGrid):
    """An output grid that appends each site's cell id as the last covariate."""

    def build_tile_sites(self, window: Window, frame: Frame) -> tuple[Sites, Array | None]:
        sites, valid = super().build_tile_sites(window, frame)
        cell_ids = compute_cell_ids(window, self.grid)[slice(None) if valid is None else valid]
        return sites.with_covariates(np.column_stack([sites.covariates, cell_ids])), valid


def simulate_realisations(
    run: RunContext, settings: ModelSettings, band_names: str, realisation_count: int, seed: int
) -> None:
    """Write `realisation_count` conditional simulations of each band in `band_names`."""
    saved = SavedModel.load(settings.path)
    run.outputs.result_title = format_map_title(saved.surface.bands)
    frame, output_grid = read_model_grid(run, settings, saved)
    band_indices = _parse_band_indices(band_names, saved.surface.bands)
    if (map_count := len(band_indices) * realisation_count) > MAX_OUTPUT_BANDS:
        raise InputError(
            f"{realisation_count:,} realisations of {len(band_indices):,} bands are {map_count:,} "
            f"maps, and the limit is {MAX_OUTPUT_BANDS:,}. Request fewer, or select bands in "
            "'Bands' (BANDS)."
        )
    bands = [saved.surface.bands[index] for index in band_indices]
    layer = _build_output_layer(run, bands, realisation_count, saved.ramp)
    check_raster_capacity(layer.path, output_grid.grid, len(layer.band_names))
    run.log.set_stage(f"Simulating {len(layer.band_names):,} map(s)")
    simulator = ConditionalSimulator(saved.surface, band_indices, realisation_count, seed)
    if any(model.is_assumed for model in simulator.correlation_models):
        run.log.log_warning(ASSUMED_CORRELATION_WARNING)
    if not all(model.is_exact for model in simulator.correlation_models):
        run.log.log_warning("A rules-only model and its realisations do not reproduce the samples.")

    def simulate_tile(sites: Sites) -> list[Array]:
        model_sites = sites.with_covariates(sites.covariates[:, :-1])
        cell_ids = sites.covariates[:, -1]
        return [simulator.simulate_at(model_sites, cell_ids).reshape(-1, len(sites))]

    indexed_grid = _IndexedOutputGrid(**vars(output_grid))
    tiles = TileStream(simulate_tile, len(layer.band_names), frame, indexed_grid, run.progress)
    (overview,) = write_tiles([layer], tiles)
    style_surface(run.outputs, "OUTPUT", layer, overview)


def _parse_band_indices(text: str, bands: Sequence[Band]) -> list[int]:
    indices = {band.name: index for index, band in enumerate(bands)}
    names = list(dict.fromkeys(name.strip() for name in text.split(";") if name.strip()))
    for name in names:
        if name not in indices:
            raise InputError(
                f"The model has no band '{name[:60]}'. Its bands are "
                f"{summarise_band_names(bands)}. Separate names with semicolons, or leave 'Bands' "
                "(BANDS) empty for all."
            )
    return sorted(indices[name] for name in names) or list(range(len(bands)))


def _build_output_layer(
    run: RunContext, bands: Sequence[Band], realisation_count: int, ramp: str
) -> RasterOutput:
    """Describe the output bands, with each realisation of a series as a separate time series."""
    names, metadata = [], []
    for band in bands:
        band_ramp, unit = select_ramp_and_unit("OUTPUT", band, ramp)
        entry = BandMetadata(band_ramp, unit, band.variable.quantity, band.name)
        for realisation in range(1, realisation_count + 1):
            names.append(f"{band.name}_sim{realisation}")
            if band.time is not None and len(bands) > 1:
                group = f"{band.variable_group.strip('_ ')}_sim{realisation}".lstrip("_")
                entry = entry._replace(variable_group=group, time=band.time)
            metadata.append(entry)
    return RasterOutput(run.outputs.get_staged_path("OUTPUT"), names, metadata)
