"""The base class of the fuzzy estimators, and their shared limits on model size."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ...data.time_axis import LABEL
from ...errors import InputError
from ...model.base import FitResult, Model
from ...numerics.arrays import Array
from ...progress import Progress
from ...samples import Samples
from ..estimator import Estimator
from .inputs import TrainingRows

T = TypeVar("T")

# The maximum number of consequent coefficients, rules x (1 + columns), in one linear solve.
MAX_COEFFICIENTS = 2400
# The stricter limit that applies when the structure is selected automatically.
MAX_SEARCH_COEFFICIENTS = 600
# Structures within this fraction of the lowest cross-validation error are treated as tied.
ERROR_TOLERANCE = 0.01
# Rules found at the reference positions are used in the projected frame only if no sample moves
# by more than this fraction of an input's range.
MAX_PROJECTION_SHIFT = 0.1


class RuleSearchResult(NamedTuple):
    """The selected antecedents, as a function that fits their consequents to any training rows."""

    fit_consequents: Callable[[TrainingRows], Model]
    residuals: Array  # (rows,), from cross-validation
    summary: str
    curves: dict[str, list[float]]


class FuzzyMethod(Estimator):
    """An estimator that searches for antecedents and then fits their consequents."""

    min_points = 6
    is_fuzzy = True

    @abstractmethod
    def search_rules(self, rows: TrainingRows, progress: Progress) -> RuleSearchResult: ...

    def group_bands(self, samples: Samples) -> list[list[int]]:
        """Group all time steps of a variable into one model, with time as an input."""
        if samples.time_axis.kind == LABEL:
            return super().group_bands(samples)
        return [list(range(len(samples.bands)))]

    def fit(self, samples: Samples, progress: Progress) -> FitResult:
        """Select the structure at the reference positions, and fit consequents in the frame.

        The reference positions do not depend on the projection, whose slight rotation could
        otherwise change which of several nearly tied structures is selected.
        """
        rows = search_rows = TrainingRows.from_samples(samples, self.seed)
        if samples.sites.reference_positions is not None:
            reference_samples = replace(samples, sites=samples.sites.to_reference_sites())
            reference_rows = TrainingRows.from_samples(reference_samples, self.seed)
            shift = np.abs(reference_rows.x - rows.x).max(axis=0)
            if np.all(shift <= MAX_PROJECTION_SHIFT * np.ptp(rows.x, axis=0) + 1e-9):
                search_rows = reference_rows
        result = self.search_rules(search_rows, progress)
        held_out = rows.to_held_out_prediction(samples, result.residuals)
        return FitResult(result.fit_consequents(rows), held_out, result.summary, result.curves)


def compute_max_rules(column_count: int) -> int:
    return MAX_COEFFICIENTS // (1 + column_count)


def check_rule_count(rule_count: int, column_count: int, cause: str, suggestion: str) -> None:
    if rule_count > compute_max_rules(column_count):
        raise InputError(
            f"{cause} would produce {rule_count:,} rules; the maximum for this number of inputs is "
            f"{compute_max_rules(column_count):,}. {suggestion}"
        )


def select_simplest(
    candidates: Sequence[T], get_error: Callable[[T], float], get_size: Callable[[T], int]
) -> T:
    """Return the smallest candidate whose error is within `ERROR_TOLERANCE` of the lowest."""
    max_error = min(map(get_error, candidates)) * (1 + ERROR_TOLERANCE) + 1e-9
    tied = [candidate for candidate in candidates if get_error(candidate) <= max_error]
    return min(tied, key=lambda candidate: (get_size(candidate), get_error(candidate)))
