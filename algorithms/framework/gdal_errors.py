"""GDAL error handling that works with either setting of the global UseExceptions switch."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from osgeo import gdal


def call_gdal(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a GDAL function, and raise OSError with GDAL's own message if it fails."""
    gdal.ErrorReset()
    try:
        result = function(*arguments, **options)
    except RuntimeError as error:
        raise OSError(str(error)) from error
    if gdal.GetLastErrorType() >= gdal.CE_Failure:
        raise OSError(gdal.GetLastErrorMsg())
    return result


@contextmanager
def raise_gdal_errors() -> Iterator[None]:
    """Raise OSError if GDAL fails in a call made by QGIS, which does not report such failures."""
    failures: list[str] = []
    gdal.ErrorReset()
    gdal.PushErrorHandler(
        lambda severity, _, text: (
            failures.append(text) if severity >= gdal.CE_Failure and not failures else None
        )
    )
    try:
        yield
    finally:
        gdal.PopErrorHandler()
    if failures:
        raise OSError(failures[0])


@contextmanager
def silence_gdal_errors() -> Iterator[None]:
    """Keep GDAL errors out of the log, for a check in which failure is an expected result."""
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    try:
        yield
    finally:
        gdal.PopErrorHandler()


def is_format(gdal_path: str, drivers: list[str]) -> bool:
    with silence_gdal_errors(), suppress(RuntimeError):
        return gdal.IdentifyDriverEx(gdal_path, 0, drivers) is not None
    return False
