"""Import of third-party libraries, with installation advice if one is missing or broken."""

from __future__ import annotations

import importlib
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError
from ...core.progress import check_cancelled
from ...ui.translation import tr


class Library(NamedTuple):
    title: str
    package: str  # the conda name; OSGeo4W, apt and dnf add the prefix "python3-"
    is_bundled: bool = False


LIBRARIES = {
    "numpy": Library("NumPy", "numpy"),
    "scipy": Library("SciPy", "scipy"),
    "matplotlib": Library("Matplotlib", "matplotlib"),
    "osgeo": Library("GDAL for Python", "gdal"),
    "skfuzzy": Library("scikit-fuzzy", "scikit-fuzzy", is_bundled=True),
    "packaging": Library("packaging", "packaging", is_bundled=True),
}
# This exceeds the size of any shared library that the plugin loads.
_MIN_FREE_BYTES = 250_000_000


def load_modules(*module_names: str) -> None:
    """Import modules of `LIBRARIES`, raising InputError with installation advice on failure."""
    for module_name in module_names:
        try:
            importlib.import_module(module_name)
        # A build for another NumPy or processor can also raise ValueError or OSError.
        except Exception as error:
            package = module_name.partition(".")[0]
            message = (
                _format_missing_error(error)
                or _format_memory_error()
                or _format_broken_error(package, error)
            )
            raise InputError(message) from error


def load_base_libraries() -> None:
    """Import the libraries that `runners.context` imports, so that their failure is explained."""
    # OpenBLAS ends the process or hangs if it cannot allocate its buffers while it is loaded.
    if "scipy.linalg" not in sys.modules and (message := _format_memory_error()):
        raise InputError(message)
    load_modules("numpy", "osgeo.gdal", "osgeo.gdal_array", "osgeo.ogr", "osgeo.osr")
    load_modules("scipy.linalg", "scipy.special", "scipy.ndimage")


def load_scipy() -> None:
    """Import the rest of SciPy in steps, so that a first run can be cancelled between them."""
    for subpackage in ("spatial", "optimize", "sparse.csgraph"):
        check_cancelled()
        load_modules(f"scipy.{subpackage}")
    check_cancelled()


def load_matplotlib() -> None:
    """Import Matplotlib, so that a run with a report fails before its computation, not after."""
    load_modules("matplotlib.figure", "matplotlib.backends.backend_agg")


def explain_import_error(error: Exception) -> str:
    """Return a message if `error` is due to a missing library or to low memory, or re-raise it."""
    if message := _format_missing_error(error) or _format_memory_error():
        return message
    raise error


def _format_memory_error() -> str:
    """Return the out-of-memory message if `_MIN_FREE_BYTES` cannot be allocated, and otherwise "".

    A shared library or thread that lacks memory raises ImportError, RuntimeError or SystemError,
    with a message that depends on the platform and the locale.
    """
    try:
        bytes(_MIN_FREE_BYTES)  # calloc reserves the pages without writing to them
    except MemoryError:
        return tr(
            "Out of memory: QGIS cannot allocate another {} MB. Close other programs or raise the "
            "memory limit of the process, then restart QGIS."
        ).format(_MIN_FREE_BYTES // 10**6)
    return ""


def _format_missing_error(error: Exception) -> str:
    """Return the message for a library that is not installed, or "" for any other `error`."""
    if not isinstance(error, ModuleNotFoundError):
        return ""
    package = (error.name or "").partition(".")[0]
    # A directory left by an uninstaller is imported as a namespace package, with no __file__.
    if package not in LIBRARIES or getattr(sys.modules.get(package), "__file__", None):
        return ""
    library = LIBRARIES[package]
    cause = tr("Fuzzy Surface needs {}, which is not installed.").format(library.title)
    return f"{cause} {_format_install_steps(library)}"


def _format_broken_error(package: str, error: Exception) -> str:
    library, location = LIBRARIES[package], package
    # The path shows which of several installed copies failed.
    with suppress(Exception):
        location = getattr(find_spec(package), "origin", None) or package
    cause = tr(
        "Fuzzy Surface needs {0}, which is installed but does not load. If you added it or "
        "NumPy with pip, remove that copy, as it hides the one that came with QGIS. Otherwise "
        "install it again."
    ).format(library.title)
    return f"{cause} {_format_install_steps(library)}\n{location}: {type(error).__name__}: {error}"


def _format_install_steps(library: Library) -> str:
    if library.is_bundled:
        steps = tr("Install the plugin from its zip file, which includes it.")
    elif Path(sys.prefix, "conda-meta").is_dir():
        steps = tr("In QGIS's conda environment, run 'conda install {0}'.")
    elif sys.platform == "win32":
        steps = tr("Run OSGeo4W Setup, choose Advanced Install, and select python3-{0}.")
    elif sys.platform == "darwin":
        steps = tr(
            "Install the latest QGIS from qgis.org: some builds for macOS came without a "
            "working copy."
        )
    else:
        steps = tr(
            "On Debian or Ubuntu run 'sudo apt install python3-{0}'; elsewhere add {0} to the "
            "Python that QGIS uses."
        )
    return f"{steps.format(library.package)} {tr('Then restart QGIS.')}"
