"""Surfaces and cell areas in geographic and projected coordinate reference systems."""

import numpy as np
import pytest
from gis import (
    EXTENT,
    TEMPORARY,
    UTM,
    make_box,
    make_layer,
    make_points,
    read_column,
    read_raster,
    reproject_xy,
    run_algorithm,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from osgeo import gdal
from raster_inputs import (
    compute_zone_row,
    measure_ellipsoidal_area,
)
from scattered_samples import (
    ELEVATION,
    HILL,
    VALUES,
    XY,
    parametrize_methods,
)


@pytest.mark.slow
@parametrize_methods
@pytest.mark.parametrize(
    ("centre", "crs"),
    [
        ((15, 65), "EPSG:4326"),
        ((15, 65), "EPSG:3857"),
        ((180, -17), "EPSG:4326"),
        ((-100, 40), "0 to 360"),
        ((-74, 40.7), "EPSG:2263"),
    ],
)
def test_surface_in_any_crs_matches_local_projection(method, centre, crs):
    local_crs = f"PROJ:+proj=aeqd +lon_0={centre[0]} +lat_0={centre[1]} +datum=WGS84"
    xy = 4 * (XY - XY.mean(axis=0))
    projected_xy = (
        reproject_xy(xy, local_crs, "EPSG:4326") % (360, np.inf)
        if crs == "0 to 360"
        else reproject_xy(xy, local_crs, crs)
    )
    grid = {
        "TARGET_CRS": local_crs,
        "EXTENT": "-16000,16000,-16000,16000",
        "PIXEL_SIZE": 1000,
        **FAST_PARAMETERS[method],
    }
    actual = run_surface(
        method,
        make_points(projected_xy, "EPSG:4326" if crs == "0 to 360" else crs, v=VALUES),
        **grid,
    )
    assert np.abs(
        actual - run_surface(method, make_points(xy, local_crs, v=VALUES), **grid)
    ).max() < 0.01 * np.ptp(VALUES)


def test_kriging_reproduces_global_field():
    rng = np.random.default_rng(0)
    lonlat = np.column_stack(
        [rng.uniform(-180, 180, 300), np.degrees(np.arcsin(rng.uniform(-1, 1, 300)))]
    )

    def evaluate_field(lon, lat):
        return np.cos(np.radians(lat)) * np.cos(np.radians(lon)) + np.sin(np.radians(lat))

    raster = read_raster(
        run_algorithm(
            "kriging",
            INPUT=make_points(lonlat, "EPSG:4326", v=evaluate_field(*lonlat.T)),
            FIELDS=["v"],
            EXTENT="-180,180,-90,90",
            PIXEL_SIZE=2,
            FOLDS=0,
            OUTPUT=TEMPORARY,
        )["OUTPUT"]
    )
    assert np.abs(raster.values[0] - evaluate_field(raster.x, raster.y[:, None])).max() < 0.05


def test_zone_statistics_match_when_all_inputs_have_different_crs(tmp_path):
    dem = write_raster(tmp_path / "dem.tif", HILL)
    polygon = make_box(501_000, 5_001_000, 509_000, 5_009_000)

    def compute_zone_statistics(points_crs, dem_path, mask_crs, extent, zone_crs):
        """Return the zone's mean and coverage, with each input in the specified CRS."""
        mask, zones = (
            run_algorithm(
                "native:reprojectlayer",
                INPUT=make_layer("Polygon", [polygon], n=[1]),
                TARGET_CRS=crs,
                OUTPUT=TEMPORARY,
            )["OUTPUT"]
            for crs in (mask_crs, zone_crs)
        )
        stations = make_points(
            reproject_xy(XY, UTM, points_crs), points_crs, v=VALUES - ELEVATION / 150
        )
        result = run_algorithm(
            "temperaturemap",
            INPUT=stations,
            FIELDS=["v"],
            METHOD="kriging",
            COVARIATES=[dem_path],
            MASK=mask,
            EXTENT=extent,
            ZONES=zones,
            FOLDS=0,
            OUTPUT_ZONES=TEMPORARY,
        )
        return [read_column(result["OUTPUT_ZONES"], name)[0] for name in ("v_mean", "v_coverage")]

    warped_path = str(tmp_path / "warped.tif")
    gdal.Warp(warped_path, dem, dstSRS="EPSG:3035", xRes=100, yRes=100, resampleAlg="bilinear")
    assert compute_zone_statistics(
        "EPSG:4326", warped_path, "EPSG:3857", "14.99,15.14,45.14,45.25 [EPSG:4258]", "EPSG:32634"
    ) == pytest.approx(compute_zone_statistics(UTM, dem, UTM, EXTENT, UTM), abs=0.05)


@pytest.mark.parametrize(
    ("crs", "west", "north", "cell_size"),
    [
        ("EPSG:3034", 3_500_000, 3_200_000, 20_000),
        ("EPSG:3034", 4_000_000, 2_800_000, 30),
        ("EPSG:3031", 200_000, 1_500_000, 25_000),
        ("EPSG:3857", 0, 9_000_000, 50_000),
        ("EPSG:32633", 1_000_000, 5_000_000, 10_000),
    ],
)
def test_cell_areas_match_ellipsoidal_areas_in_any_crs(
    tmp_path, monkeypatch, crs, west, north, cell_size
):
    monkeypatch.setattr("fuzzysurface.algorithms.readers.raster_file._MAX_WINDOW_VALUES", 900)

    def make_column_box(first, last, top=0):
        return make_box(
            west + first * cell_size,
            north - 40 * cell_size,
            west + last * cell_size,
            north - top * cell_size,
        )

    halves = np.tile(np.arange(40) >= 20, (40, 1))
    raster = write_raster(tmp_path / "r.tif", halves, west, north, cell_size, crs)
    west_area, east_area = (
        measure_ellipsoidal_area(make_column_box(0, 20), crs),
        measure_ellipsoidal_area(make_column_box(20, 40), crs),
    )
    classes = run_algorithm("classify", INPUT=raster, BREAKS="0.5", OUTPUT_AREAS=TEMPORARY)[
        "OUTPUT_AREAS"
    ]
    assert read_column(classes, "area_km2") == pytest.approx([west_area, east_area], rel=1e-4)
    statistics = compute_zone_row(raster, make_column_box(0, 40), crs)
    assert statistics["b1_area"] == pytest.approx(west_area + east_area, rel=1e-4)
    assert statistics["b1_mean"] == pytest.approx(east_area / (west_area + east_area), rel=1e-5)
    assert (statistics["b1_count"], statistics["b1_coverage"]) == pytest.approx((1600, 1))
    overhanging_zone = make_column_box(20, 70, top=-15)
    coverage = compute_zone_row(raster, overhanging_zone, crs)["b1_coverage"]
    assert coverage == pytest.approx(
        east_area / measure_ellipsoidal_area(overhanging_zone, crs), rel=1e-4
    )


def test_world_projection_area_excludes_cells_outside_ellipsoid(tmp_path):
    x, y = np.meshgrid(np.linspace(-17.95, 17.95, 360), np.linspace(8.95, -8.95, 180))
    earth = np.where((x / 18.04) ** 2 + (y / 9.02) ** 2 < 1, 1, np.nan)
    raster = write_raster(tmp_path / "r.tif", earth, -18e6, 9e6, 1e5, "ESRI:54009")
    areas = run_algorithm("classify", INPUT=raster, OUTPUT_AREAS=TEMPORARY)["OUTPUT_AREAS"]
    assert read_column(areas, "area_km2").sum() == pytest.approx(510_065_622, rel=1e-3)
