"""The assessment of a map's reliability, from its validation scores and other diagnostics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...core.evaluation.applicability import ApplicabilitySummary
from ...core.evaluation.reliability import ReliabilityData
from ...core.evaluation.validation import Validation
from ...core.formatting import format_number
from ...core.model.rule_text import RuleFormatter
from .summaries import format_percent

UNVALIDATED_MAP_MESSAGE = (
    "This map was not validated, so its error is unknown. Run the algorithm with cross-validation "
    "or a test layer, on enough points, before you rely on the map."
)
RELIABILITY_NONE, RELIABILITY_LOW, RELIABILITY_MEDIUM, RELIABILITY_HIGH = range(4)
_RECOMMENDATIONS = {
    RELIABILITY_NONE: "do not rely on the map's pattern",
    RELIABILITY_LOW: "use the map only as a rough approximation",
    RELIABILITY_MEDIUM: "rely on the map's broad pattern but not on single cells",
    RELIABILITY_HIGH: "the map's pattern is reliable within the sampled area",
}
# The minimum Nash–Sutcliffe efficiency (NSE) of each reliability level.
_MIN_NSE_BY_LEVEL = {RELIABILITY_HIGH: 0.7, RELIABILITY_MEDIUM: 0.4, RELIABILITY_LOW: 0.1}
# Coverage of the 90% intervals below which reliability is at most medium, and at most low.
LOW_COVERAGE, CRITICAL_COVERAGE = 0.8, 0.6
# Extrapolated fractions of the map: the first is reported, and the others lower the reliability.
MINOR_EXTRAPOLATION, MODERATE_EXTRAPOLATION, SEVERE_EXTRAPOLATION = 0.05, 0.25, 0.5
# The map's RMSE is reported if it differs from the validation RMSE by more than this factor.
MIN_REPORTED_RMSE_RATIO = 1.15
# If a larger fraction of the stations is excluded, undetected gross errors may remain.
MAX_EXCLUDED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class MapDiagnostics:
    """The inputs to the assessment of one band group."""

    formatter: RuleFormatter
    full_validation: Validation
    retained_validation: Validation  # without the excluded outliers
    applicability: ApplicabilitySummary
    map_rmse: float = math.nan
    kriging_rmse: float = math.nan  # on the retained values
    reliability_data: ReliabilityData | None = None  # at the threshold
    threshold_relation: str = "above"
    excluded_count: int = 0  # stations
    retained_gross_count: int = 0
    station_count: int = 1
    is_dem_missing: bool = False
    is_error_relative: bool = False  # whether the values span orders of magnitude


def format_map_assessment(diagnostics: MapDiagnostics) -> str:
    if not diagnostics.retained_validation.scores.value_count:
        return UNVALIDATED_MAP_MESSAGE
    nse = diagnostics.retained_validation.scores.nse
    warnings = _collect_reliability_warnings(diagnostics)
    levels = (level for level, min_nse in _MIN_NSE_BY_LEVEL.items() if nse >= min_nse)
    nse_level = next(levels, RELIABILITY_NONE)
    level = min([nse_level, *(max_level for max_level, _ in warnings)])
    advice = _RECOMMENDATIONS[level]
    percent, note = _format_score(diagnostics, lambda v: format_percent(max(v.scores.nse, 0)))
    explained = f"The model explains {percent} of the spatial variance{note}"
    if not math.isfinite(nse):
        text = "The validation values are constant, so there is no spatial pattern to assess"
    elif nse_level == RELIABILITY_NONE:
        text = f"The model is little or no better than the mean of the samples, so {advice}"
    elif level == nse_level:
        text = f"{explained}, so {advice}"
    else:
        text = f"{explained}, but because of the warnings that follow, {advice}"
    if diagnostics.kriging_rmse < diagnostics.retained_validation.scores.rmse * 0.995:
        kriging_rmse = diagnostics.formatter.format_value(diagnostics.kriging_rmse)
        scope = (
            "without the excluded outliers" if diagnostics.excluded_count else "on the same points"
        )
        text += f"; kriging had a lower RMSE {scope} ({kriging_rmse})"
    messages = (message for _, message in warnings)
    return " ".join([_describe_validation_error(diagnostics), f"{text}.", *messages])


def _format_score(
    diagnostics: MapDiagnostics, format_score: Callable[[Validation], str]
) -> tuple[str, str]:
    """Return the score of all tested values, and a note if excluded outliers change it."""
    score, retained = map(
        format_score, (diagnostics.full_validation, diagnostics.retained_validation)
    )
    return score, "" if score == retained else f" ({retained} without the excluded outliers)"


def _describe_validation_error(diagnostics: MapDiagnostics) -> str:
    format_value = diagnostics.formatter.format_value
    rmse = diagnostics.retained_validation.scores.rmse
    rmse_text = "".join(_format_score(diagnostics, lambda v: format_value(v.scores.rmse)))
    coverage, note = _format_score(diagnostics, lambda v: format_percent(v.coverage))
    ending = (
        f"{rmse_text}, and the 90% prediction intervals contained {coverage} of the values{note}."
    )
    if diagnostics.is_error_relative and math.isfinite(diagnostics.full_validation.error_factor):
        factor = "".join(
            _format_score(diagnostics, lambda v: format_number(v.error_factor, digits=2))
        )
        return (
            "The values span orders of magnitude, and the typical error at held-out points was a "
            f"factor of {factor}. The validation RMSE, which the highest values dominate, was "
            f"{ending}"
        )
    text = f"The validation RMSE (typical error at held-out points) was {ending}"
    map_rmse = diagnostics.map_rmse
    if map_rmse > MIN_REPORTED_RMSE_RATIO * rmse or MIN_REPORTED_RMSE_RATIO * map_rmse < rmse:
        difficulty = "harder" if map_rmse > rmse else "easier"
        text += (
            f" The map's cells are {difficulty} to predict than those points, so expect an RMSE of "
            f"about {format_value(map_rmse)} on the map."
        )
    return text


def _collect_reliability_warnings(diagnostics: MapDiagnostics) -> list[tuple[int, str]]:
    """Return (maximum reliability level, message) for each problem that the diagnostics show."""
    warnings = []
    validation, reliability = diagnostics.retained_validation, diagnostics.reliability_data
    coverage, value_count = validation.coverage, validation.scores.value_count
    # The coverage must also be over two binomial standard errors below the nominal 0.9.
    if coverage < min(LOW_COVERAGE, 0.9 - 2 * math.sqrt(0.09 / value_count)):
        level = RELIABILITY_LOW if coverage < CRITICAL_COVERAGE else RELIABILITY_MEDIUM
        message = (
            "The prediction intervals are too narrow, so the standard errors and probabilities are "
            "misleading."
        )
        warnings.append((level, message))
    if reliability is not None and not reliability.is_calibrated:
        message = (
            f"The probabilities predict {reliability.expected_count:.1f} values "
            f"{diagnostics.threshold_relation} the threshold, but {reliability.observed_count:,} "
            "were observed."
        )
        warnings.append((RELIABILITY_MEDIUM, message))
    if excluded := diagnostics.excluded_count:
        max_excluded = max(2, MAX_EXCLUDED_FRACTION * diagnostics.station_count)
        level = RELIABILITY_MEDIUM if excluded > max_excluded else RELIABILITY_HIGH
        message = f"Outliers (gross errors) were excluded at {excluded:,} station(s)."
        warnings.append((level, message))
    if retained := diagnostics.retained_gross_count:
        message = f"Outliers (gross errors) were kept at {retained:,} station(s)."
        warnings.append((RELIABILITY_LOW, message))
    applicability = diagnostics.applicability
    distant = "lies farther from the samples than they lie from each other"
    outside = (
        f"has covariates, such as '{applicability.worst_covariate}', outside the sampled range"
    )
    fractions = applicability.distant_fraction, applicability.out_of_range_fraction
    for fraction, cause in zip(fractions, (distant, outside)):
        if fraction >= MINOR_EXTRAPOLATION:
            lowered = RELIABILITY_MEDIUM if fraction < SEVERE_EXTRAPOLATION else RELIABILITY_LOW
            level = RELIABILITY_HIGH if fraction < MODERATE_EXTRAPOLATION else lowered
            message = f"{format_percent(fraction)} of the map {cause}, and is extrapolated."
            warnings.append((level, message))
    if diagnostics.is_dem_missing:
        message = (
            "No elevation data was used. Unless the terrain is flat, add a DEM as a covariate: "
            "without one, high ground is predicted too warm, and validation cannot detect this."
        )
        warnings.append((RELIABILITY_MEDIUM, message))
    return warnings
