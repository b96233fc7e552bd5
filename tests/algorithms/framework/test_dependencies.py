"""The error for a missing or broken library names it and gives installation advice."""

import json
import subprocess
import sys
import types

import pytest
from session import ROOT

from fuzzysurface.algorithms.framework.dependencies import explain_import_error


def run_without_module(module, error, country):
    """Run without_library.py with `module` raising `error`, and return its parsed JSON output."""
    inputs = country["stations"], country["dem"]
    process = subprocess.run(
        [sys.executable, ROOT / "tests/support/without_library.py", module, error, *inputs],
        capture_output=True,
        text=True,
    )
    assert process.stdout, process.stderr
    output = json.loads(process.stdout.splitlines()[-1])
    assert output["files"] == []
    assert "Traceback" not in output["algorithm"]
    return output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "title", "is_needed_by_sample_data"),
    [
        ("numpy", "NumPy", True),
        ("scipy", "SciPy", True),
        ("osgeo", "GDAL for Python", True),
        ("matplotlib", "Matplotlib", False),
        ("skfuzzy", "scikit-fuzzy", False),
    ],
)
def test_missing_library_is_named(country, module, title, is_needed_by_sample_data):
    output = run_without_module(module, "ModuleNotFoundError", country)
    assert output["algorithm"].startswith(f"Fuzzy Surface needs {title}, which is not installed.")
    assert len(output["menu"]) == (1 if is_needed_by_sample_data else 0)
    assert all(f"needs {title}" in text for text in output["menu"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "error", "title"),
    [
        ("scipy.linalg._fblas", "ImportError", "SciPy"),
        ("scipy.linalg._flapack", "ValueError", "SciPy"),  # as when built for another NumPy
        ("osgeo._gdal_array", "ImportError", "GDAL for Python"),
    ],
)
def test_broken_library_is_named_with_its_error(country, module, error, title):
    output = run_without_module(module, error, country)
    assert f"needs {title}, which is installed but does not load" in output["algorithm"]
    assert f"{error}: <libgcc> not loaded" in output["algorithm"]
    (menu,) = output["menu"]
    assert f"needs {title}" in menu
    assert "&lt;libgcc&gt; not loaded" in menu


@pytest.mark.slow
def test_broken_bundled_library_is_named(country):
    output = run_without_module("skfuzzy", "ImportError", country)
    assert "needs scikit-fuzzy, which is installed but does not load" in output["algorithm"]


@pytest.mark.slow
def test_matplotlib_is_imported_before_computation(country):
    output = run_without_module("matplotlib.backends._backend_agg", "ImportError", country)
    assert "needs Matplotlib, which is installed but does not load" in output["algorithm"]
    assert output["progress"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preamble", "free_bytes"),
    [
        ("", 5_000_000),
        ("", 100_000_000),  # enough to load OpenBLAS, but not for its buffers
        ("import scipy.linalg", 2_000_000),
    ],
)
def test_memory_limit_during_import_is_reported_as_out_of_memory(country, preamble, free_bytes):
    script = f"""import resource, session
session.start()
{preamble}
used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used_bytes + {free_bytes},) * 2)
try:
    session.run_algorithm("kriging", INPUT={str(country["stations"])!r}, FIELDS=["jan"])
except Exception as error:
    print(error)
"""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=120
    )
    assert process.stdout.startswith("Out of memory"), process.stdout + process.stderr
    assert "install" not in process.stdout


def capture_error(statement):
    """Return the exception that `statement` raises."""
    try:
        exec(statement, {})
    except Exception as error:
        return error
    raise AssertionError(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "import fuzzysurface.core.nothing",
        "import scipy.nothing",
        "from scipy.linalg import nothing",
        "import nothing_at_all",
        "import scipy.linalg; scipy.linalg.inv([1, 2, 3])",
        "import scipy.optimize; scipy.optimize.minimize(lambda _: __import__('nothing'), [0])",
    ],
)
def test_plugin_error_is_not_attributed_to_library(statement):
    error = capture_error(statement)
    with pytest.raises(type(error)) as raised:
        explain_import_error(error)
    assert raised.value is error


@pytest.mark.parametrize(
    ("platform", "conda", "advice"),
    [
        ("win32", False, "OSGeo4W Setup, choose Advanced Install, and select python3-scipy"),
        ("darwin", False, "Install the latest QGIS"),
        ("linux", False, "sudo apt install python3-scipy"),
        ("win32", True, "conda install scipy"),
    ],
)
def test_installation_advice_matches_platform(platform, conda, advice, tmp_path):
    if conda:
        (tmp_path / "conda-meta").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(sys, "prefix", str(tmp_path))
        # Simulate an empty package directory left by an uninstaller.
        patch.setitem(sys.modules, "scipy", types.ModuleType("scipy"))
        text = explain_import_error(ModuleNotFoundError(name="scipy.linalg"))
    assert advice in text
