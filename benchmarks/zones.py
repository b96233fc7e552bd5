"""Run time and results of fuzzy zones, against scikit-fuzzy's c-means on every cell.

The plugin reads a GeoTIFF, selects 2 to 8 zones, and writes zones, memberships and polygons. The
peer has a standardised array in memory, starts once for each count, and writes nothing.
Arguments select jobs by name.
"""

import tempfile
from pathlib import Path

import gis
import numpy as np
from job_selection import select_jobs
from osgeo import gdal
from scipy.ndimage import gaussian_filter, zoom
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from skfuzzy import cmeans
from speed_table import print_comparison
from synthetic_inputs import SIDE, SOUTH, WEST, time_call

from fuzzysurface.core.numerics.clustering import compute_memberships
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.zoning.cluster_count import fit_partitions, select_partition
from fuzzysurface.core.zoning.features import FeatureSpace

OUTPUTS = {
    "OUTPUT": "zones.tif",
    "OUTPUT_MEMBERSHIPS": "memberships.tif",
    "OUTPUT_POLYGONS": "zones.gpkg",
}
FUZZINESS = 1.3


def write_gradient_stack(directory, side, band_count, noise):
    """Write bands that mix three smooth fields, as months mix elevation, latitude and coast."""
    rng, path = (
        np.random.default_rng(band_count),
        str(Path(directory, f"stack{side}_{band_count}.tif")),
    )
    coarse = gaussian_filter(rng.normal(size=(3, 100, 100)), (0, 4, 4))
    fields = [zoom(array / array.std(), side / 100, np.float32, order=1) for array in coarse]
    file = gdal.GetDriverByName("GTiff").Create(
        path, side, side, band_count, gdal.GDT_Float32, ["INTERLEAVE=BAND", "TILED=YES"]
    )
    file.SetGeoTransform((WEST, SIDE / side, 0, SOUTH + SIDE, 0, -SIDE / side))
    file.SetProjection(gis.QgsCoordinateReferenceSystem(gis.UTM).toWkt())
    for band, angle in enumerate(np.linspace(0, 2 * np.pi, band_count, endpoint=False), 1):
        values = fields[0] + 0.6 * np.cos(angle) * fields[1] + 0.3 * np.sin(angle) * fields[2]
        values += noise * rng.standard_normal((side, side), np.float32)
        file.GetRasterBand(band).WriteArray(10 + 3 * values)
        file.FlushCache()
    return path


def run_cmeans(data, zone_count):
    """Run scikit-fuzzy with a tolerance of 0.001 per cell, which is looser than the plugin's."""
    return cmeans(data.T, zone_count, FUZZINESS, 1e-3 * np.sqrt(len(data)), 300, seed=0)[1]


def compute_cost(data, memberships):
    weights = memberships**FUZZINESS
    centres = weights @ data / weights.sum(axis=1, keepdims=True)
    squared = cdist(centres, data, "sqeuclidean")
    return (compute_memberships(squared, FUZZINESS) ** FUZZINESS * squared).sum()


def compare_partitions(data, actual, expected):
    """Describe the fraction of cells in the same zone, and the ratio of the c-means costs."""
    confusion = np.zeros((len(actual), len(expected)))
    np.add.at(confusion, (actual.argmax(axis=0), expected.argmax(axis=0)), 1)
    agreement = confusion[linear_sum_assignment(-confusion)].sum() / len(data)
    ratio = compute_cost(data, actual) / compute_cost(data, expected)
    if not ratio < 1.002:
        raise SystemExit(f"The zones' cost is {ratio:.4f} times the peer's.")
    return f"{len(actual)} zones, {agreement:.1%} of cells the same, cost {ratio:.4f} of the peer's"


def time_zoning(directory, side, band_count, noise, zones=None):
    """Print one row of the speed table."""
    path = write_gradient_stack(directory, side, band_count, noise)
    outputs = {name: directory / file for name, file in OUTPUTS.items()}
    seconds, result = time_call(
        lambda: gis.run_algorithm("fuzzyzones", INPUTS=[path], ZONES=zones, **outputs)
    )
    data = gis.read_raster(path).values.reshape(band_count, -1).T
    data = np.ascontiguousarray((data - data.mean(axis=0)) / data.std(axis=0))
    counts = [zones] if zones else range(2, 9)
    peer_seconds, expected = time_call(
        lambda: {zone_count: run_cmeans(data, zone_count) for zone_count in counts}, 1
    )
    memberships = gis.read_raster(result["OUTPUT_MEMBERSHIPS"]).values.reshape(-1, len(data))
    print_comparison(
        f"Fuzzy zones, {zones or '2 to 8'}, {side}² cells of {band_count} bands",
        seconds,
        "scikit-fuzzy",
        peer_seconds,
        compare_partitions(data, memberships, expected[len(memberships)]),
    )


def time_field(directory):
    time_zoning(directory, 200, 3, 0.2)


def time_country(directory):
    time_zoning(directory, 600, 12, 0.05)


def time_fixed_count(directory):
    time_zoning(directory, 200, 3, 0.2, zones=4)
    time_zoning(directory, 1500, 12, 0.05, zones=5)


def report_count_recovery(_):
    """Print how often the count is correct, for 2 to 8 unequal clusters in 2, 3 and 12 bands."""
    rng = np.random.default_rng(2027)
    for separation in (4, 5, 6):
        correct_count = 0
        for case in range(42):
            zone_count, band_count = 2 + case % 7, (2, 3, 12)[case % 3]
            layouts = rng.uniform(size=(30, zone_count, band_count))
            gaps = [np.sort(cdist(array, array))[:, 1].min() for array in layouts]
            centres = layouts[np.argmax(gaps)] * separation / max(gaps)
            groups = rng.choice(zone_count, 5000, p=rng.dirichlet(np.full(zone_count, 4)))
            values = centres[groups] + rng.normal(size=(len(groups), band_count))
            data = FeatureSpace.fit(values, "standardised").transform(values)
            correct_count += (
                select_partition(fit_partitions(data, 8, FUZZINESS, 0, Progress())).zone_count
                == zone_count
            )
        print(f"Clusters {separation} standard deviations apart: {correct_count} of 42 correct")


JOBS = {
    "field": time_field,
    "country": time_country,
    "given_count": time_fixed_count,
    "planted": report_count_recovery,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for _, job in select_jobs(JOBS):
            job(Path(scratch))
