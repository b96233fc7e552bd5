"""Categorical covariates, from rasters and from text fields."""

import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from osgeo import gdal
from scattered_samples import parametrize_methods
from session import load_csv_points

RNG = np.random.default_rng(3)
# Blocks of 1,250 m. Category 3 occurs only in the north-west block, which has no samples.
SOIL = np.kron(RNG.integers(3, size=(8, 8)), np.ones((5, 5), int))
SOIL[:5, :5] = 3
EFFECTS, NAMES = np.array([0.0, 9.0, 3.0, np.nan]), np.array(["clay", "Sand", "peat", "rock"])
XY, SMOOTH = make_scatter(130)
CATEGORIES = SOIL[
    39 - (XY[:, 1] - ORIGIN[1]).astype(int) // 250, (XY[:, 0] - ORIGIN[0]).astype(int) // 250
]
XY, SMOOTH, CATEGORIES = XY[CATEGORIES < 3], SMOOTH[CATEGORIES < 3], CATEGORIES[CATEGORIES < 3]
VALUES = SMOOTH + EFFECTS[CATEGORIES] + RNG.normal(0, 0.2, len(XY))


@pytest.fixture
def soil(tmp_path):
    return write_raster(tmp_path / "soil.tif", SOIL + 1)


@pytest.mark.slow
@parametrize_methods
def test_category_effects_are_recovered_and_unsampled_category_gets_mean_effect(
    method, soil, tmp_path
):
    settings = {"CLASS_COVARIATES": [soil], "OUTPUT": TEMPORARY, "OUTPUT_ERROR": TEMPORARY}
    model = tmp_path / "model.json"
    result = run_algorithm(
        method,
        INPUT=make_points(XY, v=VALUES),
        FIELDS=["v"],
        FOLDS=2,
        OUTPUT_MODEL=model,
        **settings,
        **FAST_PARAMETERS[method],
    )
    mean, std_error = (read_raster(result[name]).values[0] for name in ("OUTPUT", "OUTPUT_ERROR"))
    north, east = (39.5 - np.arange(40)[:, None]) * 250, (np.arange(40) + 0.5) * 250
    effects = mean - (20 + 3 * np.sin(east / 2000) + north / 2500)
    assert np.sqrt(np.nanmean((effects - EFFECTS[SOIL]) ** 2)) < 0.7
    assert result["RMSE"] < 1.2
    assert effects[SOIL == 3].mean() == pytest.approx(EFFECTS[CATEGORIES].mean(), abs=1.5)
    assert std_error[SOIL == 3].min() > 2 * np.median(std_error[SOIL < 3])
    prediction = run_algorithm("predictraster", MODEL=model, **settings)
    np.testing.assert_allclose(read_raster(prediction["OUTPUT"]).values[0], mean, atol=1e-5)


@parametrize_methods
def test_surface_is_invariant_to_category_codes(method, soil, tmp_path):
    renumbered = write_raster(tmp_path / "other.tif", np.array([700, 2, 35, 11])[SOIL])
    first, second = (
        run_surface(
            method,
            make_points(XY, v=VALUES),
            CLASS_COVARIATES=[raster],
            PIXEL_SIZE=170,
            **FAST_PARAMETERS[method],
        )
        for raster in (soil, renumbered)
    )
    np.testing.assert_array_equal(first, second)


def test_category_effects_are_not_interpolated_across_boundaries(soil):
    samples = make_points(XY, v=EFFECTS[CATEGORIES] + 0.01 * SMOOTH)
    surface = run_surface("kriging", samples, CLASS_COVARIATES=[soil], PIXEL_SIZE=70)[0, 20:-1, :-1]
    assert np.abs(surface[..., None] - 0.2 - EFFECTS[:3]).min(axis=2).max() < 0.2


