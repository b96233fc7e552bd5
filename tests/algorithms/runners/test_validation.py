"""Cross-validation of the interpolators: folds, data leakage and the kriging baseline."""

import numpy as np
import pytest
import series
from gis import TEMPORARY, LogFeedback, make_points, make_scatter, read_column, run_algorithm
from method_settings import FAST_PARAMETERS
from session import load_csv_points
from station_inputs import NOISE, NOISY_VALUES, SMOOTH_VALUES, XY
from station_series import INCOMPLETE_TABLE, make_long_layer

FOLD_IDS = 1 + np.arange(60) % 3


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("idw", FAST_PARAMETERS["idw"]),
        *(
            pytest.param(method, parameters, marks=pytest.mark.slow)
            for method, parameters in FAST_PARAMETERS.items()
            if method != "idw"
        ),
        pytest.param(
            "anfis", {"PARTITION": "subtractive", "KRIGE_RESIDUALS": True}, marks=pytest.mark.slow
        ),
    ],
)
def test_held_out_values_do_not_affect_their_predictions(method, parameters):
    def predict_held_out(values):
        layer = make_points(XY, v=values, elev=NOISE, fold=FOLD_IDS)
        residuals = run_algorithm(
            method,
            INPUT=layer,
            FIELDS=["v"],
            COVARIATE_FIELDS=["elev"],
            FOLD_FIELD="fold",
            OUTPUT_RESIDUALS=TEMPORARY,
            **parameters,
        )["OUTPUT_RESIDUALS"]
        return np.array(
            [read_column(residuals, name) for name in ("predicted", "lower90", "upper90")]
        )

    skewed_values = np.exp(NOISY_VALUES / 2 - 10)
    original = predict_held_out(skewed_values)
    perturbed = predict_held_out(np.where(FOLD_IDS == 2, -50 * NOISE, skewed_values))
    np.testing.assert_array_equal(perturbed[:, FOLD_IDS == 2], original[:, FOLD_IDS == 2])
    assert not np.allclose(perturbed[:, FOLD_IDS == 1], original[:, FOLD_IDS == 1])


def test_held_out_stations_of_series_do_not_affect_their_predictions():
    fold_ids = np.tile(np.arange(40) % 2 + 1, 30)

    def predict_held_out(table):
        parameters = {"TIME_FIELD": "day", "FOLD_FIELD": "fold", "COVARIATE_FIELDS": ["elev"]}
        result = run_algorithm(
            "auto",
            INPUT=make_long_layer(table, fold=fold_ids),
            FIELDS=["v"],
            **parameters,
            OUTPUT_RESIDUALS=TEMPORARY,
        )
        return np.array(
            series.read_columns(result["OUTPUT_RESIDUALS"], "predicted", "upper90", "fold")
        )

    original = predict_held_out(INCOMPLETE_TABLE)
    perturbed = predict_held_out(np.where(np.arange(40) % 2, INCOMPLETE_TABLE**2, INCOMPLETE_TABLE))
    np.testing.assert_array_equal(original[:, original[2] == 2], perturbed[:, original[2] == 2])
    assert not np.allclose(original[0], perturbed[0])


@pytest.mark.parametrize(
    ("method", "method_parameters"),
    [
        ("idw", {"POWER": 2}),
        ("kriging", {"VARIOGRAM": "spherical", "NUGGET": 0.1, "PARTIAL_SILL": 4, "RANGE": 6000}),
    ],
)
@pytest.mark.parametrize("neighbour_count", [None, 9])
def test_closed_form_leave_one_out_equals_refits(method, method_parameters, neighbour_count):
    parameters = {
        "INPUT": make_points(XY, v=NOISY_VALUES, fold=np.arange(60)),
        "FIELDS": ["v"],
        "NEIGHBORS": neighbour_count,
        "OUTPUT_RESIDUALS": TEMPORARY,
        **method_parameters,
    }
    closed_form, refitted = (
        read_column(run_algorithm(method, **parameters, **scheme)["OUTPUT_RESIDUALS"], "predicted")
        for scheme in ({"VALIDATION": "leave_one_out"}, {"FOLD_FIELD": "fold"})
    )
    # The first sample is in fold 0, which is never held out.
    np.testing.assert_allclose(closed_form[1:], refitted, rtol=1e-8)


def test_block_cross_validation_has_higher_rmse_than_random_folds():
    xy, values = make_scatter(400)
    station_result, block_result = (
        run_algorithm("idw", INPUT=make_points(xy, v=values), FIELDS=["v"], VALIDATION=scheme)
        for scheme in ("stations", "blocks")
    )
    assert block_result["RMSE"] > 1.5 * station_result["RMSE"]


def test_fuzzy_method_logs_better_kriging_baseline_and_improves_with_residual_kriging():
    log = LogFeedback()
    parameters = {"INPUT": make_points(XY, v=SMOOTH_VALUES), "FIELDS": ["v"], "CLUSTERS": 1}
    trend_rmse = run_algorithm("takagisugeno", log, **parameters)["RMSE"]
    assert "kriging had a lower RMSE" in log.text
    assert (
        run_algorithm("takagisugeno", KRIGE_RESIDUALS=True, **parameters)["RMSE"] < trend_rmse / 3
    )


def test_binary_fold_field_in_csv_defines_test_set(tmp_path):
    path = tmp_path / "split.csv"
    rows = np.column_stack([XY, NOISY_VALUES, FOLD_IDS == 1])
    np.savetxt(path, rows, "%.10g", ",", header="x,y,v,fold", comments="")
    result = run_algorithm(
        "idw",
        INPUT=load_csv_points(path),
        FIELDS=["v"],
        FOLD_FIELD="fold",
        OUTPUT_RESIDUALS=TEMPORARY,
    )
    np.testing.assert_allclose(
        read_column(result["OUTPUT_RESIDUALS"], "observed"), NOISY_VALUES[FOLD_IDS == 1]
    )
