"""Conversion of results to one unit, from the unit that each row states."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.units import Unit, find_unit
from ..errors import InputError
from ..numerics.arrays import Array
from .labels import Labels, normalise_label

# A litre of water weighs 1 kg. No such rule holds for air, whose units are per cubic metre.
_UNITS_IN_WATER = {"ppm": "mg/l", "ppb": "µg/l"}


def find_conversion(source: str, target: str) -> tuple[Unit, Unit] | None:
    """Return the known units that `source` and `target` spell, or None if they do not convert."""
    first, second = find_unit(source), find_unit(target)
    if first and second and any(unit.symbol.endswith("/l") for unit in (first, second)):
        first, second = (
            find_unit(_UNITS_IN_WATER.get(u.symbol, u.symbol)) for u in (first, second)
        )
    return (first, second) if first and second and first.dimension is second.dimension else None


def is_convertible(source: str, target: str) -> bool:
    return is_same_unit(source, target) or find_conversion(source, target) is not None


def is_same_unit(first: str, second: str) -> bool:
    """Return whether a value is the same number in both units, as in µg/l, ug/L and ppb."""
    if (units := find_conversion(first, second)) is None:
        return normalise_label(first) == normalise_label(second)
    return bool(np.isclose(units[0].convert(1.0, units[1]), 1, rtol=1e-9, atol=0))


def find_most_frequent_unit(units: Labels) -> str:
    """Return the unit of most rows, counting all its spellings, or "" if no row has a unit."""
    counts = units.count_rows()
    totals = {
        unit: sum(count for other, count in counts.items() if is_same_unit(unit, other))
        for unit in counts
    }
    return max(totals, key=totals.__getitem__, default="")


def select_target_units(row_units: Sequence[str], requested: Sequence[str]) -> list[str]:
    """Return each variable's unit: the `requested` one or, if that is empty, that of its rows.

    A unit that is requested for all variables applies only to those that convert to it, such as
    the concentrations in a table that also has pH. If none does, it applies to all, and
    `convert_rows` refuses it.
    """
    convertible = [is_convertible(*pair) for pair in zip(row_units, requested)]
    is_optional = len(set(requested)) == 1 and any(convertible)
    return [
        target if target and (converts or not is_optional) else unit
        for unit, target, converts in zip(row_units, requested, convertible)
    ]


def convert_rows(name: str, values: Array, units: Labels, target: str) -> tuple[Array, list[str]]:
    """Return the `values` of variable `name` in the unit `target`, and the warnings.

    The unit of a NaN is ignored. A value with no unit has the one unit of all the other values.
    """
    stated = units.take(np.isfinite(values))
    counts, warnings = stated.count_rows(), []
    modal = find_most_frequent_unit(stated)
    if other := next((unit for unit in counts if not is_convertible(unit, modal)), None):
        raise InputError(
            f"'{name}' has values in '{modal}' and in '{other}', and one cannot be converted to "
            "the other. Correct the units, or filter the layer to one of them. If the rows are "
            "different analytes, choose 'Analyte field' (VARIABLE_FIELD)."
        )
    if counts and (blank_count := np.count_nonzero(stated.indices < 0)):
        if other := next((unit for unit in counts if not is_same_unit(unit, modal)), None):
            raise InputError(
                f"'{name}' has {blank_count:,} value(s) with no unit, which could be in '{modal}' "
                f"or in '{other}'. Fill in their cells of 'Unit field' (UNIT_FIELD)."
            )
        warnings.append(f"'{name}': {blank_count:,} value(s) with no unit read as {modal}.")
    indices = np.where(units.indices < 0, units.names.index(modal) if modal else -1, units.indices)
    converted = values.copy()
    for unit, count in counts.items():
        if not is_convertible(unit, target):
            raise InputError(
                f"'{name}' has values in '{unit}', which cannot be converted to '{target}'. "
                "Change or clear 'Unit' (UNIT)."
            )
        conversion = find_conversion(unit, target)
        if conversion and find_unit(unit) != find_unit(target):
            rows = indices == units.names.index(unit)
            converted[rows] = _round_significant(conversion[0].convert(values[rows], conversion[1]))
            warnings.append(f"'{name}': {count:,} value(s) converted from {unit} to {target}.")
    return converted, warnings


def _round_significant(values: Array) -> Array:
    """Round to 12 significant digits, so that 9 µg/l does not exceed a threshold of 0.009 mg/l."""
    distinct, inverse = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.12g}") for value in distinct.tolist()])[inverse]
