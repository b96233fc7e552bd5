"""Rasters of a few integers, whose kind is decided by metadata or else by cross-validation."""

import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_points,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from osgeo import gdal

RNG = np.random.default_rng(5)
# Parcels of 8 x 8 cells. The DEM's highest level has no samples.
DEM = np.kron(RNG.choice([60, 80, 100, 120], (5, 5)), np.ones((8, 8)))
DEM[:8, :8] = 140
COVER = np.kron(RNG.integers(101, size=(5, 5)), np.ones((8, 8)))
CELLS = RNG.choice(np.flatnonzero(DEM < 140), 40, replace=False)
XY = ORIGIN + 250 * np.column_stack([CELLS % 40 + 0.5, 39.5 - CELLS // 40])
NOISE = RNG.normal(0, 0.1, len(CELLS))
ELEVATIONS = DEM.ravel()[CELLS]


def make_samples(cells, **fields):
    return make_points(XY, v=20 - 0.05 * cells.ravel()[CELLS] + NOISE, **fields)


def compute_map_rmse(surface, cells):
    return np.sqrt(np.mean((surface - (20 - 0.05 * cells)) ** 2))


@pytest.fixture
def dem(tmp_path):
    return write_raster(tmp_path / "levels.tif", DEM, data_type=gdal.GDT_Int16)


@pytest.mark.parametrize("method", ["auto", "kriging"])
@pytest.mark.parametrize("cells", [DEM, COVER], ids=["dem", "cover"])
def test_integer_measurements_are_read_as_continuous(method, cells, tmp_path):
    path, log = write_raster(tmp_path / "levels.tif", cells), LogFeedback()
    settings = {"COVARIATES": [path], "OUTPUT": TEMPORARY, "FOLDS": 3}
    result = run_algorithm(method, log, INPUT=make_samples(cells), FIELDS=["v"], **settings)
    assert "read as continuous" in log.text
    assert result["RMSE"] < 0.15
    assert compute_map_rmse(read_raster(result["OUTPUT"]).values[0], cells) < 0.1


@pytest.mark.parametrize("method", sorted(set(FAST_PARAMETERS) - {"idw"}))
def test_continuous_choice_equals_declared_continuous_and_is_saved(method, dem, tmp_path):
    model = tmp_path / "model.json"
    settings = {"COVARIATES": [dem], **FAST_PARAMETERS[method]}
    actual = run_surface(method, make_samples(DEM), OUTPUT_MODEL=model, **settings)
    expected = run_surface(method, make_samples(DEM), DETECT_CLASSES=False, **settings)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    output = run_algorithm("predictraster", MODEL=model, COVARIATES=[dem], OUTPUT=TEMPORARY)
    np.testing.assert_allclose(read_raster(output["OUTPUT"]).values, actual, atol=1e-4)


def test_saved_continuous_choice_accepts_a_dem_with_other_levels(dem, tmp_path):
    model, finer = tmp_path / "model.json", DEM + RNG.uniform(-4, 4, DEM.shape)
    run_surface("kriging", make_samples(DEM), COVARIATES=[dem], OUTPUT_MODEL=model)
    path = write_raster(tmp_path / "finer.tif", finer)
    output = run_algorithm("predictraster", MODEL=model, COVARIATES=[path], OUTPUT=TEMPORARY)
    assert compute_map_rmse(read_raster(output["OUTPUT"]).values[0], finer) < 0.1


def test_report_and_rules_describe_the_continuous_choice(dem, tmp_path):
    model, report = tmp_path / "model.json", tmp_path / "report.html"
    outputs = {"OUTPUT_MODEL": model, "OUTPUT_REPORT": report}
    run_surface("fuzzyrules", make_samples(DEM), COVARIATES=[dem], **outputs)
    assert "from lowest to highest" in report.read_text("utf-8")
    rules = run_algorithm("explainmodel", MODEL=model, OUTPUT_RULES=TEMPORARY)["OUTPUT_RULES"]
    conditions = " ".join(rule["condition"] for rule in read_rows(rules))
    assert "levels is" in conditions
    assert "class" not in conditions


def test_metadata_takes_precedence_over_cross_validation(dem):
    dataset, log = gdal.Open(dem, gdal.GA_Update), LogFeedback()
    dataset.GetRasterBand(1).SetMetadataItem("flag_values", "60 80 100 120 140")
    del dataset
    np.testing.assert_array_equal(
        run_surface("kriging", make_samples(DEM), log, COVARIATES=[dem]),
        run_surface("kriging", make_samples(DEM), CLASS_COVARIATES=[dem]),
    )
    assert "categorical, as its metadata declares" in log.text


@pytest.mark.parametrize(("unit", "terrain"), [("m", False), ("", True)])
def test_declared_dem_is_continuous_without_an_effect(unit, terrain, dem):
    dataset, log = gdal.Open(dem, gdal.GA_Update), LogFeedback()
    dataset.GetRasterBand(1).SetUnitType(unit)
    del dataset
    samples, settings = make_points(XY, v=NOISE), {"COVARIATES": [dem], "TERRAIN": terrain}
    np.testing.assert_array_equal(
        run_surface("kriging", samples, log, **settings),
        run_surface("kriging", samples, DETECT_CLASSES=False, **settings),
    )
    assert "integer values" not in log.text


def test_category_names_in_field_are_matched_to_undeclared_codes(dem):
    names = [f"soil {code:g}" for code in ELEVATIONS]
    samples = make_points(XY, v=ELEVATIONS % 40 + NOISE, soil=names)
    np.testing.assert_array_equal(
        run_surface("kriging", samples, COVARIATES=[dem], COVARIATE_FIELDS=["soil"]),
        run_surface("kriging", samples, CLASS_COVARIATES=[dem]),
    )


def test_elevation_field_may_differ_from_the_levels_of_its_raster(dem, tmp_path):
    model, elevations = tmp_path / "model.json", ELEVATIONS + RNG.integers(-9, 10, len(XY))
    samples = make_points(XY, v=20 - 0.05 * elevations + NOISE, z=elevations)
    settings = {"COVARIATES": [dem], "COVARIATE_FIELDS": ["z"]}
    surface = run_surface("kriging", samples, OUTPUT_MODEL=model, **settings)
    assert compute_map_rmse(surface[0], DEM) < 0.1
    result = run_algorithm(
        "predictfeatures", MODEL=model, INPUT=samples, OUTPUT=TEMPORARY, **settings
    )
    np.testing.assert_allclose(
        read_column(result["OUTPUT"], "predicted"), 20 - 0.05 * elevations, atol=0.4
    )
