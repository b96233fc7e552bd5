"""The `variogram` algorithm."""

import numpy as np
import pytest
from gis import (
    TEMPORARY,
    LogFeedback,
    make_points,
    processing,
    read_raster,
    read_rows,
    run_algorithm,
    run_expecting_error,
    run_surface,
)
from kriging_model import FIXED_VARIOGRAM
from qgis.core import (
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
)
from session import load_csv_points
from station_inputs import NOISY_VALUES, XY


def test_variogram_outputs_reproduce_default_kriging():
    layer = make_points(XY, v=NOISY_VALUES)
    outputs = run_algorithm("variogram", INPUT=layer, FIELDS=["v"], OUTPUT=TEMPORARY)
    directions = {row["direction"] for row in read_rows(outputs.pop("OUTPUT"))}
    assert directions == {"all", "0", "45", "90", "135"}
    np.testing.assert_allclose(
        run_surface("kriging", layer, **outputs), run_surface("kriging", layer), atol=1e-4
    )


def test_variogram_reports_transform_and_parameters_of_kriging(shared):
    inputs = {
        "INPUT": load_csv_points(shared / "data/meuse/meuse.csv", crs="EPSG:28992"),
        "FIELDS": ["zinc"],
    }
    outputs, log = run_algorithm("variogram", **inputs, OUTPUT=TEMPORARY), LogFeedback()
    run_algorithm("kriging", log, **inputs, FOLDS=0, PIXEL_SIZE=500, OUTPUT=TEMPORARY)
    assert outputs["TRANSFORM"] == "log"
    assert "log transform" in log.text
    assert f"nugget {outputs['NUGGET']:.4g}, partial sill {outputs['PARTIAL_SILL']:.4g}" in log.text
    rows = [row for row in read_rows(outputs["OUTPUT"]) if row["direction"] == "all"]
    assert {row["transform"] for row in rows} == {"log"}
    assert all(0.3 < row["semivariance"] / row["fitted"] < 3 for row in rows)
    assert run_algorithm("variogram", **inputs, TRANSFORM="none")["PARTIAL_SILL"] > 1e4


@pytest.mark.parametrize("covariate_names", [[], ["dist.tif"]])
def test_processing_model_passes_variogram_outputs_to_kriging(shared, tmp_path, covariate_names):
    inputs = {
        "INPUT": load_csv_points(shared / "data/meuse/meuse.csv", crs="EPSG:28992"),
        "FIELDS": ["zinc"],
        "COVARIATES": [str(shared / "data/meuse" / name) for name in covariate_names],
    }
    kriging_inputs = {**inputs, "FOLDS": 0, "PIXEL_SIZE": 100}
    output_path, source = str(tmp_path / "map.tif"), QgsProcessingModelChildParameterSource
    model, children = QgsProcessingModelAlgorithm("Variogram and kriging"), {}
    for name, values in (
        ("variogram", inputs),
        ("kriging", {**kriging_inputs, "OUTPUT": output_path}),
    ):
        child = children[name] = QgsProcessingModelChildAlgorithm(f"fuzzysurface:{name}")
        child.setChildId(name)
        for parameter, value in values.items():
            child.addParameterSources(parameter, [source.fromStaticValue(value)])
    for output in children["variogram"].algorithm().outputDefinitions():
        if not output.name().startswith("OUTPUT"):
            link = source.fromChildOutput("variogram", output.name())
            children["kriging"].addParameterSources(output.name(), [link])
    for child in children.values():
        model.addChildAlgorithm(child)
    processing.run(model, {})
    expected = read_raster(run_algorithm("kriging", **kriging_inputs, OUTPUT=TEMPORARY)["OUTPUT"])
    differences = np.abs(read_raster(output_path).values / expected.values - 1)
    # Only the cells at hot spots differ.
    assert np.all(np.nanpercentile(differences, [50, 99]) < [0.01, 0.05])


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"VARIOGRAM": "auto", "TREND_VARIANCE": 1}, "require a fixed variogram"),
        ({"COVARIATE_WEIGHTS": "0.1,0.2"}, "has 2 value(s)"),
        ({"COVARIATE_WEIGHTS": "high"}, "must be numbers"),
        ({"COVARIATE_WEIGHTS": "-1"}, "must be numbers"),
    ],
)
def test_kriging_refuses_invalid_further_terms(parameters, expected_text):
    layer = make_points(XY, v=NOISY_VALUES)
    parameters = {**FIXED_VARIOGRAM, **parameters}
    assert expected_text in run_expecting_error("kriging", INPUT=layer, FIELDS=["v"], **parameters)
