"""Interpolation of constant, collinear, coincident and very small sample sets."""

import numpy as np
import pytest
from gis import (
    ORIGIN,
    TEMPORARY,
    LogFeedback,
    make_points,
    read_raster,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from method_settings import FAST_PARAMETERS
from scattered_samples import (
    NOISE,
    NOISY_VALUES,
    XY,
    parametrize_methods,
)


@parametrize_methods
@pytest.mark.parametrize("jitter", [0, 0.5])
@pytest.mark.parametrize("slope", [0, 0.7])
def test_collinear_samples_give_bounded_surface(method, jitter, slope):
    offsets = np.linspace(500, 9500, 30)
    xy = ORIGIN + np.column_stack([offsets, 2000 + slope * offsets + jitter * NOISE[30:]])
    surface = run_surface(
        method,
        make_points(xy, v=20 + np.sin(offsets / 1500) + 0.2 * NOISE[:30]),
        **FAST_PARAMETERS[method],
    )
    assert 17 < surface.min() < surface.max() < 23


@parametrize_methods
@pytest.mark.parametrize("missing_value", [None, np.nan, np.inf, "", -9999, -999, -999.9, -99.9])
def test_constant_values_with_missing_value_give_constant_surface(method, missing_value):
    log, constant_values = LogFeedback(), ["10" if missing_value == "" else 10] * 4
    assert np.all(
        run_surface(method, make_points(XY[:5], v=[*constant_values, missing_value]), log, FOLDS=5)
        == 10
    )
    assert "Field 'v': 1 " in log.text


@parametrize_methods
@pytest.mark.parametrize("sample_count", range(1, 8))
def test_small_sample_gives_surface_or_reports_minimum_count(method, sample_count, tmp_path):
    layer, output = (
        make_points(XY[:sample_count], v=NOISY_VALUES[:sample_count]),
        tmp_path / "map.tif",
    )
    min_sample_count = {"idw": 1, "auto": 1, "kriging": 5, "fuzzyrules": 5}.get(method, 6)
    if sample_count < min_sample_count:
        assert f"at least {min_sample_count}. Try IDW" in run_expecting_error(
            method, INPUT=layer, FIELDS=["v"], OUTPUT=output
        )
        assert not list(tmp_path.iterdir())
    else:
        surface = read_raster(
            run_algorithm(
                method,
                INPUT=layer,
                FIELDS=["v"],
                PIXEL_SIZE=100,
                OUTPUT=output,
                **FAST_PARAMETERS[method],
            )["OUTPUT"]
        ).values
        assert 10 < surface.min() <= surface.max() < 35


def test_coincident_samples_are_averaged_by_idw_and_rejected_by_kriging():
    layer = make_points([XY[0]] * 6, v=[1, 2, 3, 4, 5, 6])
    assert np.all(run_surface("idw", layer, FOLDS=5) == 3.5)
    assert "1 distinct location" in run_expecting_error(
        "kriging", INPUT=layer, FIELDS=["v"], OUTPUT=TEMPORARY
    )
