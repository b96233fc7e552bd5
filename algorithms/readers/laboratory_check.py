"""Refusal of a laboratory table whose analyte, unit or qualifier field was not chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...core.errors import InputError
from ...core.laboratory import detection
from ...core.laboratory.labels import Labels, encode_labels
from ...core.laboratory.qualifiers import Qualifier, classify_rows
from ...core.numerics.arrays import Array
from ...core.parsing.numbers import MISSING_TOKENS
from ..framework.settings import PointDatasetSettings
from .features import FeatureTable, read_leading_values

# Only the fields that look like laboratory columns in this many rows are read in full.
SCREENED_ROW_COUNT = 2000


@dataclass(frozen=True)
class CandidateFields:
    """The unused fields that may hold analytes, units or qualifiers."""

    analytes: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    qualifiers: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [*self.analytes, *self.units, *self.qualifiers]


def screen_fields(settings: PointDatasetSettings) -> CandidateFields:
    """Find the candidates for each laboratory parameter that is empty, from the first rows."""
    source, laboratory, candidates = settings.points.source, settings.laboratory, CandidateFields()
    if not laboratory.detect_fields:
        return candidates
    field_names = source.fields().names()
    unused = [item for item in source.fields() if item.name() not in settings.used_fields]
    texts = [item.name() for item in unused if not item.isNumeric()]
    named = [f.name() for f in unused if detection.is_analyte_name(f.name(), f.isNumeric())]
    if not laboratory.variable_field:
        candidates.analytes.extend(named)
    for name, cells in read_leading_values(source, texts, SCREENED_ROW_COUNT).items():
        labels = encode_labels(cells, MISSING_TOKENS)
        if not laboratory.variable_field and detection.count_analyte_names(labels, field_names):
            candidates.analytes.append(name)
        if not laboratory.unit_field and detection.is_unit_column(name, labels):
            candidates.units.append(name)
        if not laboratory.qualifier_field and detection.is_qualifier_column(name, labels):
            candidates.qualifiers.append(name)
    return candidates


def check_candidate_fields(
    settings: PointDatasetSettings,
    features: FeatureTable,
    candidates: CandidateFields,
    time_indices: Array | None,
) -> None:
    """Raise InputError, naming each of the `candidates` that would change the map."""
    problems, field_names = [], features.source.fields().names()
    analyte_field = settings.laboratory.variable_field
    keys = features.xy if time_indices is None else np.column_stack([features.xy, time_indices])
    for name in dict.fromkeys(candidates.analytes):
        labels = encode_labels(features.get_row_values(name))
        is_analyte = (
            detection.is_analyte_name(name, False)
            or detection.count_analyte_names(labels, field_names) > 1
        )
        filled = _find_filled_rows(features, settings.fields)
        if is_analyte and (
            pair := detection.find_coincident_analytes(labels.take(filled), keys[filled])
        ):
            problems.append(
                f"Field '{name}' has '{pair[0]}' and '{pair[1]}' at the same location and time. "
                "These rows could be different analytes, or replicates to average. To map each "
                f"analyte separately, choose '{name}' in 'Analyte field' (VARIABLE_FIELD)."
            )
            analyte_field = name
            break
    problems += list(_iter_unit_problems(settings, features, candidates, analyte_field))[:1]
    problems += list(_iter_qualifier_problems(settings, features, candidates))[:1]
    if problems:
        raise InputError(
            f"Layer '{features.source.sourceName()}': {' '.join(problems)} To map the values as "
            "they are, clear 'Detect laboratory fields' (DETECT_LAB_FIELDS)."
        )


def _iter_unit_problems(
    settings: PointDatasetSettings,
    features: FeatureTable,
    candidates: CandidateFields,
    analyte_field: str,
) -> Iterator[str]:
    for value_field, name, units in _iter_own_columns(settings, features, candidates.units):
        if len(units.names) < 2:
            continue
        groups = np.zeros(len(features.xy), np.intp)
        if analyte_field:
            groups = encode_labels(features.get_row_values(analyte_field)).indices
        groups[~_find_filled_rows(features, [value_field])] = -1
        for group in range(groups.max() + 1):
            if pair := detection.find_mixed_units(name, units.take(groups == group)):
                yield (
                    f"Field '{name}' has both '{pair[0]}' and '{pair[1]}'. The values of "
                    f"'{value_field}' could be in those different units, or all in one. To convert "
                    f"them, choose '{name}' in 'Unit field' (UNIT_FIELD)."
                )


def _iter_qualifier_problems(
    settings: PointDatasetSettings, features: FeatureTable, candidates: CandidateFields
) -> Iterator[str]:
    columns = {name: _read_labels(features, name) for name in candidates.qualifiers}
    confirmed = [name for name in columns if detection.is_qualifier_column(name, columns[name])]
    for value_field, name, flags in _iter_own_columns(settings, features, confirmed):
        is_censored = np.isin(classify_rows(flags), [Qualifier.NON_DETECT, Qualifier.ABOVE_LIMIT])
        cells = features.get_row_values(value_field)
        for row in np.flatnonzero(is_censored).tolist():
            if detection.is_plain_number(cells[row]):
                yield (
                    f"Field '{name}' has the flag '{flags.names[flags.indices[row]]}'. The flagged "
                    f"values of '{value_field}' could be limits (censored values), or "
                    f"measurements. To read them as limits, choose '{name}' in 'Qualifier field' "
                    "(QUALIFIER_FIELD)."
                )
                break


def _iter_own_columns(
    settings: PointDatasetSettings, features: FeatureTable, candidates: list[str]
) -> Iterator[tuple[str, str, Labels]]:
    """Yield each value field that one of `candidates` describes, that field, and its labels."""
    field_names = features.source.fields().names()
    for value_field in settings.fields:
        if name := detection.select_own_column(value_field, candidates, field_names):
            yield value_field, name, _read_labels(features, name)


def _find_filled_rows(features: FeatureTable, value_fields: list[str]) -> Array:
    columns = map(features.get_row_values, value_fields)
    return np.any([[cell not in (None, "") for cell in cells] for cells in columns], axis=0)


def _read_labels(features: FeatureTable, field_name: str) -> Labels:
    return encode_labels(features.get_row_values(field_name), MISSING_TOKENS)
