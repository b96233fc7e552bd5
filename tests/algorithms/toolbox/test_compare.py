"""The `compare` algorithm."""

import pytest
from gis import TEMPORARY, make_points, read_rows, run_algorithm, run_expecting_error
from station_inputs import NOISY_VALUES, XY


def test_compare_ranks_methods_on_same_folds_as_interpolators():
    layer = make_points(XY, v=NOISY_VALUES)
    result = run_algorithm(
        "compare", INPUT=layer, FIELDS=["v"], METHODS=["idw", "kriging", "auto"], OUTPUT=TEMPORARY
    )
    rows_by_method = {row["method"]: row for row in read_rows(result["OUTPUT"])}
    assert list(rows_by_method)[2:] == ["idw", "mean"]
    assert result["BEST_METHOD"] == next(iter(rows_by_method))
    idw_rmse = run_algorithm("idw", INPUT=layer, FIELDS=["v"])["RMSE"]
    assert rows_by_method["idw"]["rmse"] == pytest.approx(idw_rmse)
    comparisons = [row["versus_best"] for row in rows_by_method.values()]
    assert comparisons == ["best", "not significantly worse", "worse", "worse"]
    assert "FOLDS" in run_expecting_error("compare", INPUT=layer, FIELDS=["v"], FOLDS=0)
