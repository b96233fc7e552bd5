"""Gap filling (imputation) of station series: writes the input rows and the absent rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
from qgis.core import QgsGeometry, QgsPointXY, QgsWkbTypes

from ...core.data.bands import build_band_groups, format_map_title
from ...core.errors import InputError
from ...core.evaluation.imputation import ImputationResult, impute_series
from ...core.evaluation.validation import Validation
from ...core.methods.stacking import Auto
from ...core.numerics.arrays import Array, iter_blocks
from ..framework.settings import PipelineSettings, PointDatasetSettings
from ..readers.features import iter_features
from ..readers.point_dataset import PointDataset, read_point_dataset
from ..writers.diagnostics import log_scores, write_outliers
from ..writers.tables import OutputTable
from .context import RunContext
from .recipes import build_recipe

IMPUTATION_COLUMNS = ("filled", "std_error", "lower90", "upper90")
Row = tuple[QgsGeometry, list[Any]]


def fill_gaps(
    run: RunContext, dataset_settings: PointDatasetSettings, settings: PipelineSettings
) -> None:
    """Impute the missing values of a station series, and write them with their uncertainty."""
    step = run.progress.create_child(0.2)
    dataset = read_point_dataset(run.log, run.transformer, dataset_settings, step)
    run.outputs.result_title = format_map_title(dataset.samples.bands)
    samples, fields, source = dataset.samples, dataset.settings.fields, dataset.features.source
    if len(samples.time_axis) < 2:
        raise InputError(
            "A series needs at least 2 time steps. Choose 'Time fields' (TIME_FIELD), or value "
            "fields named after months or dates."
        )
    kinds: dict[str, type] = dict.fromkeys(IMPUTATION_COLUMNS, float) | {"was_missing": int}
    columns = {
        name if len(fields) == 1 else f"{name}_{field}": kind
        for field in fields
        for name, kind in kinds.items()
    }
    if dataset.settings.laboratory.unit_field:
        columns["value_unit"] = str
    schema = QgsWkbTypes.Type.Point, source.sourceCrs(), source.fields()
    run.outputs.check_writable("OUTPUT", OutputTable(columns, [], *schema))
    write_outliers(run.outputs, dataset, "OUTPUT_SUSPECTS")
    run.log.set_stage("Filling missing values")
    recipe = build_recipe(Auto(settings.seed), settings, dataset_settings.keep_outliers)
    imputation = impute_series(recipe, samples, run.progress.create_child(0.6))
    _report_imputation_scores(run, dataset, imputation)
    # A spatial index is of little use with so few locations, and building it cannot be cancelled.
    table = OutputTable(
        columns, _iter_output_rows(dataset, imputation), *schema, has_spatial_index=False
    )
    run.outputs.write_table("OUTPUT", table)


def _report_imputation_scores(
    run: RunContext, dataset: PointDataset, imputation: ImputationResult
) -> None:
    observations = dataset.observations
    filled = imputation.missing_mask & np.isfinite(imputation.values)
    estimates = np.array([imputation.held_out_predictions] * 3)
    validation = Validation.from_observations(observations, estimates)
    run.results["FILLED_COUNT"] = int(filled.sum())
    run.log.log_info(f"{filled.sum():,} value(s) filled.")
    if not validation.scores.value_count:
        run.log.log_warning("No validation score: the records are too short to hold out values.")
        return
    run.results["RMSE"] = validation.scores.rmse
    for group in build_band_groups(dataset.samples.bands):
        scores = validation.take(observations.compute_band_mask(group.band_indices)).scores
        log_scores(run.log, scores, "cross-validation on time blocks", group.title)


def _iter_output_rows(dataset: PointDataset, imputation: ImputationResult) -> Iterator[Row]:
    """Yield the input rows, then a row for each absent combination of station and time step.

    An added row copies the time fields, and those attributes that are constant for its station.
    In a table of analytes, each analyte at a station is a separate series.
    """
    features, sites = dataset.features, dataset.samples.sites
    field_count = len(dataset.settings.fields)
    bounds = imputation.lower, imputation.upper
    table = np.array([imputation.values, imputation.std_error, *bounds, imputation.missing_mask])
    analytes, laboratory = dataset.analytes, dataset.settings.laboratory
    analyte_count = 1 if analytes is None else len(analytes.names)
    table = table.reshape(5, analyte_count, field_count, -1, len(sites)).transpose(3, 1, 4, 2, 0)
    table = table.reshape(len(table), -1, field_count, 5)
    stations, steps = dataset.find_row_locations(), dataset.row_time_indices
    if analytes is not None:
        is_mapped = (stations >= 0) & (analytes.indices >= 0)
        stations = np.where(is_mapped, analytes.indices * len(sites) + stations, -1)
    bands = dataset.samples.bands
    units = [band.variable.unit for band in bands[:: len(bands) // analyte_count]]

    def get_unit_cells(station: int) -> list[str | None]:
        unit = units[station // len(sites)] if station >= 0 else None
        return [unit] if laboratory.unit_field else []

    names = features.source.fields().names()
    time_columns = [names.index(name) for name in dataset.settings.time_fields]
    value_fields = [*dataset.settings.fields, laboratory.unit_field, laboratory.qualifier_field]
    value_columns = [names.index(name) for name in value_fields if name]
    other_columns = [i for i in range(len(names)) if i not in (*time_columns, *value_columns)]
    station_attributes: dict[int, list[Any]] = {}
    times: dict[int, list[Any]] = {}
    get_point = lru_cache(len(sites))(_make_point_geometry)
    input_rows = _iter_input_rows(dataset, table, stations, steps)
    point_counts = np.bincount(features.feature_indices, minlength=features.feature_count).tolist()
    for point_count, feature in zip(point_counts, iter_features(features.source)):
        attributes = feature.attributes()
        if not point_count:
            yield QgsGeometry(), [*attributes, *[None] * (5 * field_count), *get_unit_cells(-1)]
        for station, step, xy, cells in islice(input_rows, point_count):
            if station >= 0 and step >= 0:
                constant = station_attributes.setdefault(station, attributes[:])
                for index in other_columns:
                    if constant[index] != attributes[index]:
                        constant[index] = None
                times.setdefault(step, attributes)
            yield get_point(*xy), attributes + cells + get_unit_cells(station)
    absent = np.ones(table.shape[:2], bool)
    valid = (stations >= 0) & (steps >= 0)
    absent[steps[valid], stations[valid]] = False
    locations = dataset.xy.tolist()
    for station in sorted(station_attributes):
        xy = locations[station % len(sites)]
        absent_steps = [t for t in np.flatnonzero(absent[:, station]).tolist() if t in times]
        for step, cells in zip(absent_steps, _to_attribute_rows(table[absent_steps, station])):
            attributes = list(station_attributes[station])
            for index in (*time_columns, *value_columns):
                attributes[index] = times[step][index] if index in time_columns else None
            if analytes is not None:
                analyte = analytes.names[station // len(sites)]
                index = names.index(laboratory.variable_field)
                attributes[index] = analyte if attributes[index] is None else attributes[index]
            yield get_point(*xy), attributes + cells + get_unit_cells(station)


def _iter_input_rows(
    dataset: PointDataset, imputed: Array, station_indices: Array, time_indices: Array
) -> Iterator[tuple[int, int, list[float], list[Any]]]:
    """Yield (station, time step, xy, new attributes). `imputed` is (times, stations, fields, 5)."""
    measured = _collect_input_values(dataset).T
    for rows in iter_blocks(len(measured), imputed[0, 0].size):
        stations, steps = station_indices[rows], time_indices[rows]
        values = imputed[steps, stations]
        values[(stations < 0) | (steps < 0)] = np.nan
        # Duplicate rows at one location and time step each keep their measured value.
        is_measured = (values[..., 4] == 0) & np.isfinite(measured[rows])
        for column in (0, 2, 3):
            values[is_measured, column] = measured[rows][is_measured]
        xy = dataset.features.xy[rows].tolist()
        yield from zip(stations.tolist(), steps.tolist(), xy, _to_attribute_rows(values))


def _collect_input_values(dataset: PointDataset) -> Array:
    """Return the values (fields, rows) as they were read, with NaN where missing."""
    observations, fields = dataset.observations, len(dataset.settings.fields)
    values = np.full((fields, len(dataset.features.xy)), np.nan)
    variable_count = fields * (1 if dataset.analytes is None else len(dataset.analytes.names))
    field = observations.band_indices // (len(dataset.samples.bands) // variable_count) % fields
    values[field, observations.row_indices] = observations.values
    return values


def _make_point_geometry(x: float, y: float) -> QgsGeometry:
    return QgsGeometry.fromPointXY(QgsPointXY(x, y))


def _to_attribute_rows(values: Array) -> list[list[Any]]:
    """Flatten `values` (rows, fields, 5) to attribute lists. The last of the 5 is `was_missing`."""
    cells, flags = values.astype(object), values[..., 4]
    cells[..., 4] = (flags == 1).astype(int)
    cells[np.isnan(values)] = None
    return list(cells.reshape(len(cells), 5 * cells.shape[1]).tolist())
