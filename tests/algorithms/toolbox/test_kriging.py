"""The `kriging` algorithm."""

import numpy as np
import pytest
from gis import TEMPORARY, read_raster, run_algorithm
from gstat_reference import KRIGING_MODELS, assert_matches_gstat
from station_series import STATION_MEANS, XY, make_long_layer


@pytest.mark.parametrize("model_name", KRIGING_MODELS)
def test_kriging_matches_gstat_on_meuse_lead(shared, model_name):
    assert_matches_gstat(shared, "kriging", model_name)


def test_sparse_time_step_has_mean_pattern_and_larger_standard_error():
    rng = np.random.default_rng(1)
    table = STATION_MEANS + rng.normal(0, 4, (30, 1)) + rng.normal(0, 0.3, (30, 40))
    table += rng.normal(0, 1, (30, 1)) * (XY[:, 0] - 505_000) / 5000
    # Day 7 has three observations, day 9 has one, and day 11 has none.
    table[7, 3:], table[9, 1:], table[11] = np.nan, np.nan, np.nan
    parameters = {"OUTPUT": TEMPORARY, "OUTPUT_ERROR": TEMPORARY, "PIXEL_SIZE": 500, "FOLDS": 0}
    result = run_algorithm(
        "kriging", INPUT=make_long_layer(table), FIELDS=["v"], TIME_FIELD="day", **parameters
    )
    mean, std_error = (
        read_raster(result[name]).values.reshape(30, -1) for name in ("OUTPUT", "OUTPUT_ERROR")
    )
    assert np.isnan(mean[11]).all()
    assert np.corrcoef(mean[[7, 9, 20]])[2].min() > 0.7
    assert std_error[9].mean() > std_error[7].mean() > np.median(std_error[12:].mean(axis=1))
