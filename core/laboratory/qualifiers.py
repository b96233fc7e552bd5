"""The meaning of the flags in a qualifier column, such as `<`, U, J and R."""

from __future__ import annotations

from contextlib import suppress
from enum import IntEnum

import numpy as np

from ..data.measurements import LEFT_CENSORED, RIGHT_CENSORED
from ..data.quantity_inference import DeclaredQuantity
from ..data.variables import NONNEGATIVE
from ..errors import InputError
from ..numerics.arrays import Array
from ..parsing.numbers import SentinelCodes, parse_numeric_column
from .labels import Labels, normalise_label

# The number parser accepts these, but laboratories differ: T is a trace or a tentative
# identification, BD is below detection or B with D, and RE is a reanalysis or R with E.
_AMBIGUOUS_FLAGS = frozenset(["t", "tr", "trace", "traza", "ip", "bd", "re"])


class Qualifier(IntEnum):
    NON_DETECT = LEFT_CENSORED
    MEASURED = 0
    ABOVE_LIMIT = RIGHT_CENSORED
    REJECTED = 2
    UNKNOWN = 3


def classify_qualifier(flag: str, codes: SentinelCodes | None = None) -> Qualifier:
    """Return the meaning that `flag` has to the number parser, when written beside a result.

    A flag among the trace `codes` is a non-detect, and one among the missing `codes` is rejected.
    """
    codes = codes or SentinelCodes()
    if flag.lower() in codes.missing_tokens:
        return Qualifier.REJECTED
    if flag.lower() in SentinelCodes(missing=codes.trace).missing_tokens:
        return Qualifier.NON_DETECT
    if flag.lower() in _AMBIGUOUS_FLAGS or any(character.isdigit() for character in flag):
        return Qualifier.UNKNOWN
    # Combined flags may be separated, as in `U, J`. An asterisk refers to a footnote.
    compact = normalise_label(flag).translate(str.maketrans("", "", ",;/*"))
    for cell in (f"1 {compact}", f"{compact} 1", flag):
        with suppress(InputError):
            column = parse_numeric_column("", [cell], None, DeclaredQuantity(NONNEGATIVE))
            if len(column.detection_limits):
                return Qualifier.NON_DETECT
            is_rejected = np.isnan(column.values[0])
            return Qualifier.REJECTED if is_rejected else Qualifier(column.censoring[0])
    return Qualifier.UNKNOWN


def classify_rows(flags: Labels, codes: SentinelCodes | None = None) -> Array:
    """Return the `Qualifier` of each row. A row with no flag is a measurement."""
    meanings = [classify_qualifier(flag, codes) for flag in flags.names]
    return np.array([*meanings, Qualifier.MEASURED], np.int8)[flags.indices]
