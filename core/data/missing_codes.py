"""Missing-value codes (sentinels such as -9999) in attribute tables and rasters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from ..numerics.arrays import Array
from .quantity_inference import NEGATIVE_CODE_ADVICE, DeclaredQuantity

# The usual codes. The limits of the integer types are codes in any table that was once a raster.
USUAL_CODES = (
    -99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32767, -32768,
    999.9, 9999, 9999.9, 99999, 999999, 32767,
)  # fmt: skip
# These are often real values, so they are codes only where the declared quantity rules them out.
OCCASIONAL_CODES = (99.9, 99.99, 999)
# A usual code up to this value is missing if it is this many times any other negative value.
MAX_EVIDENT_CODE, MIN_CODE_RATIO = -99.9, 5


def match_codes(values: Array, codes: Sequence[float]) -> Array:
    """Return the mask of `values` that equal one of `codes`, to within float32 rounding."""
    mask = np.zeros(np.shape(values), bool)
    for code in codes:
        mask |= np.abs(values - code) <= 1e-7 * abs(code)
    return mask


def flag_missing_codes(name: str, values: Array, declared: DeclaredQuantity | None = None) -> Array:
    """Return the mask of `values` (rows,) that are missing-value codes, although none was listed.

    A code is missing if `declared` rules it out, or if it is negative and many times any other
    negative value. Any other isolated usual code could be a real value, and raises InputError, as
    does a negative value in what looks like an amount. If `declared` is None, the values are not
    measurements to be mapped: every isolated usual code is missing, and nothing is raised.
    """
    candidates = match_codes(values, (*USUAL_CODES, *OCCASIONAL_CODES))
    low, high = declared.limits if declared else (-np.inf, np.inf)
    if low == 0 and (values[~candidates] < 0).any():
        low = -high  # a change in an amount has the same unit
    missing = candidates & ((values < low) | (values > high))
    is_usual = match_codes(values, USUAL_CODES) & ~missing
    other_values = values[np.isfinite(values) & ~missing & ~is_usual]
    for code in np.unique(values[is_usual]):
        if not _is_isolated(code, other_values):
            continue
        is_evident = code <= MAX_EVIDENT_CODE + 1e-3 and _is_far_below_zero(code, other_values)
        if declared and not is_evident:
            raise InputError(
                f"Field '{name}' contains {code:g}, which could be a missing-value code or a real "
                "value. If it is a code, list it in 'Missing-value codes' (MISSING_VALUES). If it "
                "is a real value, enter none there."
            )
        missing |= values == code
    if declared and declared.quantity == "auto" and not declared.is_temperature:
        _check_negative_values(name, values[np.isfinite(values) & ~missing], declared)
    return missing


def _is_far_below_zero(code: float, other_values: Array) -> bool:
    return bool(code < MIN_CODE_RATIO * other_values.min(initial=0))


def _is_isolated(code: float, other_values: Array) -> bool:
    """Return whether the gap from `other_values` is large beside both `code` and their spread."""
    if not len(other_values) or _is_far_below_zero(code, other_values):
        return True
    if code > 0:
        return bool(code - other_values.max() > max(code / 2, np.ptp(other_values)))
    spread = np.ptp(np.percentile(other_values, [5, 95]))
    return bool(other_values.min() - code > max(-code / 4, spread / 2))


def _check_negative_values(name: str, values: Array, declared: DeclaredQuantity) -> None:
    """Raise InputError if a negative value may be a code, such as -1, or -10 for "<10".

    A signed variable has many distinct negative values, or runs through zero without a gap and
    without an excess of zeros.
    """
    negatives, counts = np.unique(values[values < 0], return_counts=True)
    nonnegative = values[values >= 0]
    if not 0 < len(negatives) <= 3 or len(nonnegative) < 3 or not nonnegative.any():
        return
    code, lowest = negatives[counts.argmax()], nonnegative.min()
    # A code is a whole number, or a negated detection limit, which no measured value is below.
    if code % 1 and lowest < -code:
        return
    resolution, gap = np.diff(np.unique(values)).min(), lowest - negatives.max()
    # A single value counts only if it is -1 or -9, the customary codes of one digit.
    is_unexpected = declared.has_amount_unit or gap > 2 * np.ptp(nonnegative)
    is_customary = negatives.tolist() in ([-1], [-9]) and is_unexpected
    is_separate = gap > 3.5 * resolution and (counts.max() >= 3 or is_customary)
    has_many_zeros = np.count_nonzero(values == 0) >= max(3, 0.2 * len(values))
    is_zero_inflated = has_many_zeros and np.median(values[values > 0]) > 5 * resolution
    if is_separate or is_zero_inflated:
        raise InputError(
            f"Field '{name}' contains {code:g}, but appears to be a non-negative variable. "
            f"{NEGATIVE_CODE_ADVICE}, or MISSING_VALUES to none."
        )
