"""Comparison with gstat's predictions of Meuse lead, for models with fixed parameters."""

import numpy as np
from gis import TEMPORARY, read_raster, run_algorithm
from session import load_csv_points

_VARIOGRAM = {"NUGGET": 2000, "PARTIAL_SILL": 12000, "RANGE": 900}
# The keys are the column names of the reference file.
KRIGING_MODELS = {
    **{
        family: {"VARIOGRAM": family, **_VARIOGRAM}
        for family in ("spherical", "exponential", "gaussian")
    },
    "anisotropic": {"VARIOGRAM": "exponential", "ANGLE": 40, "RATIO": 0.5, **_VARIOGRAM},
    "nearest16": {"VARIOGRAM": "spherical", "NEIGHBORS": 16, **_VARIOGRAM},
    "linear_trend": {"VARIOGRAM": "exponential", "TREND": "linear", **_VARIOGRAM},
}
IDW_MODELS = {"idw": {"POWER": 2}, "idw_nearest12": {"POWER": 2.5, "NEIGHBORS": 12}}
_MODELS = KRIGING_MODELS | IDW_MODELS
_LEAD_RANGE = 654 - 37


def assert_matches_gstat(shared, algorithm_id, model_name):
    """Check the predictions and standard errors of `model_name` to 1e-6 of the data range."""
    reference = np.genfromtxt(shared / "reference/meuse_lead_gstat.csv", delimiter=",", names=True)
    assert {column.removesuffix("_se") for column in reference.dtype.names[2:]} == set(_MODELS)
    result = run_algorithm(
        algorithm_id,
        INPUT=load_csv_points(shared / "data/meuse/meuse.csv", crs="EPSG:28992"),
        FIELDS=["lead"],
        EXTENT="178600,181400,329700,333700 [EPSG:28992]",
        PIXEL_SIZE=100,
        OUTPUT=TEMPORARY,
        OUTPUT_ERROR=TEMPORARY,
        **_MODELS[model_name],
    )
    for column, output in ((model_name, "OUTPUT"), (f"{model_name}_se", "OUTPUT_ERROR")):
        if column in reference.dtype.names:
            actual = read_raster(result[output]).values.ravel()
            max_difference = np.abs(actual - reference[column]).max()
            assert max_difference < 1e-6 * _LEAD_RANGE, f"{column} differs by {max_difference:g}"
