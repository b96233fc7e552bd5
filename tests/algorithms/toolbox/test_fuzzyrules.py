"""The `fuzzyrules` algorithm: rule recovery, the report, and export as text rules."""

import re
from pathlib import Path

import covariates
import numpy as np
import pytest
from gis import TEMPORARY, make_table, read_raster, read_rows, run_algorithm
from session import load_csv_points

from fuzzysurface.core.modelfile import SavedModel


@pytest.fixture
def meuse(shared):
    """The input parameters for Meuse zinc, with one continuous and one categorical covariate."""
    directory = shared / "data/meuse"
    return {
        "INPUT": load_csv_points(directory / "meuse.csv", crs="EPSG:28992"),
        "FIELDS": ["zinc"],
        "COVARIATES": [str(directory / "dist.tif")],
        "CLASS_COVARIATES": [str(directory / "ffreq.tif")],
    }


def test_true_rules_are_recovered_despite_irrelevant_covariates():
    fits = (covariates.fit_synthetic_rules(seed) for seed in range(4))
    assert sum(map(covariates.matches_true_rules, fits)) >= 3


def test_first_zinc_rule_uses_river_distance_or_flood_frequency(shared):
    first_rule_inputs = covariates.bootstrap_meuse_first_rules()
    assert sum(bool(names & {"dist", "ffreq"}) for names in first_rule_inputs) >= 9


def test_report_contains_rule_support_and_covariate_importance(meuse, tmp_path):
    result = run_algorithm("fuzzyrules", OUTPUT_REPORT=tmp_path / "r.html", **meuse)
    report = Path(result["OUTPUT_REPORT"]).read_text("utf-8")
    assert re.search(r"IF dist is \w+ \(\w+ about [\d.]+, fully at [\d.]+\).* THEN zinc is", report)
    for label in ("Support (% of the area)", "Firing strength of each rule", "RMSE increase (%)"):
        assert label in report
    assert report.index("<td>dist</td>") < report.index("<td>ffreq</td>")


def test_exported_rules_reproduce_raster(meuse, tmp_path):
    outputs = {"OUTPUT": TEMPORARY, "OUTPUT_MODEL": tmp_path / "m.json"}
    training = run_algorithm(
        "fuzzyrules", KRIGE_RESIDUALS=False, TRANSFORM="none", FOLDS=0, **meuse, **outputs
    )
    explanation = run_algorithm(
        "explainmodel", MODEL=training["OUTPUT_MODEL"], OUTPUT_TEXT=tmp_path / "rules.txt"
    )
    inference = run_algorithm(
        "fuzzyinference",
        RULES=Path(explanation["OUTPUT_TEXT"]).read_text("utf-8"),
        INPUTS=meuse["COVARIATES"] + meuse["CLASS_COVARIATES"],
        OUTPUT=TEMPORARY,
    )
    expected, actual = (
        read_raster(training["OUTPUT"]).values,
        read_raster(inference["OUTPUT"]).values,
    )
    # Outside the sampled range, the model extrapolates whereas the exported rules are constant.
    (distance_input,) = (
        SavedModel.load(training["OUTPUT_MODEL"]).surface.list_leaves()[0].model.inputs
    )
    distances = read_raster(meuse["COVARIATES"][0]).values
    in_range = (distances >= distance_input.low) & (distances <= distance_input.high)
    assert in_range.sum() > 2500
    np.testing.assert_allclose(actual[in_range], expected[in_range], rtol=1e-4)


def test_month_predictor_is_cyclic(tmp_path):
    month, noise = np.arange(240) % 12 + 1, np.random.default_rng(0).normal(0, 0.2, 240)
    table = make_table(v=5.0 * np.isin(month, (12, 1, 2)) + noise, month=month)
    parameters = {"FIELD": "v", "PREDICTORS": ["month"], "OUTPUT_MODEL": tmp_path / "m.json"}
    training = run_algorithm("traintable", INPUT=table, METHOD="fuzzyrules", **parameters)
    explanation = run_algorithm(
        "explainmodel", MODEL=training["OUTPUT_MODEL"], OUTPUT_RULES=TEMPORARY
    )
    rule, *_ = read_rows(explanation["OUTPUT_RULES"])
    assert rule["condition"] == "month is Dec or Jan or Feb"
    assert float(rule["outcome"].split()[2]) == pytest.approx(5, abs=0.1)
    assert training["RMSE"] < 0.25


@pytest.mark.parametrize("method", ["auto", "fuzzyrules"])
def test_zinc_extrapolation_stays_above_lower_bound(method, meuse):
    parameters = meuse | {"CLASS_COVARIATES": []}
    result = run_algorithm(method, FOLDS=0, OUTPUT=TEMPORARY, **parameters)
    # The sample minimum is 113 mg/kg.
    assert np.nanmin(read_raster(result["OUTPUT"]).values) > 35
