"""Writer of a fuzzy system as the rule text that `parser` reads."""

from __future__ import annotations

import math
import re
import textwrap
from dataclasses import asdict

from . import system as fuzzy
from .system import Consequent, FuzzyRule, FuzzySet, FuzzySystem, InputVariable, OutputVariable

MAX_LINE_LENGTH = 100
_UNQUOTED_NAME_PATTERN = re.compile(
    r"[^\W\d]\w*( [^\W\d]\w*){0,7}((?<!from)(?<!to) [0-9]+)?", re.IGNORECASE
)


def format_system(system: FuzzySystem) -> str:
    writer = RuleTextWriter(system)
    width = MAX_LINE_LENGTH - 2
    notes = [f"# {line}" for note in system.notes for line in textwrap.wrap(note, width)]
    sections = [
        notes,
        writer.format_settings(),
        [line for variable in system.inputs for line in writer.format_input(variable)],
        [line for output in system.outputs for line in writer.format_output(output)],
        [line for output in system.outputs for line in writer.format_base(output)]
        + [_wrap_phrases(writer.format_rule(rule)) for rule in system.rules],
        [line for output in system.outputs for line in writer.format_final_steps(output)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


class RuleTextWriter:
    def __init__(self, system: FuzzySystem) -> None:
        self._system = system
        self._inputs = {variable.name: variable for variable in system.inputs}
        self._outputs = {output.name: output for output in system.outputs}
        sets = system.collect_sets()
        self._set_names = {name: _assign_set_names(sets[name]) for name in sets}

    def format_settings(self) -> list[str]:
        defaults, methods = asdict(fuzzy.InferenceMethods()), asdict(self._system.methods)
        lines = [
            f"USE {methods[field]} FOR {role.upper()}"
            for role, field in fuzzy.METHOD_FIELDS.items()
            if methods[field] != defaults[field]
        ]
        crs = self._system.coordinate_system
        words = [_quote_string(crs.crs)] if crs.crs else []
        if crs.centre:
            words += ["around", *map(_format_exact, crs.centre)]
        return [*lines, " ".join(["COORDINATES", *words])] if words else lines

    def format_input(self, variable: InputVariable) -> list[str]:
        suffix = _format_source(variable.source) + _format_range(variable.range)
        return [f"INPUT {_format_name(variable.name)}{suffix}", *self._format_sets(variable.name)]

    def format_output(self, variable: OutputVariable) -> list[str]:
        unit = f" unit {_quote_string(variable.unit)}" if variable.unit else ""
        header = f"OUTPUT {_format_name(variable.name)}{_format_range(variable.range)}{unit}"
        return [header, *self._format_sets(variable.name)]

    def format_base(self, output: OutputVariable) -> list[str]:
        if output.base is None:
            return []
        phrases = self._format_consequent(Consequent(output.name, output.base))
        return [_wrap_phrases(["BASE", *phrases])]

    def format_rule(self, rule: FuzzyRule) -> list[str]:
        """Return the rule as phrases, between which a line may break."""
        phrases = [f"IF {self._format_condition(rule.condition)}"]
        for index, consequent in enumerate(rule.consequents):
            first, *term_phrases = self._format_consequent(consequent)
            phrases += [f"{'AND' if index else 'THEN'} {first}", *term_phrases]
        return phrases if rule.weight == 1 else [*phrases, f"WEIGHT {_format_rounded(rule.weight)}"]

    def format_final_steps(self, output: OutputVariable) -> list[str]:
        steps = []
        if output.factor != 1:
            steps.append(_format_change(math.log(output.factor), as_factor=True))
        if output.shift:
            steps.append(_format_change(output.shift, as_factor=False))
        if output.minimum > -math.inf:
            steps.append(f"at least {_format_rounded(output.minimum)}")
        if output.maximum < math.inf:
            steps.append(f"at most {_format_rounded(output.maximum)}")
        lines = [f"FINALLY {_format_name(output.name)} is {step}" for step in steps]
        if output.default_value is not None:
            default = _format_rounded(output.default_value)
            lines.append(f"OTHERWISE {_format_name(output.name)} is {default}")
        return lines

    def _format_sets(self, variable: str) -> list[str]:
        named = self._set_names[variable].items()
        return [f"  {_format_name(name)} = {format_shape(fuzzy_set)}" for fuzzy_set, name in named]

    def _format_proposition(
        self, variable: str, fuzzy_set: FuzzySet, negated: bool, power: float
    ) -> str:
        name = self._set_names[variable].get(fuzzy_set)
        text = format_shape(fuzzy_set) if name is None else _format_name(name)
        hedge = next((word for word, value in fuzzy.HEDGE_POWERS.items() if value == power), "")
        if hedge:
            # Quotes distinguish the hedged set from a set named "very low".
            set_names = fuzzy.NameIndex(self._set_names[variable].values())
            is_ambiguous = set_names.find(f"{hedge} {name}")
            text = f"{hedge} {_quote_string(name) if name and is_ambiguous else text}"
        elif power != 1:
            text = f"{text} ^ {_format_rounded(power)}"
        return f"{_format_name(variable)} is {'not ' if negated else ''}{text}"

    def _format_condition(self, condition: fuzzy.Condition, is_nested: bool = False) -> str:
        if isinstance(condition, fuzzy.Proposition):
            return self._format_proposition(
                condition.variable, condition.fuzzy_set, condition.negated, condition.power
            )
        connective = " AND " if isinstance(condition, fuzzy.Conjunction) else " OR "
        operands = (self._format_condition(operand, True) for operand in condition.operands)
        text = connective.join(operands) or "always"
        if condition.negated:
            return f"NOT ({text})"
        return f"({text})" if is_nested else text

    def _format_consequent(self, consequent: Consequent) -> list[str]:
        name, value = consequent.output_name, consequent.value
        if isinstance(value, FuzzySet):
            return [self._format_proposition(name, value, consequent.negated, consequent.power)]
        output = self._outputs[name]
        # Write an additive model of a logarithm as factors, unless they would be too large.
        additive = consequent.is_additive or output.base is not None
        as_factor = output.transform == "log" and additive and abs(value.constant) < 50
        subject = _format_name(output.name)
        if output.transform and not as_factor:
            subject = f"{output.transform}({subject})"
        if consequent.is_additive:
            first = _format_change(value.constant, as_factor)
        else:
            first = _format_rounded(math.exp(value.constant) if as_factor else value.constant)
        phrases = [f"{subject} is {first}"]
        phrases += [self._format_linear_term(t, as_factor) for t in value.terms if t.coefficient]
        return [f"{phrase}," for phrase in phrases[:-1]] + phrases[-1:]

    def _format_linear_term(self, term: fuzzy.LinearTerm, as_factor: bool) -> str:
        low, high = self._inputs[term.input_name].range or (0.0, 0.0)
        span = (high - low) / 2 or 1 / abs(term.coefficient)
        if as_factor:
            span = min(span, 5 / abs(term.coefficient))
        step = 10.0 ** math.floor(math.log10(span))
        origin = f" from {_format_exact(term.origin)}" if term.origin else ""
        change = _format_change(term.coefficient * step, as_factor)
        return f"{change} per {_format_exact(step)} of {_format_name(term.input_name)}{origin}"


def format_shape(fuzzy_set: FuzzySet) -> str:
    values = fuzzy_set.parameters
    if fuzzy_set.shape == fuzzy.CATEGORY_SHAPE:
        return f"class {', '.join(map(_format_exact, values))}"
    if fuzzy_set.shape == "gaussmf":
        centre = _format_position(values[1], values[0])
        return f"around {centre} spread {_format_rounded(abs(values[0]))}"
    if fuzzy_set.shape == "sigmf" and values[0]:
        direction, softness = "above" if values[0] > 0 else "below", 1 / abs(values[0])
        centre = _format_position(values[1], softness)
        return f"{direction} {centre} softness {_format_rounded(softness)}"
    keywords = (word for word, shape in fuzzy.SHAPE_KEYWORDS.items() if shape == fuzzy_set.shape)
    word = next(keywords, fuzzy_set.shape)
    if word.startswith(("rises", "falls")):
        start, end = (_format_position(value, values[1] - values[0]) for value in values)
        return f"{word} from {start} to {end}"
    return " ".join([word, *map(_format_exact, values)])


def _assign_set_names(sets: list[FuzzySet]) -> dict[FuzzySet, str]:
    """Return unique names for the named sets. An unnamed set is written inline in its rule."""
    named = [fuzzy_set for fuzzy_set in sets if fuzzy_set.name]
    return dict(zip(named, fuzzy.deduplicate_names(fuzzy_set.name for fuzzy_set in named)))


def _format_source(source: fuzzy.InputSource) -> str:
    if source.axis:
        return f" = coordinate {source.axis}"
    if source.constant is not None:
        return f" = {_format_exact(source.constant)}"
    words = []
    if source.raster:
        is_index = isinstance(source.raster, int)
        words.append(f"raster {source.raster}" if is_index else _quote_string(str(source.raster)))
    if source.band:
        band = source.band if isinstance(source.band, int) else _quote_string(source.band)
        words.append(f"band {band}")
    return " = " + " ".join(words) if words else ""


def _format_range(value_range: tuple[float, float] | None) -> str:
    if value_range is None:
        return ""
    low, high = (_format_position(end, value_range[1] - value_range[0]) for end in value_range)
    return f" from {low} to {high}"


def _format_change(delta: float, as_factor: bool) -> str:
    direction = "lower" if delta < 0 else "higher"
    if as_factor:
        return f"{math.exp(abs(delta)):.7g} times {direction}"
    return f"{_format_rounded(abs(delta))} {direction}"


def _format_rounded(value: float) -> str:
    return _format_exact(float(f"{value:.6g}"))


def _format_position(value: float, width: float) -> str:
    """Format `value` to a precision of about a millionth of `width`."""
    return _format_exact(round(value, 5 - math.floor(math.log10(abs(width)))) if width else value)


def _format_exact(value: float) -> str:
    return f"{value + 0.0:.15g}"


def _format_name(name: str) -> str:
    words = name.casefold().split()
    is_plain = _UNQUOTED_NAME_PATTERN.fullmatch(name) and fuzzy.KEYWORDS.isdisjoint(words)
    return name if is_plain else _quote_string(name)


def _quote_string(text: str) -> str:
    return '"' + " ".join(text.splitlines()).replace('"', '""') + '"'


def _wrap_phrases(phrases: list[str]) -> str:
    lines = [phrases[0]]
    for phrase in phrases[1:]:
        if len(lines[-1]) + len(phrase) < MAX_LINE_LENGTH or lines[-1] == "BASE":
            lines[-1] += f" {phrase}"
        else:
            lines.append(f"    {phrase}")
    return "\n".join(lines)
