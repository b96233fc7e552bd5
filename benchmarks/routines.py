"""Each hand-written numerical routine against the equivalent in a library that QGIS ships.

Arguments select comparisons by name, such as `lapack` or `sieve`.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import synthetic_inputs
from job_selection import select_jobs
from numpy.polynomial import chebyshev as numpy_chebyshev
from osgeo import gdal
from scipy import linalg as scipy_linalg
from scipy import ndimage, optimize
from scipy.spatial.distance import cdist
from skfuzzy import cmeans

from fuzzysurface.core.methods.kriging import likelihood
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.numerics import chebyshev, clustering, linalg, trust_region
from fuzzysurface.core.raster.connected_components import ConnectedComponents
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import GridCells, Sites
from fuzzysurface.core.spatial.neighbours import iter_neighbours
from fuzzysurface.core.surface import Recipe
from fuzzysurface.core.threads import serial_blas
from fuzzysurface.core.zonal.quantiles import OrderStatistics

SEED = 2718


def format_difference(actual, expected):
    """Describe the largest difference, relative to the largest expected magnitude."""
    error = np.abs(np.subtract(actual, expected)).max() / np.abs(expected).max()
    return f"Relative difference {error:.0e}" if error else "Identical"


def print_row(job, seconds, library, library_seconds, result):
    """Print one row of the Markdown table."""
    times = f"{seconds:.3g} | {library} | {library_seconds:.3g} | {library_seconds / seconds:.1f}x"
    print(f"| {job} | {times} | {result} |", flush=True)


def compare_calls(job, call, library_calls, describe=format_difference, repeats=5):
    """Time `call` and each of `library_calls`, and `describe` each pair of results."""
    seconds, actual = synthetic_inputs.time_call(call, repeats)
    for library, library_call in library_calls.items():
        library_seconds, expected = synthetic_inputs.time_call(library_call, repeats)
        print_row(job, seconds, library, library_seconds, describe(actual, expected))


def make_covariances(matrix_count, size):
    """Return exponential covariance matrices (matrix_count, size, size) with a nugget."""
    points = np.random.default_rng(SEED).uniform(size=(matrix_count, size, 2))
    return np.array([np.exp(-3 * cdist(xy, xy)) + 0.01 * np.eye(size) for xy in points])


def invert_with_scipy(matrices):
    """Invert a stack by Cholesky factorisation, through SciPy's Python wrappers."""
    lapack = scipy_linalg.lapack
    for matrix in matrices:
        lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)
    lower = np.tri(matrices.shape[-1], dtype=bool)
    return np.where(lower, matrices, matrices.swapaxes(1, 2))


def measure_gil_stall(call):
    """Return the longest time, in seconds, that this thread waits while another runs `call`."""
    with ThreadPoolExecutor(1) as pool:
        timestamps = [time.perf_counter()]
        future = pool.submit(call)
        while not future.done():
            time.sleep(0.001)
            timestamps.append(time.perf_counter())
        future.result()
    return np.diff([*timestamps, time.perf_counter()]).max()


def compare_lapack():
    """Invert the likelihood's matrices, as cross-validation folds do on one and two threads."""

    def run_tasks(invert, matrices, thread_count):
        with ThreadPoolExecutor(thread_count) as pool:
            return list(pool.map(lambda _: invert(matrices.copy()), range(16)))[-1]

    for matrix_count, size in ((8, 160), (1, 500)):
        matrices = make_covariances(matrix_count, size)
        for thread_count in (1, 2):
            run = partial(run_tasks, matrices=matrices, thread_count=thread_count)
            compare_calls(
                f"16 inversions of {matrix_count} x {size}², {thread_count} thread(s)",
                partial(run, lambda stack: linalg.invert_with_logdet(stack)[0]),
                {
                    "`scipy.linalg.lapack`": partial(run, invert_with_scipy),
                    "`numpy.linalg.inv`": partial(run, np.linalg.inv),
                },
            )
    (matrix,) = make_covariances(1, 2500)
    print_row(
        "Longest stall of another thread while factorising 2500²",
        measure_gil_stall(partial(linalg.factorise_cholesky, matrix.copy())),
        "`scipy.linalg.lapack`",
        measure_gil_stall(partial(scipy_linalg.lapack.dpotrf, matrix.T, overwrite_a=True)),
        "A stall means that the call holds the GIL",
    )
    left, right = make_covariances(2, 800)
    compare_calls(
        "Product of 800² matrices",
        partial(linalg.multiply_matrices, left, right),
        {"`numpy.matmul`": partial(np.matmul, left, right)},
    )


def compare_distances():
    """Compute cache-sized blocks of distances, as the rule learner's kernel does."""

    def repeat_call(function, points):
        for _ in range(200):
            result = function(*points)
        return result

    for dimension_count in (2, 6, 12):
        points = np.random.default_rng(SEED).normal(size=(2, 256, dimension_count))
        compare_calls(
            f"200 blocks of 256² distances in {dimension_count} dimensions",
            partial(repeat_call, linalg.compute_distances, points),
            {"`cdist`": partial(repeat_call, cdist, points)},
        )


