"""A column of results, read together with each row's unit and qualifier."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.measurements import LEFT_CENSORED, restore_detection_limits
from ..data.quantity_inference import DeclaredQuantity
from ..numerics.arrays import Array
from ..parsing.numbers import NumericColumn, SentinelCodes, parse_numeric_column
from .conversion import convert_rows, find_most_frequent_unit
from .labels import Labels
from .qualifiers import Qualifier

_SEPARATED_NUMBER = re.compile(r"(?<![\d.,])\d+[.,](\d+)(?![\d.,])")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True, eq=False)
class ResultRows:
    """The rows of one variable."""

    name: str
    cells: Array  # objects: numbers, text or None
    units: Labels
    qualifiers: Array  # a `Qualifier` for each row

    def take(self, name: str, row_indices: Array) -> ResultRows:
        units, qualifiers = self.units.take(row_indices), self.qualifiers[row_indices]
        return ResultRows(name, self.cells[row_indices], units, qualifiers)

    def find_unit(self) -> str:
        """Return the most frequent unit of the rows that have a number."""
        return find_most_frequent_unit(self.units.take(self.number_mask))

    @cached_property
    def number_mask(self) -> Array:
        """The mask of the cells that contain a number and are not rejected."""
        has_digit = {cell: bool(_DIGIT.search(str(cell))) for cell in set(self.cells)}
        mask = np.fromiter(map(has_digit.__getitem__, self.cells), bool, len(self.cells))
        return mask & (self.qualifiers != Qualifier.REJECTED)

    def parse(self, codes: SentinelCodes, declared: DeclaredQuantity) -> NumericColumn:
        """Parse the cells, apply the qualifiers, and convert to the unit of `declared`.

        Missing-value codes are recognised first, in the numbers as the table has them.
        """
        is_non_detect = self.qualifiers == Qualifier.NON_DETECT
        cells = self.cells.copy()
        cells[self.qualifiers == Qualifier.REJECTED] = None
        cells[is_non_detect & ~self.number_mask] = 0
        source = DeclaredQuantity(declared.quantity, self.find_unit() or declared.unit)
        column = parse_numeric_column(self.name, cells.tolist(), codes, source)
        values = restore_detection_limits(column.values, column.censoring)
        is_trace = _find_traces(column) | (is_non_detect & ((values == 0) | np.isnan(values)))
        values[is_trace] = np.nan
        values, warnings = convert_rows(self.name, values, self.units, declared.unit)
        is_flagged = is_non_detect | (self.qualifiers == Qualifier.ABOVE_LIMIT)
        censoring = np.where(is_flagged, self.qualifiers, column.censoring)
        has_limit = (censoring == LEFT_CENSORED) & (values > 0)
        limits = np.where(has_limit, values, 0)
        # As in a single column, a non-detect with no limit is below the lowest stated limit.
        values[is_trace] = limits[has_limit].min() if has_limit.any() else 0
        censoring[np.isnan(values) | ((censoring == LEFT_CENSORED) & (values <= 0))] = 0
        censoring[is_trace & (values > 0)] = LEFT_CENSORED
        values[censoring == LEFT_CENSORED] /= 2
        warnings = [*column.warnings, *warnings]
        return NumericColumn(values, censoring, limits[has_limit | is_trace], warnings)


def _find_traces(column: NumericColumn) -> Array:
    """Return the mask of the non-detects that state no limit."""
    limits = column.detection_limits
    if not limits.any():
        return (column.values == 0) & bool(len(limits))
    mask = column.censoring == LEFT_CENSORED
    mask[mask] = limits == 0
    return mask


def resolve_decimal_marks(field_name: str, cells: Sequence[object]) -> list[object]:
    """Rewrite numbers such as `1.400` and `1,234` by the decimal mark of the whole column.

    The rows of one analyte alone may not show which mark the column uses.
    """
    texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
    tokens = [match[0] for text in texts for match in _SEPARATED_NUMBER.finditer(text)]
    if not any("," in token for token in tokens):
        return list(cells)
    numbers = dict(
        zip(tokens, parse_numeric_column(field_name, tokens, SentinelCodes("none")).values)
    )

    def format_match(match: re.Match[str]) -> str:
        return f"{numbers[match[0]]:.4f}" if len(match[1]) == 3 else match[0]

    rewritten: dict[object, str] = {
        text: _SEPARATED_NUMBER.sub(format_match, text) for text in texts
    }
    return [rewritten.get(cell, cell) for cell in cells]
