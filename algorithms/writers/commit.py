"""Reversible changes that commit staged files, layers and database tables."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qgis.core import (
    QgsAbstractDatabaseProviderConnection,
    QgsDataSourceUri,
    QgsException,
    QgsProcessingException,
    QgsProviderConnectionException,
    QgsProviderRegistry,
)

from ...core.errors import InputError
from ...ui.styles.qml import GENERATOR_NAME
from .destinations import DatabaseDestination, FileDestination
from .geopackage import LayerChange, is_container, read_container_contents
from .transaction import FileChange, ReversibleChange, is_locked, is_same_destination


class CommitPlan:
    """The changes that move `staged_paths` to their destinations, with each output's QML style.

    It is built at the end of a run, because another run may have created a container meanwhile.
    """

    def __init__(
        self,
        staged_paths: Mapping[FileDestination, Path],
        styles: Mapping[str, str],
        is_input_style: Callable[[Path], bool],
    ) -> None:
        self.results: dict[str, str] = {}
        self._file_changes: list[ReversibleChange] = []
        self._layers_by_container: dict[Path, dict[str, Path]] = {}
        self._reserved_paths = [destination.path for destination in staged_paths]
        for first, *siblings in _group_by_file(list(staged_paths)):
            staged = staged_paths[first]
            layers = {output.layer_name: staged_paths[output] for output in siblings}
            is_shared = bool(siblings)
            if first.is_in_container and is_container(first.path):
                is_shared |= read_container_contents(first.path).has_other_layers(first.layer_name)
                self._layers_by_container[first.path] = {first.layer_name: staged, **layers}
            else:
                if siblings:
                    LayerChange(staged, layers, is_reversible=False).apply()
                self._add_file_moves(staged, first)
            for output in (first, *siblings):
                result = output.raw_path
                if is_shared or output.explicit_layer_name:
                    result += f"|layername={output.layer_name}"
                self.results[output.output_name] = result
            # A style file would apply to every layer of a container.
            style = first.path.with_suffix(".qml")
            if first.output_name in styles and not is_shared and not is_input_style(style):
                self._add_style(styles[first.output_name], staged.with_suffix(".qml"), style)

    def _add_file_moves(self, staged_path: Path, destination: FileDestination) -> None:
        moves: dict[Path, Path | None] = dict.fromkeys(destination.sidecar_paths)
        for file in staged_path.parent.iterdir():
            if file != staged_path:
                moves[destination.path.with_name(file.name)] = file
        moves[destination.path] = staged_path
        self._file_changes += [FileChange(file, target) for target, file in moves.items()]

    def _add_style(self, qml: str, staged_path: Path, target_path: Path) -> None:
        # A raster and a table with the same stem share a .qml path, which goes to the first.
        is_reserved = any(is_same_destination(target_path, path) for path in self._reserved_paths)
        if is_reserved or _is_style_protected(target_path):
            return
        staged_path.write_text(qml, encoding="utf-8")
        self._reserved_paths.append(target_path)
        self._file_changes.append(FileChange(staged_path, target_path))

    def list_changes(self, has_later_changes: bool) -> list[ReversibleChange]:
        """List files first, as they are easiest to roll back. The final step needs no backup."""
        last = None if has_later_changes else next(reversed(self._layers_by_container), None)
        layers = [
            LayerChange(container, staged, is_reversible=container != last)
            for container, staged in self._layers_by_container.items()
        ]
        return [*self._file_changes, *layers]


def _group_by_file(destinations: list[FileDestination]) -> list[list[FileDestination]]:
    """Group the destinations that are layers of the same container."""
    groups: dict[Path, list[FileDestination]] = {}
    for destination in destinations:
        matches = (path for path in groups if is_same_destination(path, destination.path))
        groups.setdefault(next(matches, destination.path), []).append(destination)
    return list(groups.values())


def _is_style_protected(style_path: Path) -> bool:
    """Return whether the user saved this style, possibly for another layer, or it is locked."""
    if not style_path.exists():
        return False
    is_writable = style_path.is_file() and os.access(style_path, os.R_OK | os.W_OK)
    if not is_writable or is_locked(style_path):
        return True
    return f'generator="{GENERATOR_NAME}"'.encode() not in style_path.read_bytes()


@contextmanager
def _convert_to_os_error() -> Iterator[None]:
    try:
        yield
    # QGIS 3.22 raises QgsException instead of QgsProviderConnectionException.
    except (QgsException, QgsProviderConnectionException, QgsProcessingException) as error:
        raise OSError(str(error)) from error


class TableChange:
    """A reversible replacement of a database table. Construction checks the connection."""

    def __init__(
        self,
        destination: DatabaseDestination,
        write: Callable[[], None],
        warn: Callable[[str], None],
    ) -> None:
        self._write, self._warn = write, warn
        uri, output = QgsDataSourceUri(destination.uri), destination.output_name
        self._schema, self._table_name = uri.schema(), uri.table()
        if destination.provider == "postgres":
            self._schema = self._schema or "public"
        self._backup_name, self._has_started = "", False
        metadata = QgsProviderRegistry.instance().providerMetadata(destination.provider)
        if metadata is None or not self._table_name:
            raise InputError(f"{output} is neither a file nor a table of a supported database.")
        try:
            with _convert_to_os_error():
                self._connection = metadata.createConnection(destination.uri, {})
                table_exists = self._has_table()
        except OSError as error:
            # The provider's message can quote the password.
            raise InputError(
                f"Cannot connect to the database of {output}. Check the connection in the Browser."
            ) from error
        rename_capability = QgsAbstractDatabaseProviderConnection.Capability.RenameVectorTable
        if table_exists and not self._connection.capabilities() & rename_capability:
            raise InputError(
                f"Table '{self._table_name}' exists, and this database could not restore it if the "
                f"run failed. Give {output} a new name."
            )

    def _has_table(self) -> bool:
        return bool(self._connection.tableExists(self._schema, self._table_name))

    def apply(self) -> None:
        with _convert_to_os_error():
            if self._has_table():
                backup_name = f"fuzzysurface_{uuid.uuid4().hex[:8]}"
                self._connection.renameVectorTable(self._schema, self._table_name, backup_name)
                self._backup_name = backup_name
            self._has_started = True
            self._write()

    def rollback(self) -> None:
        schema, table, backup = self._schema, self._table_name, self._backup_name
        try:
            with _convert_to_os_error():
                if self._has_started and self._has_table():
                    self._connection.dropVectorTable(schema, table)
                if backup:
                    self._connection.renameVectorTable(schema, backup, table)
        except OSError as error:
            note = f", and the previous table is '{backup}'" if backup else ""
            raise OSError(f"table '{table}' may be incomplete{note}") from error

    def discard_backup(self) -> None:
        if not self._backup_name:
            return
        try:
            with _convert_to_os_error():
                self._connection.dropVectorTable(self._schema, self._backup_name)
        except OSError:
            self._warn(
                f"The previous table '{self._table_name}' could not be dropped, possibly because a "
                f"view uses it. It is now called '{self._backup_name}'."
            )
