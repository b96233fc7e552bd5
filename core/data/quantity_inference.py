"""Inference of a field's quantity type from the user's settings, its unit and its values."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..numerics.arrays import Array
from . import variables
from .circular import is_likely_circular
from .units import Dimension, find_unit
from .variables import ANY_QUANTITY, DIRECTION, NONNEGATIVE, PERCENTAGE, Variable

_PREDICTION_BOUNDS = {NONNEGATIVE: (0.0, None), PERCENTAGE: (0.0, 100.0)}
_UNBOUNDED = -np.inf, np.inf
# Directions run from 0 to 360, or from -180 to 180.
_VALID_RANGES = {NONNEGATIVE: (0, np.inf), PERCENTAGE: (0, 100), DIRECTION: (-180, 360)}
# A variable is inferred as non-negative above this skewness and coefficient of variation.
MIN_SKEWNESS, MIN_VARIATION = 0.4, 0.3
# From this coefficient of variation, values span orders of magnitude and skewness is not tested.
HIGH_VARIATION_THRESHOLD = 1.2
NEGATIVE_CODE_ADVICE = (
    "If it means 'not measured', list it in 'Missing-value codes' (MISSING_VALUES). If it means "
    "'too small to measure', list it in 'Trace codes' (TRACE_VALUES). If it is a real value, set "
    "'Quantity' (QUANTITY) to any"
)


@dataclass(frozen=True)
class DeclaredQuantity:
    """The quantity type and unit that the user or the algorithm declares for a field."""

    quantity: str = "auto"
    unit: str = ""

    @property
    def dimension(self) -> Dimension | None:
        unit = find_unit(self.unit)
        return unit.dimension if unit else None

    @property
    def is_temperature(self) -> bool:
        return self.dimension is Dimension.TEMPERATURE

    @property
    def has_amount_unit(self) -> bool:
        """Whether the unit is one of concentration, precipitation or another amount."""
        numerator = self.unit.split("/")[0]
        if unit := find_unit(self.unit) or find_unit(numerator):
            return unit.suggests_amount or unit.dimension.minimum == 0
        # Text such as `mg/kg dw` or `mg N/l` starts with the numerator of a concentration.
        words = self.unit.replace("/", " ").split()
        return len(words) > 1 and find_unit(f"{words[0]}/l") is not None

    @property
    def may_be_nonnegative(self) -> bool:
        if self.quantity == "auto":
            return not self.is_temperature
        return self.quantity in (NONNEGATIVE, PERCENTAGE)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest value that the quantity type and the unit allow."""
        unit = find_unit(self.unit)
        low, high = unit.limits if unit else (0, np.inf) if self.has_amount_unit else _UNBOUNDED
        if self.quantity == ANY_QUANTITY and low == 0:
            return -high, high  # a change in an amount
        type_low, type_high = _VALID_RANGES.get(self.quantity, _UNBOUNDED)
        return max(low, type_low), min(high, type_high)


def infer_variable(
    name: str,
    values: Array,
    covariates: Array,
    declared: DeclaredQuantity,
    detection_limits: Array | None = None,
) -> Variable:
    """Return the `Variable` of field `name`, with its quantity type and bounds.

    `values` (rows,) is NaN where missing. `covariates` (rows, c) are the continuous covariates.
    `detection_limits` are those of the left-censored values, with 0 where none was stated.
    Raise InputError if the values contradict `declared`, or could be undeclared directions.
    """
    usable = np.isfinite(values) & np.isfinite(covariates).all(axis=1)
    values, covariates = values[usable], covariates[usable]
    if not len(values):
        raise InputError(f"Field '{name}' has no usable values. Choose a field of numbers.")
    detection_limits = np.zeros(0) if detection_limits is None else np.unique(detection_limits)
    variable = Variable(name, unit=declared.unit, detection_limits=tuple(detection_limits.tolist()))
    if declared.quantity != "auto":
        _check_range(name, values, declared.quantity)
        return _with_quantity(variable, declared.quantity, variables.SOURCE_DECLARED)
    if declared.is_temperature:
        return _with_quantity(variable, ANY_QUANTITY, variables.SOURCE_DECLARED)
    # Angles within a half circle from 0, such as slopes, give the same map in either reading.
    if declared.dimension is Dimension.ANGLE and max(values.max(), np.ptp(values)) > 180:
        _check_range(name, values, DIRECTION)
        return _with_quantity(variable, DIRECTION, variables.SOURCE_UNIT)
    if not declared.unit.strip() and not len(detection_limits) and is_likely_circular(values):
        raise InputError(
            f"Field '{name}' has values on both sides of north if they are degrees, so it could "
            "be a direction or a linear variable. Set 'Quantity' (QUANTITY) to direction, or else "
            "to any or amount."
        )
    return _infer_quantity(variable, values, covariates)


