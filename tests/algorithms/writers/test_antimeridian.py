"""Tests of atlases and reports whose layers lie across 180°, or use different longitude ranges."""

import base64
import io
import re
import subprocess

import numpy as np
import pytest
from external_programs import require_program
from gis import (
    TEMPORARY,
    make_box,
    make_layer,
    make_points,
    processing,
    read_column,
    reproject_xy,
    run_algorithm,
    write_raster,
)
from matplotlib.image import imread
from osgeo import gdal
from qgis.core import QgsLayoutExporter, QgsProject

LONLAT = "EPSG:4326"
MERCATOR_METRES_PER_DEGREE = 6_378_137 * np.pi / 180
DPI = 40


pytestmark = pytest.mark.usefixtures("project")


def wrap_longitudes(longitudes, west):
    return (np.asarray(longitudes, float) - west) % 360 + west


def make_islands(longitudes, half_width=0.5):
    boxes = [make_box(x - half_width, -half_width, x + half_width, half_width) for x in longitudes]
    return make_layer("Polygon", boxes, LONLAT, name=["Westisle", "Eastisle"])


def write_island_raster(path, centre, west, east, crs=LONLAT):
    """Write waves on two islands, 1° west and east of `centre`, on a grid from `west` to `east`."""
    x, y = np.meshgrid(np.arange(west + 0.025, east, 0.05), np.arange(0.475, -0.5, -0.05))
    x = wrap_longitudes(x - centre, -180)
    values = np.where(abs(abs(x) - 1) < 0.5, 9000 + 8000 * np.sin(9 * x) * np.cos(7 * y), np.nan)
    scale = 1 if crs == LONLAT else MERCATOR_METRES_PER_DEGREE
    return write_raster(path, values, west * scale, 0.5 * scale, 0.05 * scale, crs)


def read_pdf_page(path, page_number=1):
    """Return a page's text and its RGB image."""
    require_program("pdftoppm")
    page = ["-f", str(page_number), "-l", str(page_number)]
    subprocess.run(
        ["pdftoppm", *page, "-singlefile", "-r", str(DPI), "-png", path, path], check=True
    )
    text = subprocess.run(["pdftotext", *page, path, "-"], capture_output=True, check=True).stdout
    return text.decode(), imread(f"{path}.png")[..., :3]


def render_layout_page(project, path, page_index=0):
    (layout,) = project.layoutManager().layouts()
    QgsLayoutExporter(layout).renderPageToImage(page_index, dpi=DPI).save(str(path))
    return imread(path)[..., :3]


def count_coloured_pixels(image):
    """Return the number of saturated pixels in the western and the eastern half of the map."""
    is_coloured = np.ptp(image[45:235], axis=2) > 0.15
    return [half.sum() for half in np.array_split(is_coloured, 2, axis=1)]


def print_islands(directory, centre, surface_grid, dem_grid, vector_west):
    """Print an atlas of two islands with every overlay, and return its text and image."""
    directory.mkdir(exist_ok=True)
    longitudes = wrap_longitudes([centre - 1, centre + 1], vector_west)
    run_algorithm(
        "atlas",
        INPUT=write_island_raster(directory / "surface.tif", centre, *surface_grid),
        DEM=write_island_raster(directory / "dem.tif", centre, *dem_grid),
        ZONES=make_islands(longitudes),
        POINTS=make_points([(x + 0.2, 0.3) for x in longitudes], LONLAT),
        ISOLINES=True,
        CLASSES=5,
        OUTPUT=directory / "a.pdf",
    )
    return read_pdf_page(directory / "a.pdf")


@pytest.fixture(scope="module")
def expected_image(tmp_path_factory):
    """The page of the same islands at 20° E, where no layer is wrapped."""
    _, image = print_islands(tmp_path_factory.mktemp("reference"), 20, (18, 22), (18, 22), -180)
    sources = [layer.source() for layer in QgsProject.instance().mapLayers().values()]
    assert not any("VRT" in source for source in sources)
    QgsProject.instance().clear()
    return image


@pytest.mark.parametrize(
    ("centre", "surface_grid", "dem_grid", "vector_west"),
    [
        (180, (178, 182), (178, 182), -180),
        (180, (-182, -178), (178, 182), 0),
        (180, (-180, 180), (0, 360), -180),
        (0, (0, 360), (-180, 180), 0),
        (200, (198, 202), (-162, -158), -180),
        (200, (-162, -158), (198, 202), 0),
        (180, (178, 182, "EPSG:3857"), (-180, 180, "EPSG:3857"), -180),
    ],
)
def test_page_does_not_depend_on_longitude_range(
    tmp_path, project, expected_image, centre, surface_grid, dem_grid, vector_west
):
    text, image = print_islands(tmp_path, centre, surface_grid, dem_grid, vector_west)
    assert [text.count(word) for word in ("Westisle", "Eastisle", " km")] == [1, 1, 1]
    print("DIFF", np.abs(image - expected_image)[45:235].mean())
    assert np.abs(image - expected_image)[45:235].mean() < 0.004
    layout_image = render_layout_page(project, tmp_path / "layout.png")
    assert count_coloured_pixels(layout_image) == pytest.approx(
        count_coloured_pixels(expected_image), rel=0.1
    )


