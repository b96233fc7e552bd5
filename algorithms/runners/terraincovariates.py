"""Writing the terrain covariates of a DEM."""

from __future__ import annotations

from ...core.errors import InputError
from ...core.raster.resampling import Overview
from ...core.raster.terrain import TERRAIN_COVARIATE_NAMES
from ...ui.styles.palettes import compute_class_edges
from ...ui.styles.post_processor import LayerVariant
from ...ui.styles.qml import build_surface_style
from ..framework.input_layers import LayerInfo
from ..readers.covariates import compute_terrain
from ..readers.raster import Raster
from ..writers.geotiff import check_raster_capacity, encode_nodata
from ..writers.raster import create_raster_writer
from .context import RunContext


def write_terrain_covariates(run: RunContext, layer: LayerInfo, radius: float) -> None:
    """Derive the terrain covariates from the DEM `layer`, and write one band for each."""
    dem, path = Raster.from_layer(layer, run.log.log_warning), run.outputs.get_staged_path("OUTPUT")
    grid, transformer = dem.grid.check_size(), run.transformer
    check_raster_capacity(path, grid, len(TERRAIN_COVARIATE_NAMES))
    terrain = compute_terrain(dem, radius, transformer, run.progress.create_child(0.3))
    overview = Overview(grid, len(TERRAIN_COVARIATE_NAMES))
    if not terrain.has_coast:
        run.log.log_warning(
            f"'{dem.name}' has no coast, so sea_distance is 0 everywhere and models will drop it."
        )
    with create_raster_writer(path, grid, TERRAIN_COVARIATE_NAMES) as file:
        for window in run.progress.create_child(0.7).track(grid.split_into_tiles()):
            values = terrain.evaluate_window(window, dem.read(window, [1])[0])
            overview.add_tile(window, values)
            file.write(window, encode_nodata(values))
    if overview.select_bands([0]).is_empty:
        raise InputError(f"Raster '{dem.name}' has no data.")

    def build_style(index: int) -> str:
        """Return a band's own legend. The last band is in km, the others in the DEM's unit."""
        band = overview.select_bands([index])
        unit = "km" if index == len(TERRAIN_COVARIATE_NAMES) - 1 else dem.get_unit(1)
        edges = compute_class_edges(band.finite_values, *band.value_range, "value")
        return build_surface_style("value", edges, unit)

    run.outputs.set_style("OUTPUT", lambda: build_style(0))
    names = TERRAIN_COVARIATE_NAMES
    run.outputs.display.set_band_variants(
        "OUTPUT",
        lambda: [
            LayerVariant(name, build_style(i), band_numbers=[i + 1]) for i, name in enumerate(names)
        ],
    )