def record_searches(sample_count):
    """Return the arguments of the likelihood searches in a default kriging fit."""
    with mock.patch.object(
        likelihood, "minimise_trust_region", wraps=trust_region.minimise_trust_region
    ) as search:
        Recipe(Kriging()).train(
            Samples.from_arrays(*synthetic_inputs.draw_samples(sample_count, SEED))
        )
    # Without the early-stop threshold, which SciPy has no equivalent of.
    return [call.args[:5] for call in search.call_args_list]


def minimise_with_scipy(method, objective, start, bounds, *_):
    """Return the optimum that SciPy finds, with one evaluation of `objective` for each point."""
    cache = {}

    def evaluate(point):
        if point.tobytes() not in cache:
            cache[point.tobytes()] = objective(point)
        return cache[point.tobytes()]

    return optimize.minimize(
        lambda point: evaluate(point)[:2],
        start,
        method=method,
        jac=True,
        hess=(lambda point: evaluate(point).hessian) if method == "trust-constr" else None,
        bounds=optimize.Bounds(*bounds),
        options={"maxiter": 40},
    ).x


def trace_search(minimise, objective, *arguments):
    """Return the seconds, the cost at each evaluation, and the cost at the optimum."""
    costs = []

    def evaluate(point):
        value = objective(point)
        costs.append(value.cost)
        return value

    seconds, optimum = synthetic_inputs.time_call(lambda: minimise(evaluate, *arguments), 1)
    return seconds, costs, objective(optimum).cost


def compare_newton():
    """Maximise the restricted likelihood. `trust-constr` is SciPy's trust region with bounds.

    Stopping rules differ, so SciPy's evaluations are also counted only until its cost is within
    the routine's stopping tolerance of its optimum.
    """
    for sample_count in (200, 1500):
        searches = record_searches(sample_count)
        seconds, costs, optima = zip(
            *(
                trace_search(lambda *a: trust_region.minimise_trust_region(*a)[0], *search)
                for search in searches
            )
        )
        for method in ("L-BFGS-B", "trust-constr"):
            minimise = partial(minimise_with_scipy, method)
            scipy_seconds, scipy_costs, scipy_optima = zip(
                *(trace_search(minimise, *search) for search in searches)
            )
            matching_count = sum(
                min(np.sum(np.minimum.accumulate(trace) > optimum + search[3]) + 1, len(trace))
                for trace, optimum, search in zip(scipy_costs, optima, searches)
            )
            gains = np.subtract(optima, scipy_optima)
            print_row(
                f"{len(searches)} likelihood searches, {sample_count:,} points",
                sum(seconds),
                f"`{method}`",
                sum(scipy_seconds),
                f"{sum(map(len, costs))} evaluations against {sum(map(len, scipy_costs))} "
                f"({matching_count} to match); SciPy's log likelihood is "
                f"{gains.min():+.3f} to {gains.max():+.3f} from the routine's",
            )


def make_zones(side):
    """Return a (side, side) raster of zones 1 to 5, with noisy boundaries."""
    noise = np.random.default_rng(SEED).normal(size=(2, side, side))
    field = ndimage.gaussian_filter(noise[0], 15)
    field = field / field.std() + 0.15 * noise[1]
    return (1 + np.digitize(field, [-0.9, -0.3, 0.3, 0.9])).astype(np.uint8)


def find_patches(zones, min_cells=0):
    """Return the connected components of `zones`, with every cell of area 1."""
    return ConnectedComponents.from_raster(
        zones, lambda window: np.ones((window.row_count, window.column_count)), min_cells
    )


def count_component_cells(zones):
    """Return the size of each connected component, by `ndimage.label` on each zone."""
    labels = (ndimage.label(zones == zone)[0] for zone in range(1, zones.max() + 1))
    return np.concatenate([np.bincount(label.ravel())[1:] for label in labels])


def sieve_with_gdal(zones, min_cells):
    """Return `zones` after `gdal.SieveFilter` with 4-connectivity."""
    dataset = gdal.GetDriverByName("MEM").Create("", *zones.shape[::-1], 1, gdal.GDT_Byte)
    band = dataset.GetRasterBand(1)
    band.WriteArray(zones)
    gdal.SieveFilter(band, None, band, min_cells, 4)
    return band.ReadAsArray()


def compare_sieve():
    """Merge small components, on a realistic map and on one that has no large component."""
    min_cells = 200

    def sieve(zones):
        patches = find_patches(zones, min_cells)
        return patches.broadcast_to_cells(patches.zone_ids).reshape(zones.shape)

    def describe(zones, *results):
        changed = [f"{np.mean(result != zones):.1%}" for result in results]
        jumps = [f"{np.mean(np.abs(result - zones.astype(int)) > 1):.2%}" for result in results]
        small = [f"{np.sum(count_component_cells(result) < min_cells):,}" for result in results]
        return (
            f"Small components left: {' against '.join(small)}; cells changed: "
            f"{' against '.join(changed)}; by more than one zone: {' against '.join(jumps)}"
        )

    noise = np.random.default_rng(SEED).integers(1, 6, (500, 500), np.uint8)
    for name, zones in (("1500² cells of 5 zones", make_zones(1500)), ("500² of noise", noise)):
        compare_calls(
            f"Sieve, {name}",
            partial(sieve, zones),
            {"`gdal.SieveFilter`": partial(sieve_with_gdal, zones, min_cells)},
            partial(describe, zones),
            repeats=3,
        )