@pytest.mark.parametrize(
    "grid", [{"PIXEL_SIZE": 0.05}, {"PIXEL_SIZE": 5000, "TARGET_CRS": "EPSG:3832"}]
)
def test_temperature_atlas_draws_islands_on_both_sides(tmp_path, project, grid):
    xy = np.random.default_rng(0).uniform(-0.4, 0.4, (20, 2))
    xy += np.repeat([(179, 0), (-179, 0)], 10, axis=0)
    parameters = {"INPUT": make_points(xy, LONLAT, t=25 + 5 * xy[:, 1]), "FIELDS": ["t"], **grid}
    parameters |= {"ZONES": make_islands([179, -179]), "METHOD": "idw", "FOLDS": 0}
    parameters |= {"OUTPUT": TEMPORARY, "OUTPUT_CONTOURS": TEMPORARY}
    parameters["OUTPUT_ATLAS"] = str(tmp_path / "a.pdf")
    processing.runAndLoadResults("fuzzysurface:temperaturemap", parameters)
    text, pdf_image = read_pdf_page(tmp_path / "a.pdf")
    assert text.count("Eastisle") == 1
    for image in (pdf_image, render_layout_page(project, tmp_path / "layout.png")):
        west_count, east_count = count_coloured_pixels(image)
        assert east_count == pytest.approx(west_count, rel=0.1)
        assert east_count > 10_000


@pytest.mark.parametrize(
    ("raster_west", "vector_west", "zone_crs"),
    [(0, -180, LONLAT), (-180, 0, LONLAT), (0, -180, "EPSG:3857")],
)
def test_global_map_shows_zones_of_another_longitude_range(
    tmp_path, raster_west, vector_west, zone_crs
):
    values = np.add.outer(np.arange(30), np.arange(72))
    surface = write_raster(tmp_path / "a.tif", values, raster_west, 75, 5, LONLAT)
    corners = [((x - 20, -20), (x + 20, 20)) for x in wrap_longitudes([-90, 90], vector_west)]
    boxes = [make_box(*reproject_xy(xy, LONLAT, zone_crs).ravel()) for xy in corners]
    zones = make_layer("Polygon", boxes, zone_crs, name=["Westisle", "Eastisle"])
    run_algorithm("atlas", INPUT=surface, ZONES=zones, OUTPUT=tmp_path / "a.pdf")
    text, _ = read_pdf_page(tmp_path / "a.pdf")
    assert text.count("Westisle") == text.count("Eastisle") == 1


def test_wrapped_packed_raster_is_drawn_after_project_is_reopened(tmp_path, project):
    plain = write_island_raster(tmp_path / "plain.tif", 180, -180, 180)
    run_algorithm("atlas", INPUT=plain, OUTPUT=TEMPORARY)
    expected = render_layout_page(project, tmp_path / "expected.png")
    project.clear()
    packed = str(tmp_path / "packed é.nc")
    gdal.Translate(packed, plain, options="-ot Int32 -scale 0 1 0 10 -a_scale 0.1")
    run_algorithm("atlas", INPUT=packed, OUTPUT=TEMPORARY)
    assert project.write(str(tmp_path / "a.qgz"))
    project.clear()
    assert project.read(str(tmp_path / "a.qgz"))
    actual = render_layout_page(project, tmp_path / "actual.png")
    assert min(count_coloured_pixels(actual)) > 10_000
    assert np.abs(actual - expected)[45:235].mean() < 0.002


@pytest.mark.parametrize("extent", ["178,182,-1,1", "-180,180,-1,1"])
def test_report_map_joins_islands_on_both_sides(tmp_path, extent):
    xy = np.random.default_rng(0).uniform(-0.4, 0.4, (20, 2))
    xy += np.repeat([(179, 0), (-179, 0)], 10, axis=0)
    run_algorithm(
        "temperaturemap",
        INPUT=make_points(xy, LONLAT, t=25 + 5 * xy[:, 1]),
        FIELDS=["t"],
        ZONES=make_islands([179, -179]),
        METHOD="idw",
        FOLDS=0,
        EXTENT=f"{extent} [{LONLAT}]",
        PIXEL_SIZE=0.1,
        OUTPUT_REPORT=tmp_path / "a.html",
    )
    png = re.search(r'base64,([^"]+)"', (tmp_path / "a.html").read_text(encoding="utf-8"))[1]
    is_coloured = np.ptp(imread(io.BytesIO(base64.b64decode(png)))[..., :3], axis=2) > 0.15
    assert min(half.mean() for half in np.array_split(is_coloured, 2, axis=1)) > 0.2


def test_zones_are_found_beyond_the_edge_of_web_mercator(tmp_path):
    means = []
    for crs in (LONLAT, "EPSG:3857"):
        raster = write_island_raster(tmp_path / f"{len(means)}.tif", 180, 178, 182, crs)
        zones = make_islands([179, -179])
        table = run_algorithm("zonalstatistics", INPUT=zones, INPUT_RASTER=raster, OUTPUT=TEMPORARY)
        means.append(read_column(table["OUTPUT"], "b1_mean"))
    assert means[1] == pytest.approx(means[0], rel=1e-3)
