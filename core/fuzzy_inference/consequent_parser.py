"""Parsing of numeric consequents, and assembly of the output variable that they define."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from . import system as fuzzy
from .system import FuzzySet, LinearExpression, LinearTerm, OutputVariable, RuleError, quote_text
from .tokenizer import TokenCursor, check_magnitude

_DIRECTION_SIGNS = {"higher": 1.0, "lower": -1.0}


@dataclass(frozen=True)
class NumericConsequent:
    """A parsed numeric consequent. Factors are stored as their logarithms."""

    expression: LinearExpression
    line_number: int
    transform: str = ""  # as in "log(zinc) is"
    is_additive: bool = False
    has_factors: bool = False  # the text contains "times"
    has_differences: bool = False  # the text has a formula, or "higher" or "lower" without "times"


def parse_numeric_consequent(
    cursor: TokenCursor, transform: str, parse_input: Callable[[TokenCursor], str]
) -> NumericConsequent:
    """Parse `30`, `30 + 2 * slope` or `2 times lower`, then any `, 5 lower per 100 of z`."""
    line, constant, slopes = cursor.peek().line_number, 0.0, []
    while True:
        sign = -1.0 if cursor.accept("-", "+") == "-" else 1.0
        has_number = cursor.is_at_number()
        value = sign * cursor.parse_number() if has_number else sign
        if has_number and not cursor.accept("*"):
            constant += value
        else:
            name = parse_input(cursor)
            has_multiplier = not has_number and cursor.accept("*")
            slopes.append(
                LinearTerm(name, value * cursor.parse_number() if has_multiplier else value)
            )
        if cursor.peek().key not in ("+", "-"):
            break
    factor_flags = {False} if slopes else set()
    is_additive = cursor.peek().key in ("times", *_DIRECTION_SIGNS)
    if is_additive:
        direction, is_factor = _parse_direction(cursor, constant)
        constant = direction * (math.log(constant) if is_factor else constant)
        slopes = [replace(term, coefficient=direction * term.coefficient) for term in slopes]
        factor_flags.add(is_factor)
    while cursor.is_at(",") and cursor.is_at_number(1):
        cursor.advance()
        value = cursor.parse_number()
        direction, is_factor = _parse_direction(cursor, value)
        factor_flags.add(is_factor)
        cursor.expect("per")
        step = cursor.parse_number() if cursor.is_at_number() else 1.0
        if step <= 0:
            raise cursor.make_error(f"the step after 'per' must be above 0, got {step:g}.")
        cursor.accept("of")
        per_unit = check_magnitude(
            (math.log(value) if is_factor else value) / step, "the slope", line
        )
        name = parse_input(cursor)
        origin = cursor.parse_number() if cursor.accept("from") else 0.0
        slopes.append(LinearTerm(name, direction * per_unit, origin))
    if True in factor_flags and (transform or False in factor_flags):
        raise cursor.make_error("'times' cannot be combined with differences, log() or sqrt().")
    linear = LinearExpression(constant, tuple(slopes))
    return NumericConsequent(
        linear, line, transform, is_additive, True in factor_flags, False in factor_flags
    )


def _parse_direction(cursor: TokenCursor, magnitude: float) -> tuple[float, bool]:
    """Return the sign (1 for higher, -1 for lower) and whether the change is a factor."""
    is_factor = bool(cursor.accept("times"))
    if is_factor and magnitude <= 0:
        raise cursor.make_error("a factor must be above 0. For a half, write: 2 times lower.")
    return _DIRECTION_SIGNS[cursor.expect(*_DIRECTION_SIGNS)], is_factor


@dataclass
class OutputBuilder:
    """Accumulator for the statements about one output variable."""

    output: OutputVariable
    base: NumericConsequent | None = None
    numeric_consequents: list[NumericConsequent] = field(default_factory=list)
    set_line_numbers: dict[FuzzySet, int] = field(default_factory=dict)  # first use of each set

    def add_set(self, fuzzy_set: FuzzySet, line_number: int) -> None:
        self.set_line_numbers.setdefault(fuzzy_set, line_number)
        if len(self.set_line_numbers) > fuzzy.MAX_OUTPUT_SETS:
            raise RuleError(line_number, f"an output has at most {fuzzy.MAX_OUTPUT_SETS} sets.")

    def add_numeric_consequent(self, numeric: NumericConsequent) -> None:
        self.numeric_consequents.append(numeric)

    def set_base(self, numeric: NumericConsequent) -> None:
        if self.base is not None:
            name = quote_text(self.output.name)
            raise RuleError(numeric.line_number, f"{name} already has a BASE.")
        if numeric.is_additive:
            raise RuleError(numeric.line_number, "a BASE must be a value, not 'higher' or 'lower'.")
        self.base = numeric

    def apply_bound(self, is_lower: bool, limit: float) -> None:
        clamp = max if is_lower else min
        low, high = self.output.minimum, self.output.maximum
        self.output = replace(self.output, minimum=clamp(low, limit), maximum=clamp(high, limit))

    def apply_final_adjustment(self, numeric: NumericConsequent) -> None:
        """Compose a FINALLY factor or shift with the preceding FINALLY statements."""
        if not numeric.is_additive or numeric.expression.terms:
            message = "FINALLY requires a form such as '2 times higher', '3 lower' or 'at least 0'."
            raise RuleError(numeric.line_number, message)
        change, output = numeric.expression.constant, self.output
        factor, shift = (math.exp(change), 0.0) if numeric.has_factors else (1.0, change)
        if not 1e-30 < factor * output.factor < 1e30:
            raise RuleError(numeric.line_number, "the total factor must be from 1e-30 to 1e30.")
        self.output = replace(
            output,
            factor=output.factor * factor,
            shift=output.shift * factor + shift,
            minimum=output.minimum * factor + shift,
            maximum=output.maximum * factor + shift,
        )

    def build(self) -> OutputVariable:
        self._check_consequent_types()
        bases = [] if self.base is None else [self.base]
        scales: dict[str, int] = {}  # transform -> first line that implies it
        for numeric in bases + self.numeric_consequents:
            if numeric.transform or numeric.has_factors or numeric.has_differences:
                scale = "log" if numeric.has_factors else numeric.transform
                scales.setdefault(scale, numeric.line_number)
        for line in self.set_line_numbers.values():
            scales.setdefault("", line)
        if len(scales) > 1:
            first, second = sorted(scales.values())[:2]
            raise RuleError(
                second,
                f"this line changes {quote_text(self.output.name)} on a different scale from line "
                f"{first}. Use only one of: differences, 'times' or log(), and sqrt().",
            )
        self.output = replace(self.output, transform=next(iter(scales), ""))
        base = None if self.base is None else self.to_latent_expression(self.base)
        return replace(self.output, base=base)

    def to_latent_expression(self, numeric: NumericConsequent) -> LinearExpression:
        """Return the expression in transformed units. `build` must have set the transform."""
        transform, value = self.output.transform, numeric.expression.constant
        if numeric.is_additive or numeric.transform or not transform:
            return numeric.expression
        if value < 0 or (value == 0 and transform == "log"):
            message = f"other rules change the {transform}, which is undefined for {value:g}."
            raise RuleError(numeric.line_number, message)
        latent = math.log(value) if transform == "log" else math.sqrt(value)
        return replace(numeric.expression, constant=latent)

    def _check_consequent_types(self) -> None:
        name = quote_text(self.output.name)
        sugeno_lines = [c.line_number for c in self.numeric_consequents if not c.is_additive]
        set_lines = list(self.set_line_numbers.values())
        if sugeno_lines and set_lines:
            first, second = sorted((sugeno_lines[0], set_lines[0]))
            message = f"{name} has a set in one rule and a number in another (line {first})."
            raise RuleError(second, message)
        if set_lines and self.output.range is None:
            message = f"{name} has sets, so add its range: from 0 to 100."
            raise RuleError(self.output.line_number, message)
        if self.base is not None and (sugeno_lines or set_lines):
            message = f"{name} has a BASE, so its rules must state how much higher or lower it is."
            raise RuleError((sugeno_lines or set_lines)[0], message)
        if self.base is None and not (sugeno_lines or set_lines):
            if not self.numeric_consequents:
                raise RuleError(self.output.line_number, f"no rule gives {name} a value.")
            raise RuleError(
                self.numeric_consequents[0].line_number,
                f"{name} has no base value to change. Add: BASE {self.output.name[:60]} is 100",
            )