def compare_components():
    """Measure the connected components of a zone raster, and of a sparse mask of outliers."""
    zones = make_zones(1500)
    mask = (np.random.default_rng(SEED).random(zones.shape) < 0.002).astype(np.uint8)

    def describe(patches, cell_counts):
        return format_difference(np.sort(patches.areas[patches.zone_ids > 0]), np.sort(cell_counts))

    for name, raster in (("5 zones", zones), ("a sparse mask", mask)):
        compare_calls(
            f"Connected components, 1500² cells of {name}",
            partial(find_patches, raster),
            {"`scipy.ndimage.label`": partial(count_component_cells, raster)},
            describe,
        )


def compare_cmeans():
    """Take 40 c-means steps from the same start."""
    for row_count, fuzziness in ((1500, 2.0), (20_000, 1.3)):
        data = np.random.default_rng(SEED).normal(size=(row_count, 4))
        start = clustering.compute_memberships(cdist(data[:8], data, "sqeuclidean"), fuzziness)
        compare_calls(
            f"C-means, {row_count:,} rows, 8 clusters, fuzziness {fuzziness}",
            partial(clustering.iterate_cmeans, data, data[:8], fuzziness, 0, 40),
            {"`skfuzzy.cmeans`": partial(cmeans, data.T, 8, fuzziness, 0, 40, init=start)},
            lambda actual, expected: format_difference(actual.centres, expected[0]),
            repeats=3,
        )


def compare_neighbours():
    """Find the nearest samples of each cell of a tile, in a square of 4 x 4 tiles."""
    samples = Sites(np.random.default_rng(SEED).uniform(0, 2048, (20_000, 2)))
    lattice = chebyshev.ChebyshevGrid.fit(
        (512, 512), lambda rows, columns: np.stack(np.meshgrid(columns, rows), axis=-1)
    )
    cells = GridCells(lattice, np.empty((512**2, 0)))

    def describe(batches, expected):
        indices = np.empty((len(cells), batches[0][2].shape[1]), int)
        for cell_indices, _, sample_indices in batches:
            indices[cell_indices] = sample_indices
        return f"{np.mean(indices.ravel() == expected[1].ravel()):.4%} of indices equal"

    for neighbour_count in (1, 12, 32):
        compare_calls(
            f"{neighbour_count} nearest of 20,000 points, 512² cells",
            lambda neighbour_count=neighbour_count: list(
                iter_neighbours(samples, cells, neighbour_count)
            ),
            {"`cKDTree.query`": partial(samples.tree.query, cells.positions, neighbour_count)},
            describe,
            repeats=3,
        )


def compare_chebyshev():
    """Interpolate smooth fields from their nodes to the cells of quadtree boxes."""
    order, side = chebyshev.ORDER, 32
    fields = np.random.default_rng(SEED).normal(size=(2000, order, order))
    nodes = 2 * chebyshev.compute_nodes(0, side) / side - 1
    centres = 2 * (np.arange(side) + 0.5) / side - 1
    to_coefficients = np.linalg.inv(numpy_chebyshev.chebvander(nodes, order - 1))
    coefficients = (to_coefficients @ fields @ to_coefficients.T).transpose(1, 2, 0).copy()
    compare_calls(
        "Chebyshev interpolation of 2,000 fields to 32² cells",
        partial(chebyshev.interpolate_to_grid, fields, (side, side)),
        {"`chebgrid2d`": partial(numpy_chebyshev.chebgrid2d, centres, centres, coefficients)},
    )


def compare_quantiles():
    """Compute quartiles of zones. Weights are equal, as NumPy 1 takes none."""
    values, levels = np.random.default_rng(SEED).normal(size=(5000, 400)), (0.25, 0.5, 0.75)
    quantile = partial(np.quantile, q=levels, method="averaged_inverted_cdf")
    compare_calls(
        "Quartiles of 5,000 zones of 400 cells",
        partial(OrderStatistics(levels).compute_by_row, values, np.ones_like(values)),
        {
            "`numpy.quantile`, zone by zone": lambda: [quantile(row) for row in values],
            "`numpy.quantile`, zones of equal size at once": lambda: quantile(values, axis=1).T,
        },
        repeats=3,
    )


COMPARISONS = {
    "lapack": compare_lapack,
    "distances": compare_distances,
    "newton": compare_newton,
    "sieve": compare_sieve,
    "components": compare_components,
    "cmeans": compare_cmeans,
    "neighbours": compare_neighbours,
    "chebyshev": compare_chebyshev,
    "quantiles": compare_quantiles,
}

if __name__ == "__main__":
    gdal.UseExceptions()
    print("| Job | Time (s) | Library | Library time (s) | Speed-up | Result |")
    print("|---|--:|---|--:|--:|---|")
    with serial_blas():
        for _, compare in select_jobs(COMPARISONS):
            compare()
