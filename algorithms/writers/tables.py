"""Write rows, with or without geometry, to a file or any other Processing destination."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from osgeo import ogr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsVectorFileWriter,
    QgsWkbTypes,
)
from qgis.PyQt import QtCore, sip

from ...core.errors import InputError
from ...core.progress import check_cancelled
from ...ui.escaping import escape_unprintable
from ...ui.styles.post_processor import skip_loading
from ..framework.gdal_errors import call_gdal, raise_gdal_errors
from .destinations import GEOPACKAGE, PROVIDER_FORMAT, VECTOR_FORMATS, VectorFormat
from .disk_space import check_free_space

# Rows of one input feature repeat its key.
_REGENERATE_KEYS_FLAG = QgsFeatureSink.SinkFlag.RegeneratePrimaryKey


@dataclass(frozen=True, eq=False)
class OutputTable:
    """Rows of (geometry, values of `inherited_fields` then of `columns`). NaN becomes NULL."""

    columns: dict[str, type]
    rows: Iterable[tuple[QgsGeometry | None, Sequence[Any]]]
    wkb_type: Any = QgsWkbTypes.Type.NoGeometry
    crs: QgsCoordinateReferenceSystem = field(default_factory=QgsCoordinateReferenceSystem)
    inherited_fields: QgsFields = field(default_factory=QgsFields)
    has_spatial_index: bool = True  # whether a new GeoPackage gets a spatial index

    def resolve_column_names(self, format: VectorFormat = PROVIDER_FORMAT) -> list[str]:
        """Return unique column names that are valid in `format`."""
        names: list[str] = []
        used_names = set(format.reserved_columns)
        if format is GEOPACKAGE and any(map(_is_fid_column, self.inherited_fields)):
            used_names.remove("fid")
        for name in [*self.inherited_fields.names(), *self.columns]:
            suffixes = ("" if n == 1 else f"_{n}" for n in count(1))
            options = (_sanitise_column_name(name, suffix, format) for suffix in suffixes)
            names.append(next(option for option in options if option.lower() not in used_names))
            used_names.add(names[-1].lower())
        return names

    def resolve_column_name(self, column: str, format: VectorFormat) -> str:
        index = len(self.inherited_fields) + list(self.columns).index(column)
        return self.resolve_column_names(format)[index]

    def build_fields(self, format: VectorFormat = PROVIDER_FORMAT) -> QgsFields:
        fields = QgsFields()
        columns = [*self.inherited_fields, *map(_create_field, self.columns.values())]
        for name, column in zip(self.resolve_column_names(format), columns):
            renamed = QgsField(column)
            renamed.setName(name)
            if format is not PROVIDER_FORMAT and column.type() == _create_field(float).type():
                # Most sources ignore length and precision, but a file would round to them.
                renamed.setLength(0)
                renamed.setPrecision(0)
            fields.append(renamed)
        return fields

    def iter_features(
        self, convert_text: Callable[[str], str] | None = None
    ) -> Iterator[QgsFeature]:
        """Yield the rows as features, applying `convert_text` to every string."""
        for geometry, values in self.rows:
            check_cancelled()
            cells = [None if isinstance(v, float) and math.isnan(v) else v for v in values]
            if convert_text is not None:
                cells = _convert_strings(cells, convert_text)
            feature = QgsFeature()
            feature.setAttributes(cells)
            if geometry is not None:
                feature.setGeometry(geometry)
            yield feature


def _convert_strings(value: Any, convert_text: Callable[[str], str]) -> Any:
    """Convert strings in lists too: QGIS joins a list into text if the format has no list type."""
    if isinstance(value, list):
        return [_convert_strings(item, convert_text) for item in value]
    return convert_text(value) if isinstance(value, str) else value


def _is_fid_column(column: QgsField) -> bool:
    """Return whether a GeoPackage can use `column` as its feature id."""
    is_integer = column.isNumeric() and column.type() != _create_field(float).type()
    return bool(is_integer and column.name().lower() == "fid")


def _create_field(python_type: type) -> QgsField:
    name = {float: "Double", int: "Int", str: "String", date: "Date"}[python_type]
    if Qgis.QGIS_VERSION_INT >= 33800:
        name = f"Q{name}" if python_type in (str, date) else name
        return QgsField("", getattr(QtCore.QMetaType.Type, name))
    return QgsField("", getattr(QtCore.QVariant.Type, name))


def _escape_formula(text: str, format: VectorFormat) -> str:
    """Escape `text` so that a spreadsheet does not evaluate it as a formula."""
    is_formula = format.formula_pattern and re.match(format.formula_pattern, text)
    return "'" + text if is_formula else text


def _sanitise_column_name(name: str, suffix: str, format: VectorFormat) -> str:
    name, limit = escape_unprintable(name), format.max_name_bytes
    if format.needs_identifier_names:
        name = re.sub(r"\W|^(?=\d)", "_", name)
    if limit is None or len((name + suffix).encode()) <= limit:
        return _escape_formula(name + suffix, format)
    # Keep the ending that distinguishes `<band>_mean` from `<band>_max`.
    head, _, tail = name.rpartition("_")
    ending = suffix.lstrip("_") + ("_" + tail.encode()[:4].decode(errors="ignore") if head else "")
    return (head or tail).encode()[: limit - len(ending.encode())].decode(errors="ignore") + ending


def _sanitise_text(text: str, file_name: str, format: VectorFormat, encoding: str) -> str:
    """Escape `text` for `format`. Raise InputError if QGIS would truncate or corrupt it."""
    try:
        byte_count = len(text.encode(encoding))
    except UnicodeEncodeError as error:
        raise InputError(
            f"'{file_name}' cannot hold {text[:40]!r} in encoding {encoding}. Choose UTF-8."
        ) from error
    if format.max_text_bytes is not None and byte_count > format.max_text_bytes:
        raise InputError(
            f"'{file_name}' holds {format.max_text_bytes} bytes of text in a cell, and "
            f"{text[:40]!r}… has {byte_count:,}. Use a GeoPackage."
        )
    return _escape_formula(text, format)


def _check_schema(
    table: OutputTable, file_name: str, layer_name: str, format: VectorFormat
) -> None:
    has_geometry = table.wkb_type != QgsWkbTypes.Type.NoGeometry
    if format.needs_geometry and not has_geometry and not layer_name:
        raise InputError(f"'{file_name}' cannot hold a table without geometry. Use .gpkg or .csv.")
    column_count = len(table.inherited_fields) + len(table.columns)
    if format.max_columns is not None and column_count > format.max_columns:
        raise InputError(
            f"'{file_name}' can hold {format.max_columns:,} columns, and the result has "
            f"{column_count:,}. Use fewer bands or statistics, or a .csv file."
        )
    has_crs_code = table.crs.authid().startswith(("EPSG:", "OGC:")) or not table.crs.isValid()
    if format.needs_crs_code and has_geometry and not has_crs_code:
        raise InputError(
            f"'{file_name}' cannot record a CRS that has no EPSG code. Use a GeoPackage."
        )


def write_table_file(
    path: Path,
    table: OutputTable,
    context: QgsProcessingContext,
    layer_name: str = "",
    encoding: str = "UTF-8",
) -> None:
    """Write `table` to a new file, in the format given by the suffix of `path`."""
    format = VECTOR_FORMATS[path.suffix[1:]]
    _check_schema(table, path.name, layer_name, format)
    sanitise = partial(_sanitise_text, file_name=path.name, format=format, encoding=encoding)
    fields = table.build_fields(format)
    for name in fields.names():
        sanitise(name)
    needs_sanitising = format.allows_any_encoding or format.formula_pattern
    features = table.iter_features(sanitise if needs_sanitising else None)
    options = _build_save_options(format, layer_name, encoding, table.has_spatial_index)
    schema, transform_context = (fields, table.wkb_type, table.crs), context.transformContext()
    writer = QgsVectorFileWriter.create(
        str(path), *schema, transform_context, options, _REGENERATE_KEYS_FLAG
    )
    try:
        with raise_gdal_errors():
            try:
                if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
                    raise OSError(f"{path.name}: {writer.errorMessage()}")
                written_count = _write_features(writer, features, path.name)
            finally:
                # A traceback could keep the writer until its directory is gone, causing a crash.
                sip.delete(writer)
    finally:
        # Some drivers do not report a full disk, especially while closing the file.
        check_free_space(path, 2**16)
    # A sheet's header can be counted as a row, so the count may be one too high.
    if written_count and _count_features(path, layer_name) < written_count:
        raise OSError(f"{path.name} could not be written in full")


def _build_save_options(
    format: VectorFormat, layer_name: str, encoding: str, has_spatial_index: bool
) -> Any:
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName = format.driver, layer_name
    options.fileEncoding = encoding
    options.datasourceOptions = QgsVectorFileWriter.defaultDatasetOptions(format.driver)
    settings = (*QgsVectorFileWriter.defaultLayerOptions(format.driver), *format.layer_options)
    if format is GEOPACKAGE and not has_spatial_index:
        settings += ("SPATIAL_INDEX=NO",)
    latest = {option.partition("=")[0]: option for option in settings}.values()
    # QGIS 3.22 has the default "SRID=", which removes the CRS of an SQLite layer.
    options.layerOptions = [option for option in latest if not option.endswith("=")]
    return options


def _count_features(path: Path, layer_name: str) -> int:
    dataset = call_gdal(ogr.Open, str(path))
    if dataset is None:
        return 0
    layer = dataset.GetLayer(0) if dataset.GetLayerCount() else dataset.GetLayerByName(layer_name)
    return 0 if layer is None else int(call_gdal(layer.GetFeatureCount))


def write_table_sink(
    algorithm: QgsProcessingAlgorithm,
    parameters: dict[str, Any],
    output_name: str,
    context: QgsProcessingContext,
    table: OutputTable,
) -> str:
    """Write `table` to a temporary layer or database table, and return its destination id."""
    schema = table.build_fields(), table.wkb_type, table.crs
    sink, destination = algorithm.parameterAsSink(
        parameters, output_name, context, *schema, _REGENERATE_KEYS_FLAG
    )
    try:
        _write_features(sink, table.iter_features(), output_name)
    except BaseException:
        skip_loading(context, destination)
        raise
    finally:
        sip.delete(sink)
    return str(destination)


def _write_features(
    sink: QgsFeatureSink, features: Iterable[QgsFeature], destination_name: str
) -> int:
    written_count = 0
    for feature in features:
        written_count += 1
        if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
            raise OSError(f"{destination_name}: {sink.lastError()}")
    if not sink.flushBuffer():
        raise OSError(f"{destination_name}: {sink.lastError()}")
    return written_count
