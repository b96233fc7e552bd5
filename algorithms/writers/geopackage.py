"""Add layers to a GeoPackage or SQLite file without changing its other contents.

The file is changed through SQLite's transactions and never replaced, as QGIS may have it open,
with part of its contents in a write-ahead log.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr

from ...core.progress import check_cancelled
from ..framework.gdal_errors import call_gdal, is_format

_DRIVERS = ["GPKG", "SQLite"]


@dataclass(frozen=True)
class ContainerContents:
    """The objects in a container. Names are in lower case, as SQLite is case-insensitive."""

    driver: str
    layers: list[str]  # the vector layers, in order
    tables: set[str]  # tables that a layer can replace
    views: set[str]
    rasters: set[str]
    all_names: set[str]  # every name in sqlite_master

    def has_other_layers(self, layer_name: str) -> bool:
        return bool({*self.layers, *self.rasters} - {layer_name.lower()})


def is_container(path: Path) -> bool:
    """Return whether `path` is an SQLite database, even a locked or damaged one."""
    if not path.is_file():
        return False
    # GDAL first: closing a file that this process has open in SQLite would drop SQLite's locks.
    if is_format(str(path), _DRIVERS):
        return True
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@contextmanager
def _open_for_update(path: Path) -> Iterator[Any]:
    # Always for update: GDAL will not otherwise open a file that has no vector layer yet.
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR | gdal.OF_UPDATE
    dataset = call_gdal(gdal.OpenEx, str(path), flags, _DRIVERS)
    try:
        yield dataset
    finally:
        # Close now, as a traceback may keep a reference and Windows cannot move an open file.
        if hasattr(dataset, "Close"):
            # All changes have been committed, or have already raised an error.
            with suppress(RuntimeError):
                dataset.Close()
        else:
            dataset.__swig_destroy__(dataset)
            dataset.thisown = False


def _query_names(dataset: Any, query: str) -> set[str]:
    rows = call_gdal(dataset.ExecuteSQL, query)
    if rows is None:
        return set()
    try:
        return {row.GetField(0).lower() for row in rows}
    finally:
        dataset.ReleaseResultSet(rows)


def check_write_lock(path: Path) -> None:
    """Run an empty transaction, which raises OSError if another program is writing."""
    with _open_for_update(path) as dataset:
        call_gdal(dataset.ExecuteSQL, "BEGIN IMMEDIATE")
        call_gdal(dataset.ExecuteSQL, "END")


def read_container_contents(path: Path) -> ContainerContents:
    with _open_for_update(path) as dataset:
        driver = dataset.GetDriver().ShortName
        layers = [dataset.GetLayer(n).GetName().lower() for n in range(dataset.GetLayerCount())]
        tables = _query_names(dataset, "SELECT name FROM sqlite_master WHERE type = 'table'")
        views = _query_names(dataset, "SELECT name FROM sqlite_master WHERE type = 'view'")
        names = _query_names(dataset, "SELECT name FROM sqlite_master")
        rasters = set()
        if driver == "GPKG":
            tables &= set(layers)
            rasters = _query_names(dataset, "SELECT table_name FROM gpkg_contents") - set(layers)
    return ContainerContents(driver, layers, tables, views, rasters, names)


class LayerChange:
    """A replacement of layers in a container. `staged_paths` maps each name to its file."""

    def __init__(
        self, container_path: Path, staged_paths: Mapping[str, Path], is_reversible: bool
    ) -> None:
        self._container_path, self._staged_paths = container_path, staged_paths
        self._is_reversible = is_reversible
        self._backup_paths: dict[str, Path] = {}
        self._is_applied = False

    def apply(self) -> None:
        if self._is_reversible:
            self._back_up_layers()
        _replace_layers(self._container_path, self._staged_paths, cancellable=True)
        self._is_applied = True

    def _back_up_layers(self) -> None:
        with _open_for_update(self._container_path) as dataset:
            for name in self._staged_paths:
                layer = dataset.GetLayerByName(name)
                if layer is not None:
                    path = Path(tempfile.mkdtemp(), self._container_path.name)
                    self._backup_paths[name] = path
                    copy = call_gdal(dataset.GetDriver().Create, str(path), 0, 0, 0)
                    with _open_transaction(copy):
                        _copy_layer(layer, copy, cancellable=True)
                    del copy

    def rollback(self) -> None:
        if self._is_applied:
            backups = {name: self._backup_paths.get(name) for name in self._staged_paths}
            try:
                _replace_layers(self._container_path, backups, cancellable=False)
            except OSError as error:
                note = "".join(f", and a backup is in '{p}'" for p in self._backup_paths.values())
                raise OSError(f"'{self._container_path}' has the new layers{note}") from error
        self.discard_backup()

    def discard_backup(self) -> None:
        for path in self._backup_paths.values():
            shutil.rmtree(path.parent, ignore_errors=True)


@contextmanager
def _open_transaction(dataset: Any) -> Iterator[None]:
    call_gdal(dataset.StartTransaction)
    try:
        yield
    except BaseException:
        call_gdal(dataset.RollbackTransaction)
        raise
    # If the commit fails, closing the file rolls the transaction back.
    call_gdal(dataset.CommitTransaction)


def _replace_layers(
    container_path: Path, paths_by_layer: Mapping[str, Path | None], cancellable: bool
) -> None:
    """Replace the layers in one transaction. A layer whose path is None is only deleted."""
    with _open_for_update(container_path) as dataset, _open_transaction(dataset):
        for name, path in paths_by_layer.items():
            existing = dataset.GetLayerByName(name)
            if existing is not None:
                call_gdal(dataset.ExecuteSQL, f"DELLAYER:{existing.GetName()}")
            if path is not None:
                with _open_for_update(path) as source:
                    _copy_layer(source.GetLayerByName(name), dataset, cancellable)


def _copy_layer(layer: Any, dataset: Any, cancellable: bool) -> None:
    """Copy `layer` into `dataset`. GDAL's CopyLayer commits, so it would end the transaction."""
    options = [f"FID={layer.GetFIDColumn()}"] if layer.GetFIDColumn() else []
    if layer.GetGeometryColumn():
        options.append(f"GEOMETRY_NAME={layer.GetGeometryColumn()}")
    if dataset.GetDriver().ShortName == "SQLite":
        options.append("LAUNDER=NO")
    copy = call_gdal(
        dataset.CreateLayer, layer.GetName(), layer.GetSpatialRef(), layer.GetGeomType(), options
    )
    for field in layer.schema:
        call_gdal(copy.CreateField, field)
    call_gdal(_copy_rows, layer, copy, cancellable)
    # The table, if empty, and its index would otherwise be made after the transaction.
    call_gdal(copy.SyncToDisk)


def _copy_rows(source_layer: Any, target_layer: Any, cancellable: bool) -> None:
    row = ogr.Feature(target_layer.GetLayerDefn())
    columns = list(range(row.GetFieldCount()))
    for feature in source_layer:
        if cancellable:
            check_cancelled()
        row.SetFromWithMap(feature, True, columns)
        row.SetFID(feature.GetFID())
        if target_layer.CreateFeature(row) != ogr.OGRERR_NONE:
            raise OSError(gdal.GetLastErrorMsg())
