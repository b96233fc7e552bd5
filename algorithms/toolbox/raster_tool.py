"""The base class of algorithms that take a raster series."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingContext

from ..framework.input_layers import evaluate_as_string
from ..readers.raster_metadata import format_band_names
from .algorithm import Algorithm


class RasterTool(Algorithm):
    group_id = "rasters"

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Replace QGIS's 'not found' message for a NetCDF file with several variables."""
        valid, message = super().checkParameterValues(parameters, context)
        for definition in () if valid else self.parameterDefinitions():
            if definition.type() == "raster":
                path = evaluate_as_string(parameters.get(definition.name()), context)
                message = _format_multi_variable_error(path) or message
        return valid, message


def _format_multi_variable_error(path: str) -> str:
    # If NumPy is missing, the run reports how to install it.
    with suppress(OSError, ImportError):
        from ..readers.netcdf import format_subdataset_path, list_netcdf_variables

        if Path(path).is_file() and (names := list_netcdf_variables(path)):
            return (
                f"'{Path(path).name}' holds several variables: {format_band_names(names)}. Add "
                "the one that you need to the project and choose that layer, or give it as "
                f"{format_subdataset_path(path, names[0])}."
            )
    return ""
