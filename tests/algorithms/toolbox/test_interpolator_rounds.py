"""Sparse monitoring rounds, through the interpolators and the algorithms that use their models."""

import gis
import numpy as np
import plumes
import pytest
from gis import TEMPORARY, read_raster, read_rows, run_algorithm
from series import read_columns

WELL_XY = gis.ORIGIN + 30.0 * np.array([(x, y) for y in range(3) for x in range(4)])
WELL_LEVELS = np.array([5, 4, 6, 5, 20_000, 3000, 500, 40, 3, 5, 8, 4])
HIDDEN_ROW = 2 * 12 + 9  # the third round, at a well that is always near 5


def build_parameters(round_count=8, **well_columns):
    """Return the input parameters for quarterly rounds at 12 wells, with one result missing."""
    values = WELL_LEVELS * np.random.default_rng(0).lognormal(0, 0.15, (round_count, 12))
    values.flat[HIDDEN_ROW] = np.nan
    dates = (np.datetime64("2020-01-15") + 91 * np.arange(round_count)).astype(str)
    columns = {name: list(column) * round_count for name, column in well_columns.items()}
    xy, dates = np.tile(WELL_XY, (round_count, 1)), np.repeat(dates, 12).tolist()
    layer = gis.make_points(xy, v=values.ravel(), date=dates, **columns)
    return {"INPUT": layer, "FIELDS": ["v"], "TIME_FIELD": "date"}


def fill_hidden_result(**parameters):
    return read_rows(run_algorithm("fillgaps", **parameters, OUTPUT=TEMPORARY)["OUTPUT"])[
        HIDDEN_ROW
    ]


@pytest.mark.parametrize("round_count", [4, 8])
@pytest.mark.parametrize("transform", ["auto", "none", "sqrt", "log"])
def test_gap_at_clean_well_is_near_its_other_results(transform, round_count):
    row = fill_hidden_result(**build_parameters(round_count), TRANSFORM=transform)
    assert row["filled"] == pytest.approx(5, abs=1.5)
    assert 0 < row["lower90"] < row["filled"] < row["upper90"] < 15


def test_gap_at_clean_well_with_covariates():
    aquifers = np.where(WELL_LEVELS > 5, "upper", "lower").tolist()
    parameters = build_parameters(aquifer=aquifers, depth=np.log(WELL_LEVELS).round().tolist())
    row = fill_hidden_result(**parameters, COVARIATE_FIELDS=["aquifer", "depth"])
    assert row["filled"] == pytest.approx(5, abs=1.5)


@pytest.mark.parametrize("algorithm", ["auto", "kriging"])
def test_saved_model_reproduces_measured_results(algorithm, tmp_path):
    parameters, model_path = build_parameters(), str(tmp_path / "model.json")
    result = run_algorithm(algorithm, **parameters, OUTPUT_MODEL=model_path)
    assert np.isfinite(result["RMSE"])
    output = run_algorithm(
        "predictfeatures", MODEL=model_path, INPUT=parameters["INPUT"], OUTPUT=TEMPORARY
    )["OUTPUT"]
    observed, predicted, std_error = read_columns(output, "v", "predicted", "std_error")
    assert predicted == pytest.approx(np.nan_to_num(observed, nan=predicted[HIDDEN_ROW]))
    assert np.flatnonzero(std_error).tolist() == [HIDDEN_ROW]


def test_realisations_and_zone_estimates_agree_with_the_map(tmp_path):
    model = {"MODEL": str(tmp_path / "model.json"), "PIXEL_SIZE": 5}
    outputs = {"OUTPUT": TEMPORARY, "OUTPUT_MODEL": model["MODEL"]}
    medians = read_raster(
        run_algorithm("auto", **build_parameters(), FOLDS=0, PIXEL_SIZE=5, **outputs)["OUTPUT"]
    )
    band = medians.names[2]
    draws = read_raster(
        run_algorithm("simulate", **model, BANDS=band, REALIZATIONS=400, OUTPUT=TEMPORARY)["OUTPUT"]
    ).values
    assert np.nanmax(np.abs(np.log(np.median(draws, axis=0) / medians.values[2]))) < 0.6
    logs = np.log(draws[:, len(medians.y) // 3, len(medians.x) // 2 :][:, :2])
    assert np.corrcoef(logs.T)[0, 1] > 0.3
    west, south = gis.ORIGIN
    zones = gis.make_layer("Polygon", [gis.make_box(west, south, west + 90, south + 60)], gis.UTM)
    output = run_algorithm("zonalestimates", **model, INPUT=zones, LAYOUT="wide", OUTPUT=TEMPORARY)
    in_zone = (np.abs(medians.y - south - 30) < 30)[:, None] & (np.abs(medians.x - west - 45) < 45)
    expected = np.nanmean(draws[:, in_zone])
    assert read_rows(output["OUTPUT"])[0][f"{band}_mean"] == pytest.approx(expected, rel=0.2)


def test_benzene_nondetects_map_near_or_under_their_limits(shared):
    results = plumes.read_results("basic_benzene")
    parameters = {"INPUT": results.make_layer(), "FIELDS": ["value"], "TIME_FIELD": "date"}
    raster = read_raster(
        run_algorithm("auto", **parameters, FOLDS=0, PIXEL_SIZE=1, OUTPUT=TEMPORARY)["OUTPUT"]
    )
    columns = np.abs(raster.x - results.xy[:, :1]).argmin(axis=1)
    rows = np.abs(raster.y - results.xy[:, 1:]).argmin(axis=1)
    mapped = raster.values[np.unique(results.dates, return_inverse=True)[1], rows, columns]
    ratios = (mapped / results.concentration)[results.is_nondetect]
    assert np.median(ratios) < 1
    # An isolated non-detect among results of hundreds is partly noise, which cells do not follow.
    assert np.mean(ratios < 2) > 0.85
    assert ratios.max() < 10


def test_generated_plume_is_predicted_better_than_by_well_means():
    results = plumes.generate_results(0)
    predicted = plumes.predict_held_out(results)[0]
    assert results.compute_rmse(predicted) < 0.7 * plumes.score_well_means(results)
