"""Validation scores from a fold field or a test layer."""

import re
from pathlib import Path

import numpy as np
import pytest
from gis import TEMPORARY, LogFeedback, make_points, read_column, read_rows, run_algorithm
from scattered_samples import (
    NOISY_VALUES,
    XY,
)


def test_scores_match_residual_layer():
    result = run_algorithm(
        "idw",
        INPUT=make_points(XY, v=NOISY_VALUES, fold=np.arange(60) % 3),
        FIELDS=["v"],
        POWER=2,
        FOLD_FIELD="fold",
        OUTPUT_RESIDUALS=TEMPORARY,
    )
    rows = read_rows(result["OUTPUT_RESIDUALS"])
    assert len(rows) == 40
    assert list(rows[0]) == [
        "v",
        "fold",
        "variable",
        "observed",
        "predicted",
        "residual",
        "lower90",
        "upper90",
    ]
    training_mask = np.arange(60) % 3 != 1
    weights = 1 / ((XY[training_mask] - XY[1]) ** 2).sum(axis=1)
    assert rows[0]["predicted"] == pytest.approx(
        weights @ NOISY_VALUES[training_mask] / weights.sum()
    )
    observed, residual = (
        read_column(result["OUTPUT_RESIDUALS"], name) for name in ("observed", "residual")
    )
    assert result["RMSE"] == pytest.approx(np.sqrt(np.mean(residual**2)))
    assert result["MAE"] == pytest.approx(np.abs(residual).mean())
    assert result["NSE"] == pytest.approx(1 - np.mean(residual**2) / observed.var())
    assert result["R2"] == pytest.approx(np.corrcoef(observed, observed - residual)[0, 1] ** 2)


def test_test_layer_score_matches_equivalent_fold():
    fold_result = run_algorithm(
        "kriging",
        INPUT=make_points(XY, v=NOISY_VALUES, fold=[0] * 40 + [1] * 20),
        FIELDS=["v"],
        FOLD_FIELD="fold",
    )
    test_set_result = run_algorithm(
        "kriging",
        INPUT=make_points(XY[:40], v=NOISY_VALUES[:40]),
        FIELDS=["v"],
        TEST=make_points(XY[39:], v=NOISY_VALUES[39:]),
    )
    assert test_set_result["RMSE"] == pytest.approx(fold_result["RMSE"], rel=1e-4)


def run_with_report(**parameters):
    """Run IDW, and return its results, its log and its report's table rows by their first cell."""
    log = LogFeedback()
    outputs = dict.fromkeys(("OUTPUT_REPORT", "OUTPUT_RESIDUALS"), TEMPORARY)
    result = run_algorithm("idw", log, POWER=2, PIXEL_SIZE=1000, **outputs, **parameters)
    report = Path(result["OUTPUT_REPORT"]).read_text(encoding="utf-8")
    rows = (re.findall(r"<td[^>]*>(.*?)</td>", row) for row in report.split("<tr"))
    return result, log.text, {cells[0]: cells[1:] for cells in rows if cells}


@pytest.mark.parametrize("is_long_table", [False, True])
def test_series_has_one_nse_and_r2_which_exclude_the_seasonal_cycle(is_long_table):
    noise = np.random.default_rng(0).normal(size=(3, 60))
    values = NOISY_VALUES + noise + np.array([[0], [15], [30]])
    months = ["jan", "feb", "mar"]
    parameters = {"INPUT": make_points(XY, **dict(zip(months, values))), "FIELDS": months}
    if is_long_table:
        points = make_points(np.tile(XY, (3, 1)), v=values.ravel(), t=np.repeat(months, 60))
        parameters = {"INPUT": points, "FIELDS": ["v"], "TIME_FIELD": ["t"]}
    result, log, rows = run_with_report(**parameters)
    residuals = read_column(result["OUTPUT_RESIDUALS"], "residual")
    assert result["NSE"] == pytest.approx(1 - np.mean(residuals**2) / values.var(axis=1).mean())
    assert result["NSE"] <= result["R2"] < 0.9
    assert f"NSE {result['NSE']:.4g}, R2 {result['R2']:.4g}" in log
    assert f"explains {result['NSE']:.0%} of" in log
    expected = [result[name] for name in ("RMSE", "MAE", "NSE", "R2")]
    assert list(map(float, rows["All"][1:5])) == pytest.approx(expected, rel=5e-3)


def test_assessment_quotes_the_nse_of_all_rows_and_labels_the_other():
    values = np.where(np.arange(60) == 7, NOISY_VALUES * 1.8 + 32, NOISY_VALUES)
    result, log, rows = run_with_report(INPUT=make_points(XY, v=values), FIELDS=["v"], UNIT="°C")
    assert len(read_rows(result["OUTPUT_RESIDUALS"])) == 60
    retained_nse = float(rows["Without excluded outliers"][3])
    assert (
        f"explains {max(result['NSE'], 0):.0%} of the spatial variance ({retained_nse:.0%} without "
        "the excluded outliers)"
    ) in log
