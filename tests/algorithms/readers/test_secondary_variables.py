"""Secondary variables for cokriging, from a separate layer or from the primary layer."""

import covariates
import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    LogFeedback,
    make_points,
    make_scatter,
    read_column,
    reproject_xy,
    run_algorithm,
    run_expecting_error,
)
from method_settings import FAST_PARAMETERS

XY, SMOOTH = make_scatter(200)
RNG = np.random.default_rng(1)
# Both variables contain the same spatially uncorrelated noise.
SECONDARY_VALUES = SMOOTH + RNG.normal(0, 2, 200)
PRIMARY_VALUES = 3 * SECONDARY_VALUES + RNG.normal(0, 0.5, 200)
PRIMARY_POINTS, SECONDARY_POINTS = (
    make_points(XY[:60], v=PRIMARY_VALUES[:60]),
    make_points(XY, s=SECONDARY_VALUES),
)
TEST = make_points(XY[60:], v=PRIMARY_VALUES[60:])
COKRIGING_PARAMETERS = {
    "INPUT": PRIMARY_POINTS,
    "FIELDS": ["v"],
    "SECONDARY": SECONDARY_POINTS,
    "SECONDARY_FIELDS": ["s"],
}


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_secondary_variable_reduces_error_of_every_method(method):
    assert (
        run_algorithm(method, TEST=TEST, **COKRIGING_PARAMETERS, **FAST_PARAMETERS[method])["RMSE"]
        < 0.3 * PRIMARY_VALUES.std()
    )


def test_standard_error_increases_between_secondary_samples(tmp_path):
    model = run_algorithm(
        "kriging", FOLDS=0, OUTPUT_MODEL=tmp_path / "m.json", **COKRIGING_PARAMETERS
    )["OUTPUT_MODEL"]
    at_samples, between_samples = (
        run_algorithm(
            "predictfeatures", MODEL=model, INPUT=make_points(xy, n=range(140)), OUTPUT=TEMPORARY
        )
        for xy in (XY[60:], XY[60:] + 200)
    )
    assert np.median(read_column(at_samples["OUTPUT"], "std_error")) == pytest.approx(0.5, rel=0.4)
    assert np.median(read_column(between_samples["OUTPUT"], "std_error")) == pytest.approx(
        3 * 2, rel=0.25
    )


def test_cross_validation_keeps_separate_layer_and_holds_out_primary_layer_fields():
    combined_layer = make_points(
        XY, v=np.where(np.arange(200) < 60, PRIMARY_VALUES, np.nan), s=SECONDARY_VALUES
    )
    separate_layer_rmse = run_algorithm("kriging", **COKRIGING_PARAMETERS)["RMSE"]
    same_layer_rmse = run_algorithm(
        "kriging", INPUT=combined_layer, FIELDS=["v"], SECONDARY_FIELDS=["s"]
    )["RMSE"]
    assert separate_layer_rmse < 1
    assert same_layer_rmse > 5
    assert (
        run_algorithm(
            "kriging",
            **COKRIGING_PARAMETERS | {"INPUT": combined_layer, "SECONDARY": combined_layer},
        )["RMSE"]
        == same_layer_rmse
    )
    # Rows without a primary value still contribute their secondary value.
    assert (
        run_algorithm(
            "kriging", INPUT=combined_layer, FIELDS=["v"], SECONDARY_FIELDS=["s"], TEST=TEST
        )["RMSE"]
        < 1
    )


def test_rounded_coordinates_in_different_crs_match_primary_samples():
    geographic_points = make_points(
        reproject_xy(XY, UTM, "EPSG:4326").round(6), "EPSG:4326", s=SECONDARY_VALUES
    )
    log, expected_rmse = LogFeedback(), run_algorithm("kriging", **COKRIGING_PARAMETERS)["RMSE"]
    assert run_algorithm("kriging", log, **COKRIGING_PARAMETERS | {"SECONDARY": geographic_points})[
        "RMSE"
    ] == pytest.approx(expected_rmse, rel=0.02)
    assert "60 of them shared" in log.text


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"SECONDARY_FIELDS": []}, "SECONDARY_FIELDS"),
        ({"SECONDARY": None, "SECONDARY_FIELDS": ["v"]}, "as well as a target"),
        ({"SECONDARY": make_points(XY[:3], s=SECONDARY_VALUES[:3])}, "5 or more"),
        ({"SECONDARY": make_points(XY, s=np.ones(200))}, "1 distinct"),
        ({"SECONDARY": make_points(XY + 200_000, s=SECONDARY_VALUES)}, "Check its CRS"),
        ({"QUANTITY": "direction"}, "Directions"),
    ],
)
def test_invalid_secondary_input_error_names_cause(overrides, expected_message):
    assert expected_message in run_expecting_error("kriging", **COKRIGING_PARAMETERS | overrides)


def test_secondary_variables_reduce_jura_cadmium_error(shared):
    assert covariates.score_jura_cadmium("auto", secondary_rows=np.s_[:])[0] < 0.46
    even_rows = np.s_[:259:2]
    assert covariates.score_jura_cadmium(
        "auto", even_rows, np.s_[1:259:2]
    ) < covariates.score_jura_cadmium("auto", even_rows)
