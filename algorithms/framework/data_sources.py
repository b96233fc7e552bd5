"""The files and database tables that a layer reads, directly or through other layers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qgis.core import (
    QgsDataSourceUri,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsVirtualLayerDefinition,
)
from qgis.PyQt.QtCore import QUrl

# The VRT files of the band layers of a.tif are in the directory a.tif.bands.
BAND_DIRECTORY_SUFFIX = ".bands"


@dataclass(frozen=True)
class DataSource:
    provider: str  # empty for a file that is not a layer
    path: str  # empty unless it is a file
    # In a file: the layer's name or index, or None if any layer may be read.
    # In a database: a table or a query.
    layer: str | int | None = None
    # The path that GDAL opens, which differs from `path` inside an archive.
    gdal_path: str = ""
    database: str = ""
    schema: str = ""

    @classmethod
    def from_uri(cls, provider: str, uri: str) -> DataSource:
        """Parse the data source `uri` of the QGIS data provider named `provider`."""
        if provider == "spatialite":
            parsed = QgsDataSourceUri(uri)
            is_query = parsed.table().startswith("(")
            return cls(provider, parsed.database(), None if is_query else parsed.table())
        parts = QgsProviderRegistry.instance().decodeUri(provider, uri)
        path = parts.get("path") or ""
        if path.startswith("PG:"):
            # OGR's PostgreSQL driver, which names a table as schema.table.
            schema, _, table = (parts.get("layerName") or "").rpartition(".")
            return cls("postgres", "", table, "", QgsDataSourceUri(path[3:]).database(), schema)
        if not path:
            parsed = QgsDataSourceUri(uri)
            return cls(provider, "", parsed.table(), "", parsed.database(), parsed.schema())
        layer: str | int | None = parts.get("layerName") or parts.get("layerId") or 0
        if provider != "ogr":
            # No vector layer has an empty name, so a raster's container can take other layers.
            layer = ""
        elif "select" in (parts.get("subset") or "").lower():
            layer = None
        gdal_path = uri.partition("|")[0] if provider in ("ogr", "gdal") else ""
        if path.endswith(".vrt") and Path(path).parent.suffix == BAND_DIRECTORY_SUFFIX:
            # GDAL does not list the file of a NetCDF variable among the files of a VRT.
            path = str(Path(path).parent.with_suffix(""))
        return cls(provider, path, layer, gdal_path)


@dataclass(frozen=True)
class LoadedLayer:
    name: str
    source: DataSource
    has_unsaved_edits: bool


def list_loaded_layers(project: QgsProject | None) -> list[LoadedLayer]:
    return [
        LoadedLayer(
            layer.name(),
            DataSource.from_uri(layer.providerType(), layer.source()),
            isinstance(layer, QgsVectorLayer) and layer.isModified(),
        )
        for layer in (project.mapLayers().values() if project else ())
    ]


def find_data_sources(layer: QgsMapLayer, project: QgsProject | None) -> list[DataSource]:
    """Return the data sources of `layer` and, recursively, of the layers that it depends on."""
    layers_by_id = (project or QgsProject.instance()).mapLayers()
    sources, pending, seen = [], [layer], set()
    while pending:
        current = pending.pop()
        if current is None or current.id() in seen:
            continue
        seen.add(current.id())
        sources.append(DataSource.from_uri(current.providerType(), current.source()))
        if isinstance(current, QgsVectorLayer):
            pending += _iter_dependencies(current, layers_by_id)
        if current.providerType() == "virtual":
            url = QUrl.fromEncoded(current.source().encode())
            definition = QgsVirtualLayerDefinition.fromUrl(url)
            for part in definition.sourceLayers():
                if part.isReferenced():
                    pending.append(layers_by_id.get(part.reference()))
                else:
                    sources.append(DataSource.from_uri(part.provider(), part.source()))
    return sources


def _iter_dependencies(
    layer: QgsVectorLayer, layers_by_id: dict[str, QgsMapLayer]
) -> Iterator[QgsMapLayer | None]:
    """Yield the layers that are joined, or named in a virtual layer's query or a virtual field."""
    yield from (join.joinLayer() for join in layer.vectorJoins())
    if layer.dataProvider() is not None:
        dependencies = layer.dataProvider().dependencies()
        yield from (layers_by_id.get(dependency.layerId()) for dependency in dependencies)
    expressions = " ".join(map(layer.expressionField, range(len(layer.fields()))))
    for key, other in layers_by_id.items():
        if f"'{key}'" in expressions or f"'{other.name()}'" in expressions:
            yield other