def reinfer_variable(variable: Variable, values: Array, covariates: Array) -> Variable:
    """Infer the type from a subset. A direction is unchanged, so that errors stay comparable."""
    usable = np.isfinite(values)
    is_declared = variable.type_source == variables.SOURCE_DECLARED
    if is_declared or variable.is_direction or not usable.any():
        return variable
    return _infer_quantity(variable, values[usable], covariates[usable])


def _with_quantity(variable: Variable, quantity: str, type_source: str) -> Variable:
    minimum, maximum = _PREDICTION_BOUNDS.get(quantity, (None, None))
    return replace(
        variable, quantity=quantity, minimum=minimum, maximum=maximum, type_source=type_source
    )


def _infer_quantity(variable: Variable, values: Array, covariates: Array) -> Variable:
    """Infer a non-circular type. A unit counts only if no value is negative, as a change can be."""
    declared = DeclaredQuantity(unit=variable.unit)
    if values.min() < 0:
        return _with_quantity(variable, ANY_QUANTITY, variables.SOURCE_VALUES)
    if declared.dimension is Dimension.PERCENTAGE:
        quantity = PERCENTAGE if values.max() <= 100 else NONNEGATIVE
        return _with_quantity(variable, quantity, variables.SOURCE_UNIT)
    if declared.has_amount_unit:
        return _with_quantity(variable, NONNEGATIVE, variables.SOURCE_UNIT)
    if values.max() == 1 and np.isin(values, (0, 1)).all():
        return replace(_with_quantity(variable, PERCENTAGE, variables.SOURCE_VALUES), maximum=1.0)
    if variable.detection_limits or _is_skewed_or_zero_inflated(values, covariates):
        return _with_quantity(variable, NONNEGATIVE, variables.SOURCE_VALUES)
    # With no covariate to extrapolate along, a negative prediction can only be an overshoot.
    minimum = None if covariates.shape[1] else 0.0
    return replace(_with_quantity(variable, ANY_QUANTITY, variables.SOURCE_VALUES), minimum=minimum)


def _check_range(name: str, values: Array, quantity: str) -> None:
    low, high = _VALID_RANGES.get(quantity, _UNBOUNDED)
    if values.min() < low and quantity != DIRECTION:
        raise InputError(
            f"Field '{name}' contains {values.min():g}, but is declared as non-negative. "
            f"{NEGATIVE_CODE_ADVICE}."
        )
    if values.max() > high or values.min() < low:
        invalid = values.max() if values.max() > high else values.min()
        raise InputError(
            f"Field '{name}' contains {invalid:g}, but a {quantity} ranges from 0 to {high}. "
            "If it is a code, list it in 'Missing-value codes' (MISSING_VALUES); otherwise change "
            "'Quantity' (QUANTITY)."
        )


def _is_skewed_or_zero_inflated(values: Array, covariates: Array) -> bool:
    """Return whether non-negative values are often zero or clearly skewed, like precipitation.

    Temperatures that are all positive are neither, so predictions on a peak may be negative.
    Skewness that the covariates explain comes from the terrain, and is not counted.
    """
    if not np.ptp(values):
        return False
    if np.count_nonzero(values == 0) >= max(2, 0.03 * len(values)):
        return True
    variation = values.std() / values.mean()
    if not MIN_VARIATION < variation < HIGH_VARIATION_THRESHOLD:
        return bool(variation >= HIGH_VARIATION_THRESHOLD)
    design = np.column_stack([np.ones(len(values)), covariates - covariates.mean(axis=0)])
    residuals = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
    # The skewness of a normal sample has standard error √(6 / n).
    threshold = max(MIN_SKEWNESS, 2 * np.sqrt(6 / len(values)))
    return all(np.mean((v - v.mean()) ** 3) > threshold * v.std() ** 3 for v in (values, residuals))
