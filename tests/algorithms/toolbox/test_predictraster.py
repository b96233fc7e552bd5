"""Tests of the `predictraster` algorithm, which applies a saved model to a grid."""

import json

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    make_points,
    make_scatter,
    read_raster,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from method_settings import FAST_PARAMETERS


@pytest.mark.slow
@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_saved_model_and_same_seed_reproduce_raster(country, tmp_path, method):
    covariates = {} if method == "idw" else {"COVARIATES": [country["dem"]]}
    outputs = {"OUTPUT": TEMPORARY, "OUTPUT_ERROR": TEMPORARY, "PIXEL_SIZE": 4000, **covariates}
    parameters = {
        "INPUT": country["stations"],
        "FIELDS": ["jan", "lead"],
        "SEED": 7,
        "FOLDS": 2,
        **FAST_PARAMETERS[method],
    }
    original = run_algorithm(method, OUTPUT_MODEL=tmp_path / "model.json", **parameters, **outputs)
    repeated = run_algorithm(method, **parameters, **outputs)
    loaded = run_algorithm("predictraster", MODEL=original["OUTPUT_MODEL"], **outputs)
    assert original["RMSE"] == repeated["RMSE"]
    for name in ("OUTPUT", "OUTPUT_ERROR"):
        np.testing.assert_array_equal(
            read_raster(repeated[name]).values, read_raster(original[name]).values
        )
        np.testing.assert_allclose(
            read_raster(loaded[name]).values,
            read_raster(original[name]).values,
            rtol=1e-6,
            atol=1e-6,
        )


def test_missing_covariate_error_names_covariate(country, tmp_path):
    model = tmp_path / "model.json"
    run_algorithm(
        "kriging",
        INPUT=country["stations"],
        FIELDS=["jan"],
        COVARIATE_FIELDS=["elev"],
        FOLDS=0,
        OUTPUT_MODEL=model,
    )
    assert "(elev)" in run_expecting_error("predictraster", MODEL=model, OUTPUT=TEMPORARY)
    assert "'elev'" in run_expecting_error(
        "predictfeatures", MODEL=model, INPUT=make_points([(0, 0)], id=[1]), OUTPUT=TEMPORARY
    )


@pytest.mark.parametrize(
    ("corrupt_text", "expected_message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: '{"type": "FeatureCollection"}', "not a Fuzzy Surface model"),
        (lambda text: "II*\0", "not a Fuzzy Surface model"),
        (lambda text: json.dumps({**json.loads(text), "version": 99}), "newer"),
        (lambda text: text.replace('"power"', '"strength"'), "damaged"),
    ],
)
def test_invalid_model_file_is_rejected_with_cause(tmp_path, corrupt_text, expected_message):
    xy, values = make_scatter()
    model = tmp_path / "model.json"
    run_surface("idw", make_points(xy, v=values), OUTPUT_MODEL=model)
    model.write_text(corrupt_text(model.read_text()))
    assert expected_message in run_expecting_error("predictraster", MODEL=model, OUTPUT=TEMPORARY)
