"""The extent, pixel size and mask of the output grid."""

import pytest
from gis import (
    EXTENT,
    TEMPORARY,
    UTM,
    make_points,
    read_raster,
    reproject_xy,
    run_algorithm,
    run_expecting_error,
)
from scattered_samples import (
    VALUES,
    XY,
)


def test_default_grid_across_antimeridian_has_minimal_extent():
    raster = read_raster(
        run_algorithm(
            "idw",
            INPUT=make_points([(179, -17), (-179, -16), (179.5, -16)], "EPSG:4326", v=[1, 5, 2]),
            FIELDS=["v"],
            OUTPUT=TEMPORARY,
        )["OUTPUT"]
    )
    assert (raster.x[0], raster.x[-1]) == pytest.approx((179, 181), abs=0.02)
    assert raster.values[0, 0, -1] == pytest.approx(5, abs=0.01)


def test_rejects_pixel_size_in_wrong_units_and_suggests_valid_size():
    assert "1,000,000,000,000 cells" in (
        message := run_expecting_error(
            "auto",
            INPUT=make_points(XY, v=VALUES),
            FIELDS=["v"],
            EXTENT=EXTENT,
            PIXEL_SIZE=0.01,
            OUTPUT=TEMPORARY,
        )
    )
    assert "try 20." in message
    assert "degrees" in run_expecting_error(
        "auto",
        INPUT=make_points(reproject_xy(XY, UTM, "EPSG:4326"), "EPSG:4326", v=VALUES),
        FIELDS=["v"],
        PIXEL_SIZE=100,
        OUTPUT=TEMPORARY,
    )
