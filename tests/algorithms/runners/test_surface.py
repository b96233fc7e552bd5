"""`fit_surface`, `validate_surface` and `predict_grid` match Processing without using it."""

from dataclasses import replace

import numpy as np
import pytest
from gis import TEMPORARY, make_points, make_scatter, read_raster, run_algorithm
from qgis.core import QgsApplication, QgsCoordinateTransformContext, QgsProcessingContext

from fuzzysurface.algorithms.framework.arguments import Arguments
from fuzzysurface.algorithms.framework.input_layers import ResolvedInputs
from fuzzysurface.algorithms.framework.log import Log
from fuzzysurface.algorithms.framework.settings import InterpolationSettings, ValidationSettings
from fuzzysurface.algorithms.readers.crs import CrsTransformer
from fuzzysurface.algorithms.runners.surface import (
    fit_surface,
    predict_grid,
    read_interpolation_inputs,
    validate_surface,
)
from fuzzysurface.core.catalogue import METHODS
from fuzzysurface.core.errors import InputError
from fuzzysurface.core.raster import grid

XY, VALUES = make_scatter(60)
LAYER = make_points(XY, v=VALUES)
SETTINGS = InterpolationSettings.from_layer(LAYER, "v")


def read_inputs(settings, method_id="idw", log=None):
    """Read `settings` for the default configuration of method `method_id`."""
    transformer = CrsTransformer(QgsCoordinateTransformContext())
    return read_interpolation_inputs(log or Log(), transformer, settings, METHODS[method_id]())


@pytest.mark.parametrize("method_id", ["auto", "kriging", "idw"])
def test_rasters_and_rmse_match_processing_run(method_id):
    """Both the sequential and the concurrent fit reproduce `processing.run` bit for bit."""
    layers = ["OUTPUT", "OUTPUT_ERROR"]
    expected = run_algorithm(
        method_id, INPUT=LAYER, FIELDS=["v"], **dict.fromkeys(layers, TEMPORARY)
    )

    inputs = read_inputs(SETTINGS, method_id)
    trained = fit_surface(inputs)
    for result in (validate_surface(inputs, trained), validate_surface(inputs)):
        assert (result.scores.rmse, result.map_rmse) == (expected["RMSE"], expected["MAP_RMSE"])
    rasters = np.full(
        (2, 1, inputs.output_grid.grid.row_count, inputs.output_grid.grid.column_count), np.nan
    )
    for window, arrays in predict_grid(
        trained.surface, inputs.dataset.frame, inputs.output_grid, layers
    ):
        rows = slice(window.row, window.row + window.row_count)
        rasters[:, :, rows, window.column : window.column + window.column_count] = arrays
    for name, raster in zip(layers, rasters):
        np.testing.assert_array_equal(raster, read_raster(expected[name]).values)


def test_default_settings_match_parameter_defaults():
    """`InterpolationSettings.from_layer` repeats the parameter defaults, which must not diverge."""
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("fuzzysurface:auto")
    parameters, context = {"INPUT": LAYER, "FIELDS": ["v"]}, QgsProcessingContext()
    inputs = ResolvedInputs(algorithm, parameters, context)
    expected = InterpolationSettings.from_arguments(
        Arguments(algorithm, parameters, inputs, context)
    )
    dataset = replace(expected.dataset, points=SETTINGS.dataset.points)
    assert replace(expected, dataset=dataset) == SETTINGS


def test_tiles_are_computed_on_demand(monkeypatch):
    """Reading one tile must not compute the whole grid."""
    monkeypatch.setattr(grid, "TILE_SIZE", 16)
    inputs, site_counts = read_inputs(SETTINGS), []
    tiles = predict_grid(fit_surface(inputs).surface, inputs.dataset.frame, inputs.output_grid)

    def count_sites(sites):
        site_counts.append(len(sites))
        return tiles.compute(sites)

    next(iter(replace(tiles, compute=count_sites)))
    assert (
        0
        < sum(site_counts)
        < inputs.output_grid.grid.row_count * inputs.output_grid.grid.column_count / 4
    )


def test_log_collects_warnings_without_feedback():
    """A caller without a feedback object reads the warnings from `Log.warnings`."""
    log = Log()
    read_inputs(InterpolationSettings.from_layer(make_points(XY, crs="", v=VALUES), "v"), log=log)
    assert sum("has no CRS" in warning for warning in log.warnings) == 1


def test_validation_without_folds_raises_input_error():
    """`fold_count=0` produces no validation plan."""
    inputs = read_inputs(replace(SETTINGS, validation=ValidationSettings(fold_count=0)))
    with pytest.raises(InputError, match="at least 2 folds"):
        validate_surface(inputs)
