"""Log messages and summary sentences about outliers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...core.data.bands import group_indices
from ...core.formatting import format_number
from ...core.quality.error_types import OutlierRecord

# The maximum numbers of stations that the log lists by name. The remainder is only counted.
MAX_LISTED_EXCLUDED, MAX_LISTED_RETAINED = 50, 5


def group_by_station(outliers: Sequence[OutlierRecord]) -> list[list[OutlierRecord]]:
    """Group `outliers` by location, in input order, which puts the most severe first."""
    keys = (outlier.xy or outlier.feature_index for outlier in outliers)
    return [[outliers[index] for index in members] for members in group_indices(keys)]


def describe_treatment(outlier: OutlierRecord) -> str:
    return "excluded" if outlier.excluded else "kept, local" if outlier.is_local else "kept"


def format_outlier_warnings(outliers: Sequence[OutlierRecord]) -> list[str]:
    warnings = []
    for treatment, prefix, limit in (
        ("excluded", "Outlier excluded as a gross error", MAX_LISTED_EXCLUDED),
        ("kept, local", "Outlier kept, with only local influence", MAX_LISTED_RETAINED),
        ("kept", "Possible outlier, kept", MAX_LISTED_RETAINED),
    ):
        stations = group_by_station([o for o in outliers if describe_treatment(o) == treatment])
        warnings += [f"{prefix}: {_describe_station(records)}." for records in stations[:limit]]
        if len(stations) > limit:
            unlisted = len(stations) - limit
            warnings.append(f"{prefix}: {unlisted:,} more. The Outliers layer lists them all.")
    return warnings


def _describe_station(outliers: Sequence[OutlierRecord]) -> str:
    worst, flag = outliers[0], outliers[0].flag
    text = f"{worst.station_label}, {worst.variable_name} {format_number(flag.value, digits=6)}"
    if math.isfinite(flag.expected):
        text += f" where about {format_number(flag.expected)} is expected"
    if len(outliers) > 1:
        text += f", and {len(outliers) - 1:,} more value(s) there"
    if "height" in flag.cause and math.isfinite(flag.elevation_difference):
        text += (
            f"; its elevation minus the DEM elevation is {format_number(flag.elevation_difference)}"
        )
    return f"{text}. Likely cause: {flag.cause}"


def summarise_outliers(outliers: Sequence[OutlierRecord], location_count: int) -> str:
    """Return a summary of how many stations have gross errors and possible outliers."""
    if not outliers:
        return f"No outliers were found at the {location_count:,} locations."
    gross_count = len(
        group_by_station([record for record in outliers if record.flag.is_gross_error])
    )
    possible_count = len(group_by_station(outliers)) - gross_count
    return (
        f"{gross_count:,} station(s) have an outlier that interpolation excludes as a gross error. "
        f"{possible_count:,} more have an outlier that is kept, and should be checked."
    )
