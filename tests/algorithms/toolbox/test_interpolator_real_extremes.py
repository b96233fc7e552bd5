"""A real extreme value is kept and flagged, and changes the map only in its own vicinity."""

import tempfile
from datetime import date

import false_alarms
import legitimate_surveys
import numpy as np
import pytest
from gis import (
    EXTENT,
    ORIGIN,
    TEMPORARY,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from session import load_csv_points
from station_series import STATION_MEANS, make_dates, make_long_layer

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites

CENTRE = ORIGIN + 5050


def make_survey(sample_count, mean, deviation, extreme):
    """Return locations and values near `mean`, of which the first is `extreme`, at CENTRE."""
    xy = np.vstack([CENTRE, make_scatter(sample_count)[0]])
    return xy, np.append(extreme, np.random.default_rng(1).normal(mean, deviation, sample_count))


def interpolate(method, xy, values, **parameters):
    """Return the results, with rasters whose cell (49, 50) has CENTRE as its centre."""
    names = "OUTPUT", "OUTPUT_ERROR", "OUTPUT_SUSPECTS"
    grid = {"EXTENT": EXTENT, "PIXEL_SIZE": 100, "FOLDS": 0}
    settings = grid | dict.fromkeys(names, TEMPORARY) | FAST_PARAMETERS[method] | parameters
    return run_algorithm(method, INPUT=make_points(xy, v=values), FIELDS=["v"], **settings)


def find_outliers(layer, fields=("v",), **parameters):
    result = run_algorithm(
        "checkstations", INPUT=layer, FIELDS=list(fields), OUTPUT=TEMPORARY, **parameters
    )
    return read_rows(result["OUTPUT"])


def load_stations(path):
    return load_csv_points(path, "lon", "lat", "EPSG:4326")


@pytest.mark.parametrize("unit", ["", "NTU", "cm", "pCi/L", "µS/cm"])
def test_hot_spot_that_resembles_fahrenheit_exceeds_the_threshold(unit):
    result = interpolate(
        "auto", *make_survey(80, 20, 1.5, 68), UNIT=unit, THRESHOLD=50, OUTPUT_PROBABILITY=TEMPORARY
    )
    (outlier,) = read_rows(result["OUTPUT_SUSPECTS"])
    assert (outlier["value"], outlier["left_out"]) == (68, 0)
    assert read_raster(result["OUTPUT"]).values[0, 49, 50] == pytest.approx(68, abs=0.01)
    assert read_raster(result["OUTPUT_PROBABILITY"]).values[0, 49, 50] > 0.95
    assert result["AREA_ABOVE"] > 0


@pytest.mark.parametrize(
    ("sample_count", "mean", "deviation", "extreme", "unit"),
    [
        (24, 51, 0.15, 48.26, "m"),
        (24, 7.2, 0.15, 3.1, "pH"),
        (24, 144, 15, -140, "mV"),
        (24, 144, 15, -140, ""),
        (600, -12, 0.6, -1.5, "m"),
        (29, 2.3, 0.25, -2.3, "°C"),
        (39, -5, 1.5, 23, "°F"),
        (60, 30, 4, 6666, "mg/kg"),
        (60, 12, 0.5, 85, "°C"),
    ],
)
def test_extreme_value_is_flagged_and_mapped(sample_count, mean, deviation, extreme, unit):
    result = interpolate("auto", *make_survey(sample_count, mean, deviation, extreme), UNIT=unit)
    outliers = read_rows(result["OUTPUT_SUSPECTS"])
    assert outliers[0]["value"] == extreme
    assert not any(outlier["left_out"] for outlier in outliers)
    assert read_raster(result["OUTPUT"]).values[0, 49, 50] == pytest.approx(extreme, rel=1e-4)


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_outlier_changes_no_cell_beyond_its_nearest_sample(method):
    xy, values = make_scatter(60)
    actual = interpolate(method, np.vstack([CENTRE, xy]), np.append(-400, values - 22))
    expected = interpolate(method, xy, values - 22)
    raster = read_raster(actual["OUTPUT"])
    distances = np.hypot(raster.x - CENTRE[0], raster.y[:, None] - CENTRE[1])
    is_distant = distances > np.hypot(*(xy - CENTRE).T).min()
    assert raster.values[0, 49, 50] == pytest.approx(-400)
    for name in ("OUTPUT", "OUTPUT_ERROR"):
        cells = [read_raster(result[name]).values[0, is_distant] for result in (actual, expected)]
        np.testing.assert_allclose(*cells, atol=0.01)


def test_adjacent_outliers_of_a_saved_model_each_keep_their_value():
    xy, values = make_scatter(80)
    xy, extremes = np.vstack([CENTRE, CENTRE + 120, xy]), [-300, 500]
    result = interpolate("kriging", xy, np.append(extremes, values - 22), OUTPUT_MODEL=TEMPORARY)
    saved = SavedModel.load(result["OUTPUT_MODEL"])
    path = np.linspace(xy[0], xy[1], 200)
    predicted = saved.surface.predict(Sites(saved.frame.positions(path))).mean[0]
    np.testing.assert_allclose(predicted[[0, -1]], extremes)
    assert 0 <= np.diff(predicted).min() <= np.diff(predicted).max() < 20


def test_highest_logarithms_of_a_soil_survey_are_kept(shared):
    rows = [
        row
        for row in read_rows(load_csv_points(shared / "data/usgs_soil/topsoil.csv"))
        if row["hg"]
    ]
    xy, mercury = np.split(np.array([[r["x"], r["y"], r["hg"]] for r in rows], float), [2], axis=1)
    outliers = find_outliers(make_points(xy, "EPSG:5070", v=np.log10(mercury[:, 0])))
    assert np.log10(mercury.max()) in [outlier["value"] for outlier in outliers]
    assert not any(outlier["left_out"] for outlier in outliers)


def test_covariate_that_is_not_declared_as_elevation_is_not_tested_as_one(tmp_path):
    causes = set()
    for seed in range(20):
        parameters = legitimate_surveys.make_survey_parameters("pH", seed, tmp_path)[1]
        outliers = find_outliers(parameters.pop("INPUT"), parameters.pop("FIELDS"), **parameters)
        causes |= {(outlier["cause"], outlier["left_out"]) for outlier in outliers}
    assert causes == {("unknown", 0), ("a hot spot, or an error", 0)}


def test_headland_that_the_dem_misses_is_kept(tmp_path):
    xy = make_scatter(40)[0]
    dem = np.tile(np.linspace(40, 700, 40), (40, 1))
    xy[0] = ORIGIN + (270, 5000)
    elevations = np.interp(xy[:, 0] - ORIGIN[0], np.arange(125, 10_000, 250), dem[0])
    elevations[0] = 184
    values = 15 - 0.0065 * elevations + np.random.default_rng(0).normal(0, 0.3, 40)
    values[0] += 0.6
    outliers = find_outliers(
        make_points(xy, v=values, elev=elevations),
        UNIT="°C",
        COVARIATES=[write_raster(tmp_path / "dem.tif", dem)],
        COVARIATE_FIELDS=["elev"],
    )
    assert not any(outlier["left_out"] for outlier in outliers)


@pytest.mark.parametrize("terrain", [False, True])
def test_capes_and_summits_are_kept_with_a_coarse_dem(shared, terrain):
    stations = load_stations(shared / "data/italy/normals.csv")
    fields = [name for name in stations.fields().names() if name.startswith("tm")]
    dem = {"COVARIATES": [str(shared / "data/italy/dem.tif")], "COVARIATE_FIELDS": ["elev"]}
    outliers = find_outliers(stations, fields, UNIT="°C", TERRAIN=terrain, **dem)
    assert not any(outlier["left_out"] for outlier in outliers)


@pytest.mark.parametrize("time_fields", [[], ["date"]])
def test_summit_above_an_inversion_is_flagged_and_kept(shared, time_fields):
    stations = load_stations(shared / "data/catalonia/daily_2022_04.csv")
    if not time_fields:
        stations.setSubsetString("date = '2022-04-12'")
    outliers = find_outliers(
        stations, ["tmax"], UNIT="°C", TIME_FIELD=time_fields, COVARIATE_FIELDS=["elev"]
    )
    assert any("Sesolles" in row["name"] and row["value"] == 12.6 for row in outliers)
    assert not any(outlier["left_out"] for outlier in outliers)


@pytest.mark.parametrize("cold_day_count", [20, 120])
def test_fillgaps_keeps_cold_pool_days(cold_day_count):
    rng, days = np.random.default_rng(0), make_dates(date(2020, 1, 1), 120)
    table = STATION_MEANS - 16 + rng.normal(0, 2, (120, 1)) + rng.normal(0, 0.5, (120, 40))
    cold_days = rng.choice(120, cold_day_count, replace=False)
    table[cold_days, 7] -= rng.uniform(8, 14, cold_day_count)
    gap_day = np.setdiff1d(range(120), cold_days[:20])[0]
    hidden, table[gap_day, 7] = table[gap_day, 7], np.nan
    result = run_algorithm(
        "fillgaps",
        INPUT=make_long_layer(table, days),
        FIELDS=["v"],
        TIME_FIELD="day",
        UNIT="°C",
        OUTPUT=TEMPORARY,
        OUTPUT_SUSPECTS=TEMPORARY,
    )
    filled, measured = (read_column(result["OUTPUT"], name) for name in ("filled", "v"))
    np.testing.assert_array_equal(filled[np.isfinite(measured)], measured[np.isfinite(measured)])
    assert filled[np.isnan(measured)] == pytest.approx([hidden], abs=4)
    flagged = [row for row in read_rows(result["OUTPUT_SUSPECTS"]) if row["name"][1:] == "7"]
    assert len(flagged) >= 0.9 * cold_day_count


@pytest.mark.slow
def test_generated_legitimate_input_is_not_excluded_or_reinterpreted():
    with tempfile.TemporaryDirectory() as directory:
        outcomes = false_alarms.check_generated(8, directory).values()
    totals = {name: sum(counts[name] for counts in outcomes) for name in false_alarms.OUTCOMES}
    assert totals["flagged"] > 20
    assert totals["excluded"] == totals["reinterpreted"] == 0
    assert totals["refused"] <= 0.03 * totals["runs"]
