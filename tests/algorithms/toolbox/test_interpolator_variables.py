"""Several variables in one run give the same results as separate runs."""

import json

import numpy as np
import pytest
from gis import TEMPORARY, read_raster, read_rows, run_algorithm, run_expecting_error
from osgeo import gdal
from session import load_csv_points


@pytest.fixture(scope="module")
def jura(shared):
    return load_csv_points(shared / "data/jura/train.csv", crs="EPSG:21781")


@pytest.mark.slow
def test_each_variable_has_separate_scores_legend_unit_and_threshold(jura, tmp_path):
    def run_kriging(fields, unit, threshold):
        """Krige `fields`, and write the surface and report under a name derived from them."""
        name = "_".join(fields)
        return run_algorithm(
            "kriging",
            INPUT=jura,
            FIELDS=fields,
            UNIT=unit,
            THRESHOLD=threshold,
            PIXEL_SIZE=100,
            OUTPUT=tmp_path / f"{name}.tif",
            OUTPUT_PROBABILITY=TEMPORARY,
            OUTPUT_REPORT=tmp_path / f"{name}.html",
        )

    joint_result = run_kriging(["cd", "zn"], "ppm; mg/kg", "0,8; 100")
    single_results = [run_kriging(["cd"], "ppm", 0.8), run_kriging(["zn"], "mg/kg", 100)]
    for band, (field, single_result) in enumerate(zip(("cd", "zn"), single_results)):
        assert json.loads(joint_result["SCORES"])[field] == pytest.approx(
            {name: single_result[name] for name in ("RMSE", "MAE", "NSE", "R2")}
        )
        np.testing.assert_array_equal(
            read_raster(joint_result["OUTPUT_PROBABILITY"]).values[band],
            read_raster(single_result["OUTPUT_PROBABILITY"]).values[0],
        )
    assert joint_result["NSE"] == pytest.approx(
        (single_results[0]["NSE"] + single_results[1]["NSE"]) / 2
    )
    raster = gdal.Open(joint_result["OUTPUT"])
    assert [raster.GetRasterBand(n).GetUnitType() for n in (1, 2)] == ["ppm", "mg/kg"]
    assert (tmp_path / "cd_zn.qml").read_bytes() == (tmp_path / "cd.qml").read_bytes()
    report = (tmp_path / "cd_zn.html").read_text(encoding="utf-8")
    for caption in ("mean of cd", "mean of zn", "cd exceeds 0.8 ppm", "zn exceeds 100 mg/kg"):
        assert caption in report
    assert "<td>All</td>" not in report
    assert "THRESHOLD lists 3" in run_expecting_error(
        "idw", INPUT=jura, FIELDS=["cd", "zn"], THRESHOLD=[1, 2, 3]
    )


@pytest.mark.parametrize(
    ("algorithm", "extra_parameters"), [("compare", {}), ("sparsity", {"REPEATS": 2})]
)
def test_method_evaluation_scores_variables_independently(
    jura, algorithm, extra_parameters, tmp_path
):
    def compute_score_rows(fields):
        settings = {
            "METHODS": ["idw"],
            "OUTPUT_REPORT": tmp_path / "report.html",
            **extra_parameters,
        }
        output = run_algorithm(algorithm, INPUT=jura, FIELDS=fields, OUTPUT=TEMPORARY, **settings)[
            "OUTPUT"
        ]
        return [(row["variable"], row["method"], row["rmse"]) for row in read_rows(output)]

    assert compute_score_rows(["cd", "zn"]) == compute_score_rows(["cd"]) + compute_score_rows(
        ["zn"]
    )