@pytest.mark.parametrize("name", ["soil", "ffreq"])
def test_meuse_categorical_rasters_are_detected_under_any_numbering(shared, name, tmp_path):
    original = gdal.Open(str(shared / f"data/meuse/{name}.tif"))
    samples, surfaces = load_csv_points(shared / "data/meuse/meuse.csv", crs="EPSG:28992"), []
    for index, codes in enumerate(([0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2], [0, 90, 7, 31])):
        path, log = str(tmp_path / f"{name}{index}.tif"), LogFeedback()
        copy = gdal.Translate(path, original)
        copy.GetRasterBand(1).WriteArray(np.array(codes)[original.ReadAsArray()])
        del copy
        surfaces.append(run_surface("kriging", samples, log, FIELDS=["zinc"], COVARIATES=[path]))
        assert "read as categorical" in log.text
        np.testing.assert_array_equal(surfaces[-1], surfaces[0])
    continuous_surface = run_surface(
        "kriging", samples, FIELDS=["zinc"], COVARIATES=[path], DETECT_CLASSES=False
    )
    assert not np.allclose(continuous_surface, surfaces[0], equal_nan=True)


@pytest.mark.parametrize("method", ["idw", "auto", "anfis"])
def test_text_field_is_read_as_categorical(method, tmp_path):
    model, samples = (
        tmp_path / "model.json",
        make_points(XY, v=VALUES, soil=NAMES[CATEGORIES].tolist()),
    )
    result = run_algorithm(
        method,
        INPUT=samples,
        FIELDS=["v"],
        COVARIATE_FIELDS=["soil"],
        OUTPUT_MODEL=model,
        **FAST_PARAMETERS[method],
    )
    assert result["RMSE"] < 1
    query_points = make_points([ORIGIN + 5000] * 4, soil=["clay", "SAND", "marl", None])
    output = run_algorithm("predictfeatures", MODEL=model, INPUT=query_points, OUTPUT=TEMPORARY)[
        "OUTPUT"
    ]
    (clay, sand, marl, missing), std_error = (
        read_column(output, "predicted"),
        read_column(output, "std_error"),
    )
    assert sand - clay == pytest.approx(9, abs=0.3)
    assert marl - clay == pytest.approx(EFFECTS[CATEGORIES].mean(), abs=0.3)
    assert np.isnan(missing)
    assert std_error[2] > 2 * std_error[0]
    rules = read_rows(
        run_algorithm("explainmodel", MODEL=model, OUTPUT_RULES=TEMPORARY)["OUTPUT_RULES"]
    )
    assert "soil is Sand" in [rule["condition"] for rule in rules]


def test_category_names_in_field_are_matched_to_raster_codes(soil, tmp_path):
    samples = make_points(XY, v=VALUES, soil=NAMES[CATEGORIES].tolist(), wrong=CATEGORIES + 7)
    np.testing.assert_array_equal(
        run_surface("kriging", samples, CLASS_COVARIATES=[soil], COVARIATE_FIELDS=["soil"]),
        run_surface("kriging", samples, CLASS_COVARIATES=[soil]),
    )
    settings = {"INPUT": samples, "FIELDS": ["v"], "CLASS_COVARIATES": [soil], "OUTPUT": TEMPORARY}
    assert "same codes" in run_expecting_error("kriging", COVARIATE_FIELDS=["wrong"], **settings)


def test_saved_model_rejects_renumbered_categories(soil, tmp_path):
    model = tmp_path / "model.json"
    run_surface("idw", make_points(XY, v=VALUES), CLASS_COVARIATES=[soil], OUTPUT_MODEL=model)
    renumbered = write_raster(tmp_path / "other.tif", (SOIL + 1) % 4 + 1)
    assert "same codes" in run_expecting_error(
        "predictraster", MODEL=model, CLASS_COVARIATES=[renumbered], OUTPUT=TEMPORARY
    )


def test_variogram_uses_residuals_of_category_effects(soil):
    raw_result, residual_result = (
        run_algorithm(
            "variogram", INPUT=make_points(XY, v=VALUES), FIELDS=["v"], CLASS_COVARIATES=rasters
        )
        for rasters in ([], [soil])
    )
    assert residual_result["NUGGET"] < 0.1 < raw_result["NUGGET"]
