"""Tests of the `predictfeatures` algorithm, which applies a saved model to features."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    UTM,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    read_rows,
    reproject_xy,
    run_algorithm,
    run_surface,
)
from method_settings import FAST_PARAMETERS

from fuzzysurface.core.data.time_axis import MONTH_ABBREVIATIONS


@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_predictions_at_cell_centres_match_raster_in_other_crs(tmp_path, method):
    xy, values = make_scatter()
    model = tmp_path / "model.json"
    run_surface(method, make_points(xy, v=values), OUTPUT_MODEL=model, **FAST_PARAMETERS[method])
    raster = read_raster(
        run_algorithm(
            "predictraster", MODEL=model, TARGET_CRS="EPSG:4326", PIXEL_SIZE=0.004, OUTPUT=TEMPORARY
        )["OUTPUT"]
    )
    centres = reproject_xy([(x, y) for y in raster.y for x in raster.x], "EPSG:4326", UTM)
    result = run_algorithm(
        "predictfeatures",
        MODEL=model,
        INPUT=make_points(centres, id=range(len(centres))),
        OUTPUT=TEMPORARY,
    )
    np.testing.assert_allclose(
        read_column(result["OUTPUT"], "predicted"), raster.values.ravel(), atol=1e-4
    )


def test_long_format_rows_are_predicted_at_their_time_step(tmp_path):
    xy, values = make_scatter(30)
    long_format_layer = make_points(
        np.repeat(xy, 12, 0),
        v=(values[:, None] + 10 * np.arange(12)).ravel(),
        month=MONTH_ABBREVIATIONS * 30,
    )
    result = run_algorithm(
        "idw",
        INPUT=long_format_layer,
        FIELDS=["v"],
        TIME_FIELD="month",
        OUTPUT_MODEL=tmp_path / "m.json",
        OUTPUT=TEMPORARY,
    )
    assert read_raster(result["OUTPUT"]).names == list(MONTH_ABBREVIATIONS)
    prediction_result = run_algorithm(
        "predictfeatures",
        MODEL=tmp_path / "m.json",
        INPUT=make_points(xy[:3], month=[3, 12, None]),
        OUTPUT=TEMPORARY,
    )
    assert [row["predicted"] for row in read_rows(prediction_result["OUTPUT"])] == pytest.approx(
        [values[0] + 20, values[1] + 110, None]
    )
