"""The `trendanalysis` algorithm."""

import pytest
from gis import ORIGIN, TEMPORARY, make_points, read_rows, run_algorithm
from station_inputs import NOISE, XY


def test_partial_slopes_equal_coefficients_of_linear_trend():
    east, north = (XY - ORIGIN).T
    elevations = 500 + 200 * NOISE
    layer = make_points(XY, v=0.002 * east - 0.001 * north - 0.0065 * elevations, elev=elevations)
    result = run_algorithm(
        "trendanalysis", INPUT=layer, FIELDS=["v"], COVARIATE_FIELDS=["elev"], OUTPUT=TEMPORARY
    )
    slopes = {row["input"]: row["partial_slope"] for row in read_rows(result["OUTPUT"])}
    assert slopes == pytest.approx({"x": 0.002, "y": -0.001, "elev": -0.0065})
