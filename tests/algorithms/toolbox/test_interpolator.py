"""Extrapolation and size limits, which apply to every interpolator."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    make_points,
    make_scatter,
    read_raster,
    run_algorithm,
    run_expecting_error,
)
from method_settings import FAST_PARAMETERS
from station_inputs import NOISY_VALUES, XY


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_extrapolation_is_bounded_and_has_large_standard_error(method):
    outputs = dict.fromkeys(("OUTPUT", "OUTPUT_ERROR", "OUTPUT_PROBABILITY"), TEMPORARY)
    result = run_algorithm(
        method,
        INPUT=make_points(XY, v=NOISY_VALUES),
        FIELDS=["v"],
        EXTENT=f"300000,710000,4800000,5210000 [{UTM}]",
        PIXEL_SIZE=2000,
        THRESHOLD=22,
        FOLDS=0,
        **outputs,
        **FAST_PARAMETERS[method],
    )
    mean, std_error, probability = (read_raster(result[name]).values[0] for name in outputs)
    assert 10 < mean.min() < mean.max() < 35
    assert std_error[0, 0] > 2 * std_error[100:105, 100:105].mean() > 0
    assert 0 <= probability.min() <= probability.max() <= 1
    off_threshold = np.abs(mean - 22) > 1e-5
    np.testing.assert_array_equal(probability[off_threshold] > 0.5, mean[off_threshold] > 22)


@pytest.mark.parametrize(
    ("algorithm_id", "parameters", "expected_message"),
    [
        ("auto", {"VALIDATION": "leave_one_out"}, "5,001 folds"),
        pytest.param("kriging", {"NEIGHBORS": 0}, "5,000 points at once", marks=pytest.mark.slow),
        ("kriging", {"NEIGHBORS": 501}, "500 nearest"),
        ("idw", {"NEIGHBORS": 1001}, "1,000 nearest"),
        ("takagisugeno", {"CLUSTERS": 900}, "900 rules"),
        ("idw", {"TIME_FIELD": "day", "FIELDS": list("abcv")}, "20,004 bands"),
    ],
)
def test_exceeding_size_limit_raises_error(algorithm_id, parameters, expected_message):
    xy, values = make_scatter(5001)
    layer = make_points(xy, day=range(5001), **dict.fromkeys("abcv", values))
    message = run_expecting_error(algorithm_id, INPUT=layer, **{"FIELDS": ["v"]} | parameters)
    assert expected_message in message
