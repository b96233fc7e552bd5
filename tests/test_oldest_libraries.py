"""Static check of library calls, since code that needs QGIS cannot run on the oldest libraries."""

import ast
import importlib
import inspect

import pytest
from session import ROOT


def find_library_imports(tree):
    """Map the names imported from NumPy, SciPy and Matplotlib to their dotted paths."""
    paths = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            paths |= {
                alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names
            }
    libraries = ("numpy", "scipy", "matplotlib")
    return {name: path for name, path in paths.items() if path.split(".")[0] in libraries}


def resolve_dotted_path(path):
    root_name, *attributes = path.split(".")
    resolved = importlib.import_module(root_name)
    for name in attributes:
        if inspect.ismodule(resolved) and not hasattr(resolved, name):
            importlib.import_module(f"{resolved.__name__}.{name}")
        resolved = getattr(resolved, name)
    return resolved


def check_calls(source):
    """Return the number of library calls. Raise if a function or a keyword does not exist."""
    tree, call_count = ast.parse(source), 0
    names = find_library_imports(tree)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        root_name, *attributes = ast.unparse(call.func).split(".")
        if root_name not in names or not all(name.isidentifier() for name in attributes):
            continue
        call_count += 1
        function = resolve_dotted_path(".".join([names[root_name], *attributes]))
        if inspect.isfunction(inspect.unwrap(function)):  # built-ins may have no signature
            keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
            inspect.signature(function).bind_partial(**keywords)
    return call_count


@pytest.mark.parametrize("layer", ["core", "ui", "algorithms"])
def test_library_functions_and_keywords_exist(layer):
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / layer).rglob("*.py")]
    assert sum(map(check_calls, sources)) > 20


@pytest.mark.parametrize("call", ["np.nanmax(x, nonexistent=0)", "np.linalg.nonexistent(x)"])
def test_check_calls_detects_unknown_function_or_keyword(call):
    with pytest.raises((TypeError, ImportError), match="nonexistent"):
        check_calls(f"import numpy as np\n{call}")
