"""End-to-end test: Turkey's stations to classes and province statistics, through qgis_process."""

import numpy as np
import pytest
from gis import read_column, read_raster, read_rows, run_algorithm
from session import load_csv_points, run_qgis_process

from fuzzysurface.core.data.time_axis import MONTH_ABBREVIATIONS

pytestmark = pytest.mark.slow


def run_command(algorithm, *arguments):
    process = run_qgis_process(
        "run", f"fuzzysurface:{algorithm}", *(f"--{argument}" for argument in arguments)
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("method", ["idw", "kriging", "takagisugeno"])
def test_turkey_workflow_produces_surface_classes_and_zonal_statistics(shared, tmp_path, method):
    turkey = shared / "data/turkey"
    stations = tmp_path / "stations.gpkg"
    surface = tmp_path / "tmean.tif"
    run_algorithm(
        "native:savefeatures",
        INPUT=load_csv_points(turkey / "tmean_wide.csv", "lon", "lat", "EPSG:4326"),
        OUTPUT=stations,
    )
    extent_argument = (
        f"MASK={turkey / 'outline.geojson'}"
        if method == "idw"
        else f"COVARIATES={turkey / 'dem.tif'}"
    )
    run_command(
        method,
        f"INPUT={stations}",
        *(f"FIELDS={month}" for month in MONTH_ABBREVIATIONS),
        extent_argument,
        "FOLDS=0",
        f"OUTPUT={surface}",
    )
    run_command(
        "classify",
        f"INPUT={surface}",
        f"OUTPUT={tmp_path / 'classes.tif'}",
        f"OUTPUT_AREAS={tmp_path / 'areas.gpkg'}",
    )
    run_command(
        "zonalstatistics",
        f"INPUT={turkey / 'provinces.geojson'}",
        f"INPUT_RASTER={surface}",
        f"OUTPUT={tmp_path / 'zones.gpkg'}",
    )

    raster = read_raster(surface)
    assert raster.names == list(MONTH_ABBREVIATIONS)

    def get_january_value(lon, lat):
        return raster.values[0, np.abs(raster.y - lat).argmin(), np.abs(raster.x - lon).argmin()]

    assert np.isnan(get_january_value(31, 36.2))  # the Gulf of Antalya
    assert get_january_value(42.8, 40.6) < -5 < 7 < get_january_value(35.3, 36.9)  # Kars and Adana
    if method != "idw":
        assert get_january_value(34.6, 37.4) < -3  # the Taurus range, 80 km from Adana
    np.testing.assert_array_equal(
        np.isnan(read_raster(tmp_path / "classes.tif").values), np.isnan(raster.values)
    )
    assert read_column(tmp_path / "areas.gpkg", "percent").sum() == pytest.approx(1200)
    zones = sorted(read_rows(tmp_path / "zones.gpkg"), key=lambda zone: zone["jan_mean"])
    assert len(zones) == 81
    assert {zone["name"] for zone in zones[:4]} >= {"Ardahan", "Kars"}
