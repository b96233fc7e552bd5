"""Zones and masks that cross the seam of a global grid or contain a pole."""

import numpy as np
import pytest
from gis import make_box, make_layer, make_points, run_surface, write_raster
from qgis.core import (
    QgsGeometry,
)
from raster_inputs import (
    compute_zone_row,
    measure_ellipsoidal_area,
)


@pytest.mark.parametrize(
    ("west", "column_count", "zone", "coverage"),
    [
        (0, 360, (-2, 2), 1),
        (0, 360, (-180, 180), 1),
        (-180, 360, (178, 182), 1),
        (-0.5, 361, (-2, 2), 1),
        (0, 359, (-2, 2), 0.75),
        (0, 90, (-2, 2), 0.5),
    ],
)
def test_zone_across_seam_of_global_grid_has_correct_coverage(
    tmp_path, west, column_count, zone, coverage
):
    raster = write_raster(tmp_path / "r.tif", np.ones((20, column_count)), west, 60, 1, "EPSG:4326")
    statistics = compute_zone_row(raster, make_box(zone[0], 50, zone[1], 52), "EPSG:4326")
    assert statistics["b1_coverage"] == coverage
    assert statistics["b1_count"] == pytest.approx(2 * (zone[1] - zone[0]) * coverage)


def test_mask_across_seam_of_global_grid_keeps_both_sides():
    surface = run_surface(
        "idw",
        make_points([(-1, 51), (1, 51)], "EPSG:4326", v=[1, 2]),
        MASK=make_layer("Polygon", [make_box(-2, 50, 2, 52)], "EPSG:4326", id=[1]),
        EXTENT="0,360,50,52 [EPSG:4326]",
        TARGET_CRS="EPSG:4326",
        PIXEL_SIZE=1,
    )
    assert np.flatnonzero(np.isfinite(surface[0, 0])).tolist() == [0, 1, 358, 359]


def test_zone_containing_pole_has_full_coverage_and_correct_area(tmp_path):
    raster = write_raster(tmp_path / "r.tif", np.ones((30, 360)), 0, -60, 1, "EPSG:4326")
    cap = QgsGeometry.fromWkt("POINT(0 0)").buffer(1e6, 90).asWkt()
    statistics = compute_zone_row(raster, cap, "EPSG:3031")
    quarter = QgsGeometry.fromWkt(cap).intersection(QgsGeometry.fromWkt(make_box(1, 1, 2e6, 2e6)))
    assert statistics["b1_coverage"] == 1
    assert statistics["b1_area"] == pytest.approx(
        4 * measure_ellipsoidal_area(quarter.asWkt(), "EPSG:3031"), rel=5e-3
    )
