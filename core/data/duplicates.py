"""Merging of table rows into one value for each band and distinct location."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from ..errors import InputError
from ..numerics.arrays import Array
from ..progress import check_cancelled
from ..sites import Sites
from .circular import compute_angle_difference, compute_bearing, to_unit_vectors
from .measurements import Measurements
from .variables import MAX_CATEGORIES, MAX_COVARIATES, Covariate, Variable

MAX_BANDS = 20_000
MAX_VALUES = 100_000_000
# Duplicates are closer than this many metres, and than this fraction of the sites' RMS radius.
MERGE_TOLERANCE, RELATIVE_MERGE_TOLERANCE = 1e-3, 1e-4
# Sites with a smaller RMS radius, in metres, are all one location, so their radius is no scale.
MIN_RMS_RADIUS = 2e-6


@dataclass(frozen=True, eq=False)
class MergedRows:
    """The distinct locations and their mean values, and the indices of each measured value."""

    sites: Sites
    values: Array  # (bands, locations)
    row_indices: Array
    location_indices: Array
    band_indices: Array
    observed_values: Array
    duplicate_count: int
    measurements: Measurements | None


def merge_rows(
    sites: Sites,
    table: Array,
    variables: Sequence[Variable],
    covariates: Sequence[Covariate],
    time_indices: Array | None = None,
    time_count: int = 1,
    censoring: Array | None = None,
) -> MergedRows:
    """Average the rows that share a location and time. Directions get the circular mean.

    `table` and `censoring` are (variables, rows), with NaN in `table` for missing values. Each
    variable gets `time_count` bands. `time_indices` is each row's time, or -1 if it has none.
    """
    time_indices = np.zeros(len(sites), np.intp) if time_indices is None else time_indices
    located = np.isfinite(sites.positions).all(axis=1) & np.isfinite(sites.covariates).all(axis=1)
    measured = np.isfinite(table) & located & (time_indices >= 0)
    for variable, usable in zip(variables, measured.any(axis=1)):
        if not usable:
            raise InputError(
                f"Field '{variable.name}' has no usable values. Choose a field of numbers."
            )
    check_cancelled()
    field, row = np.nonzero(measured)
    used_rows = np.flatnonzero(measured.any(axis=0))
    row_locations = np.zeros(len(sites), np.intp)
    categorical_mask = [covariate.is_categorical for covariate in covariates]
    row_locations[used_rows], merged = merge_sites(sites.take(used_rows), categorical_mask)
    shape = len(variables) * time_count, len(merged)
    _check_size_limits(shape, merged, covariates)
    check_cancelled()
    value, location = table[field, row], row_locations[row]
    band = field * time_count + time_indices[row]
    entry = band * len(merged) + location
    counts = np.bincount(entry, minlength=shape[0] * shape[1])
    values = _compute_group_means(entry, value, counts).reshape(shape)
    circular = np.repeat([variable.is_direction for variable in variables], time_count)
    if circular.any():
        vectors = to_unit_vectors(value)
        east, north = (_compute_group_means(entry, v, counts).reshape(shape) for v in vectors)
        values[circular] = compute_bearing(east[circular], north[circular])
    duplicates = len(value) - int(np.count_nonzero(counts))
    measurements = None
    if duplicates or (censoring is not None and censoring.any()):
        means = values.ravel()[entry]
        offsets = np.where(circular[band], compute_angle_difference(means, value), value - means)
        squares = np.bincount(entry, offsets**2, len(counts))
        # A mean is censored only if all its measurements are censored in the same direction.
        flags = np.zeros(len(value)) if censoring is None else censoring[field, row]
        flags = np.trunc(np.bincount(entry, flags, len(counts)) / np.maximum(counts, 1))
        arrays = flags.astype(np.int8), counts, squares
        measurements = Measurements(*(array.reshape(shape) for array in arrays))
    return MergedRows(merged, values, row, location, band, value, duplicates, measurements)


def _check_size_limits(
    shape: tuple[int, int], sites: Sites, covariates: Sequence[Covariate]
) -> None:
    bands, locations = shape
    if bands > MAX_BANDS or bands * locations > MAX_VALUES:
        raise InputError(
            f"The data have {bands:,} bands at {locations:,} locations, and the limits are "
            f"{MAX_BANDS:,} bands and {MAX_VALUES:,} values. Choose fewer fields, or a time field "
            "with fewer values, such as the month."
        )
    if len(covariates) > MAX_COVARIATES:
        raise InputError(
            f"There are {len(covariates)} covariates, and the limit is {MAX_COVARIATES}. "
            "Choose fewer."
        )
    columns = zip(covariates, sites.covariates.T)
    category_counts = {c.name: len(np.unique(codes)) for c, codes in columns if c.is_categorical}
    if sum(category_counts.values()) > MAX_CATEGORIES:
        name = max(category_counts, key=category_counts.__getitem__)
        raise InputError(
            f"Covariate '{name}' has {category_counts[name]:,} categories at the points, and the "
            f"limit for all covariates together is {MAX_CATEGORIES}. Merge similar categories or, "
            "if it is continuous, give it as numbers in 'Covariate rasters' (COVARIATES)."
        )


def compute_merge_tolerance(sites: Sites) -> float:
    """Return the largest distance between duplicates. It is relative, in case units are degrees."""
    radius = sites.rms_radius
    if radius < MIN_RMS_RADIUS:
        return MERGE_TOLERANCE
    return min(MERGE_TOLERANCE, RELATIVE_MERGE_TOLERANCE * radius)


def merge_sites(sites: Sites, categorical_mask: Sequence[bool] = ()) -> tuple[Array, Sites]:
    """Return each site's location index, and the distinct locations in order of first appearance.

    A location gets the mean of its sites' positions and continuous covariates, and the first site's
    categories.
    """
    if not sites.has_positions:
        return np.arange(len(sites)), sites
    first = _find_first_duplicates(sites.positions, compute_merge_tolerance(sites))
    check_cancelled()
    is_first = first == np.arange(len(sites))
    location = (np.cumsum(is_first) - 1)[first]
    counts = np.bincount(location)
    merged = sites.take(is_first)
    for axis, coordinates in enumerate(sites.positions.T):
        merged.positions[:, axis] = _compute_group_means(location, coordinates, counts)
    columns = zip_longest(sites.covariates.T, categorical_mask)
    for column, (values, is_categorical) in enumerate(columns):
        if not is_categorical:
            merged.covariates[:, column] = _compute_group_means(location, values, counts)
    return location, merged


def _find_first_duplicates(positions: Array, tolerance: float) -> Array:
    """Return the lowest row index in each position's group of duplicates.

    A group is a single-linkage cluster whose extent is at most `tolerance`. A wider cluster is a
    chain of distinct locations, and is clustered again with a tenth of the tolerance.
    """
    first = np.arange(len(positions))
    # Only sites whose projections on a unit vector are within `tolerance` can be duplicates.
    key = 0.8 * positions[:, 0] + 0.6 * positions[:, 1]
    order = np.argsort(key)
    check_cancelled()
    tied = np.diff(key[order]) <= tolerance
    if not tied.any():
        return first
    close = order[np.append(tied, False) | np.insert(tied, 0, False)]
    labels = _label_clusters(positions[close], tolerance)
    members, sizes = close[np.argsort(labels)], np.bincount(labels)
    starts, grouped = np.cumsum(sizes) - sizes, positions[members]
    extents = np.maximum.reduceat(grouped, starts) - np.minimum.reduceat(grouped, starts)
    first[members] = np.repeat(np.minimum.reduceat(members, starts), sizes)
    chained = np.sort(members[np.repeat(np.linalg.norm(extents, axis=1) > tolerance, sizes)])
    first[chained] = chained[_find_first_duplicates(positions[chained], tolerance / 10)]
    return first


def _label_clusters(positions: Array, distance: float) -> Array:
    """Return the single-linkage cluster of each position, on a lattice of step `distance` / 4."""
    # Collapse each lattice node first: a long-format table has too many coincident pairs to list.
    nodes = np.ascontiguousarray(np.round(positions * (4 / distance)) + 0.0)
    row_bytes = nodes.view(f"V{nodes[0].nbytes}").ravel()
    _, distinct, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
    pairs = cKDTree(nodes[distinct], balanced_tree=False).query_pairs(4, output_type="ndarray")
    graph = coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), (len(distinct), len(distinct)))
    return connected_components(graph, directed=False)[1][inverse]


def _compute_group_means(group_indices: Array, values: Array, counts: Array) -> Array:
    """Return each group's mean: exact if all its values are equal, and NaN if it is empty."""
    means = np.full(len(counts), np.nan)
    means[group_indices] = values
    deviation_sums = np.bincount(group_indices, values - means[group_indices], len(counts))
    return means + deviation_sums / np.maximum(counts, 1)
