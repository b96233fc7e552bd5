"""The time and file size that the atlas adds to Turkey's temperature map."""

import sys
import tempfile
import time
from pathlib import Path

import gis
from session import SHARED, load_csv_points

from fuzzysurface.core.data.time_axis import MONTH_ABBREVIATIONS


def time_atlas(directory, months=MONTH_ABBREVIATIONS):
    """Compare a run that writes the atlas with one that writes only the surface."""
    turkey = SHARED / "data/turkey"
    parameters = {
        "INPUT": load_csv_points(turkey / "tmean_wide.csv", "lon", "lat", "EPSG:4326"),
        "FIELDS": list(months),
        "COVARIATES": [str(turkey / "dem.tif")],
        "COVARIATE_FIELDS": ["elev"],
        "ZONES": str(turkey / "provinces.geojson"),
        "OUTPUT": directory / "tmean.tif",
    }

    def time_run(**outputs):
        start = time.perf_counter(), time.process_time()
        gis.run_algorithm("temperaturemap", **parameters, **outputs)
        return time.perf_counter() - start[0], time.process_time() - start[1]

    # The first run also imports the libraries.
    time_run()
    without_atlas, with_atlas = time_run(), time_run(OUTPUT_ATLAS=directory / "atlas.pdf")
    wall, cpu_time = (after - before for after, before in zip(with_atlas, without_atlas))
    size = (directory / "atlas.pdf").stat().st_size / 1e6
    print("| Map (s) | Atlas (s) | Atlas CPU time (s) | PDF (MB) |\n|--:|--:|--:|--:|")
    print(f"| {without_atlas[0]:.1f} | {wall:.1f} | {cpu_time:.1f} | {size:.1f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_atlas(Path(scratch), sys.argv[1:] or MONTH_ABBREVIATIONS)
