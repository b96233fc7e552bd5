"""Tests of the `zonalestimates` algorithm."""

import re

import decisions
import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    UTM,
    LogFeedback,
    make_box,
    make_layer,
    make_points,
    read_column,
    read_raster,
    read_rows,
    reproject_xy,
    run_algorithm,
    run_expecting_error,
    write_raster,
)
from kriging_model import (
    GRID_PARAMETERS,
    HALF_BOXES,
    MODEL_DIRECTORY,
    VALUES,
    XY,
    ZONES,
    train_kriging_model,
)

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites


@pytest.fixture(scope="module")
def kriging_result(tmp_path_factory):
    return train_kriging_model(tmp_path_factory.mktemp("kriging"))


def run_zonal_estimates(model, zones=ZONES, log=None, **parameters):
    return run_algorithm(
        "zonalestimates", log, MODEL=model, INPUT=zones, OUTPUT=TEMPORARY, **parameters
    )


def test_zone_standard_error_matches_block_kriging(kriging_result):
    saved_model = SavedModel.load(kriging_result["OUTPUT_MODEL"])
    geometries = [*HALF_BOXES, make_box(501_000, 5_001_000, 502_000, 5_002_000)]
    result = run_zonal_estimates(
        kriging_result["OUTPUT_MODEL"], make_layer("Polygon", geometries, id=range(3)), THRESHOLD=24
    )
    mean, probability = (
        read_raster(kriging_result[key]) for key in ("OUTPUT", "OUTPUT_PROBABILITY")
    )
    xy = np.stack(np.meshgrid(mean.x, mean.y), axis=2)
    model = saved_model.surface.list_leaves()[0].model
    compute_covariance = model.covariance.compute_matrix
    kriging_matrix = np.pad(compute_covariance(model.sites, model.sites), (0, 1), constant_values=1)
    kriging_matrix[-1, -1] = 0
    for zone, window in zip(
        read_rows(result["OUTPUT"]), (np.s_[:, :20], np.s_[:, 20:], np.s_[32:36, 4:8])
    ):
        cell_sites = Sites(saved_model.frame.positions(xy[window].reshape(-1, 2)))
        right_hand_side = np.append(compute_covariance(model.sites, cell_sites).mean(axis=1), 1)
        std_error = np.sqrt(
            compute_covariance(cell_sites, cell_sites).mean()
            - right_hand_side @ np.linalg.solve(kriging_matrix, right_hand_side)
        )
        assert zone["v_mean"] == pytest.approx(mean.values[0][window].mean(), abs=1e-4)
        assert zone["v_std_error"] == pytest.approx(std_error, rel=0.08)
        assert zone["v_upper90"] - zone["v_lower90"] == pytest.approx(3.29 * std_error, rel=0.1)
        assert zone["v_share_above"] == pytest.approx(
            probability.values[0][window].mean(), abs=1e-5
        )
        assert zone["v_share_above_lower90"] <= zone["v_share_above_upper90"]
    assert result["AREA_ABOVE"] == pytest.approx(
        read_column(result["OUTPUT"], "v_area_above_m2").sum()
    )


def test_exceedance_probability_of_mean_matches_confidence_interval(kriging_result):
    zone = read_rows(run_zonal_estimates(kriging_result["OUTPUT_MODEL"])["OUTPUT"])[0]
    for name, expected_probability in (("v_lower90", 0.95), ("v_mean", 0.5), ("v_upper90", 0.05)):
        output = run_zonal_estimates(kriging_result["OUTPUT_MODEL"], THRESHOLD=zone[name])["OUTPUT"]
        assert read_column(output, "v_p_exceed")[0] == pytest.approx(expected_probability, abs=0.04)


def test_zones_in_other_crs_outside_grid_or_without_geometry_are_handled(kriging_result, tmp_path):
    ring = np.array([(8, 2), (13, 2), (13, 6), (8, 6), (8, 2)]) * 1000 + ORIGIN
    lonlat = ",".join(f"{x} {y}" for x, y in reproject_xy(ring, UTM, "EPSG:4326"))
    geometries = [f"POLYGON(({lonlat}))", make_box(20, 50, 21, 51), None]
    zones, log = (
        make_layer("Polygon", geometries, "EPSG:4326", name=["<i>", "far", "none"]),
        LogFeedback(),
    )
    report = tmp_path / "zones.html"
    result = run_zonal_estimates(
        kriging_result["OUTPUT_MODEL"], zones, log, THRESHOLD="22,5", OUTPUT_REPORT=report
    )
    partly_outside_zone, *unmapped_zones = read_rows(result["OUTPUT"])
    assert partly_outside_zone["v_coverage"] == 1
    assert partly_outside_zone["v_area_above_m2"] == pytest.approx(
        2e7 * partly_outside_zone["v_share_above"], rel=1e-3
    )
    assert {value for zone in unmapped_zones for name, value in zone.items() if name[0] == "v"} == {
        None,
        0,
    }
    assert "2 zone(s) have no mapped cell" in log.text
    assert "<td>&lt;i&gt;</td>" in report.read_text(encoding="utf-8")


