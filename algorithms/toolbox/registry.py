"""The wrapper class of each registered method, for the provider and for method options."""

from __future__ import annotations

from ...core.catalogue import METHODS
from .interpolator import FuzzyInterpolator, Interpolator


def _load_wrapper_class(name: str) -> type[Interpolator]:
    """Return the class named `name`, ignoring case, from the module named `name`."""
    # QGIS unloads only the plugin modules that were imported as by `from ... import`.
    module = vars(__import__(name, globals(), {}, ["__name__"], 1))
    return next(wrapper for key, wrapper in module.items() if key.lower() == name)


INTERPOLATORS = {name: _load_wrapper_class(name) for name in METHODS}
FUZZY_INTERPOLATORS = {
    name: cls for name, cls in INTERPOLATORS.items() if issubclass(cls, FuzzyInterpolator)
}