def test_zero_inflated_series_with_covariate_gives_nonnegative_estimates_and_realisations(tmp_path):
    saved_model = SavedModel.load(MODEL_DIRECTORY / "series.json")
    elevations = np.full((100, 100), 300.0)
    offsets = (saved_model.check_points[:, :2] - ORIGIN) // 100
    for (x_index, y_index), elevation in zip(offsets.astype(int), saved_model.check_points[:, 2]):
        elevations[98 - y_index : 101 - y_index, max(x_index - 1, 0) : x_index + 2] = elevation
    dem = write_raster(tmp_path / "elev.tif", elevations, size=100)
    parameters = {"COVARIATES": [dem], "PIXEL_SIZE": 500}
    output = run_zonal_estimates(
        MODEL_DIRECTORY / "series.json", LAYOUT="long", THRESHOLD=1, **parameters
    )["OUTPUT"]
    lower, mean, upper = (read_column(output, name) for name in ("lower90", "mean", "upper90"))
    assert len(mean) == 16
    assert np.all((lower >= 0) & (lower <= mean) & (mean < upper))
    names = [band.name for band in saved_model.surface.bands]
    parameters |= {"MODEL": MODEL_DIRECTORY / "series.json", "REALIZATIONS": 2, "OUTPUT": TEMPORARY}
    realisations = read_raster(
        run_algorithm("simulate", BANDS=f"{names[3]}; {names[1]}", **parameters)["OUTPUT"]
    )
    assert realisations.names == [
        f"{names[band]}_sim{realisation_number}" for band in (1, 3) for realisation_number in (1, 2)
    ]
    assert realisations.values.min() == 0 < realisations.values.max()


def test_temperaturemap_zone_intervals_match_zonalestimates(tmp_path):
    stations = make_points(XY, jul=VALUES + 10, jan=VALUES[::-1] - 20)
    outputs = {"OUTPUT": tmp_path / "t.nc", "OUTPUT_MODEL": tmp_path / "t.json"}
    outputs |= {"OUTPUT_ZONES": TEMPORARY, "OUTPUT_REPORT": tmp_path / "t.html"}
    parameters = {
        "FIELDS": ["jul", "jan"],
        "METHOD": "kriging",
        "FOLDS": 0,
        "ZONES": ZONES,
        **GRID_PARAMETERS,
    }
    zones = run_algorithm("temperaturemap", INPUT=stations, **parameters, **outputs)["OUTPUT_ZONES"]
    expected = run_zonal_estimates(tmp_path / "t.json", REALIZATIONS=500)["OUTPUT"]
    for name in ("jan_mean", "jan_std_error", "jul_lower90", "jul_upper90"):
        assert read_column(zones, name) == pytest.approx(read_column(expected, name), abs=1e-3)
    cell_pattern = r"<td>−?[\d.]+ \(−?[\d.]+ to −?[\d.]+\)</td>"
    report_html = (tmp_path / "t.html").read_text(encoding="utf-8")
    assert re.findall(f"<td>([^<]*)</td>{cell_pattern}{cell_pattern}", report_html) == [
        "West &lt;b&gt;",
        "East",
    ]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"MODEL": MODEL_DIRECTORY / "direction.json"}, "holds directions"),
        ({"INPUT": make_layer("Polygon", [make_box(0, 0, 9, 9)], id=[1])}, "No zone of"),
    ],
)
def test_invalid_parameters_are_rejected(kriging_result, overrides, expected_message):
    parameters = {"MODEL": kriging_result["OUTPUT_MODEL"], "INPUT": ZONES, "OUTPUT": TEMPORARY}
    assert expected_message in run_expecting_error("zonalestimates", **parameters | overrides)


def test_walker_lake_intervals_cover_block_means_and_area(shared, tmp_path):
    coverage_percent, *_, area_error, _, is_area_covered, thresholded_map_error = (
        decisions.score_intervals(tmp_path, decisions.read_published_samples(), "kriging")
    )
    assert 85 <= coverage_percent <= 95
    assert is_area_covered
    assert thresholded_map_error < -25 < -10 < area_error < 10
