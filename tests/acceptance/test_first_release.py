"""Backward compatibility with the model files, scripts and example models of release 0.1.0."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import release_models
from gis import TEMPORARY, LogFeedback, processing, read_raster, run_algorithm
from qgis.core import QgsProcessingModelAlgorithm
from session import ROOT

pytestmark = pytest.mark.slow

RELEASE_COMMIT = "436ad06"


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    """A directory with the source of release 0.1.0."""
    directory = tmp_path_factory.mktemp("release")
    archive = directory / "release.zip"
    if subprocess.run(["git", "archive", "-o", archive, RELEASE_COMMIT], cwd=ROOT).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"Commit {RELEASE_COMMIT} is missing"
        )
    shutil.unpack_archive(archive, directory)
    (directory / "bundled").symlink_to(ROOT / "bundled")
    return directory


@pytest.fixture(scope="module")
def model_directory(release_directory, tmp_path_factory):
    """A directory with the models that the release trains, and their predictions."""
    directory = tmp_path_factory.mktemp("models")
    subprocess.run(
        [sys.executable, release_models.__file__, release_directory / "scripts", directory],
        check=True,
    )
    return directory


@pytest.mark.parametrize("name", release_models.CASES)
def test_release_models_give_unchanged_predictions(model_directory, name):
    assert json.loads((model_directory / f"{name}.json").read_bytes())["version"] == 1
    expected, actual = (
        np.load(model_directory / f"{name}.npz"),
        release_models.predict_columns(name, model_directory),
    )
    assert list(actual) == list(expected)
    for column, values in actual.items():
        value_range = np.ptp(np.nan_to_num(expected[column]))
        np.testing.assert_allclose(
            values, expected[column], rtol=0, atol=1e-6 * value_range + 1e-12, err_msg=column
        )


def test_release_models_cover_format_1_features(model_directory):
    text = "".join(path.read_text(encoding="utf-8") for path in model_directory.glob("*.json"))
    gains = re.findall(r'"kind": "(\w+)"[^}]*"gain": ([\d.]+)', text)
    assert {kind for kind, gain in gains if float(gain) != 1} == {"log", "sqrt"}
    for fragment in (
        '"neighbours": 0, "adaptive": true',
        '"neighbours": 0, "adaptive": false',
        '"exact"',
    ):
        assert fragment in text


def test_release_manual_scripts_run(release_directory, country, tmp_path, monkeypatch, capsys):
    manual = (release_directory / "docs/python.md").read_text(encoding="utf-8")
    shutil.copy(country["stations"], tmp_path / "stations.gpkg")
    shutil.copy(country["dem"], tmp_path / "dem.tif")
    monkeypatch.chdir(tmp_path)
    qgis_script, core_script = re.findall(r"```python\n(.*?)```", manual, re.S)
    exec(qgis_script, {})
    assert 0 < float(capsys.readouterr().out) < 1
    assert read_raster(tmp_path / "tmean_error.tif").names == ["jan", "jul"]
    exec(core_script, {})
    assert 0.08 < float(capsys.readouterr().out.split("RMSE")[1]) < 0.15


@pytest.mark.parametrize("name", ["monthly", "soil", "train"])
def test_release_example_models_run(release_directory, country, name):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(next((release_directory / "ui/examples").glob(f"{name}*.model3"))))
    assert model.validate() == (True, [])
    field, covariates = ("lead", []) if name == "soil" else ("jan", [country["dem"]])
    inputs = {"points": country["stations"], "fields": [field], "limit": 80.5}
    inputs |= {"dem": country["dem"], "other": country["dem"], "zones": country["provinces"]}
    outputs = {
        definition.description(): definition.name()
        for definition in model.destinationParameterDefinitions()
    }
    results = processing.run(
        model, inputs | dict.fromkeys(outputs.values(), TEMPORARY), feedback=LogFeedback()
    )
    surface = read_raster(results[outputs["Concentration" if name == "soil" else "Surface"]])
    direct_result = run_algorithm(
        "auto", INPUT=country["stations"], FIELDS=[field], COVARIATES=covariates, OUTPUT=TEMPORARY
    )
    differences = np.abs(surface.values - read_raster(direct_result["OUTPUT"]).values)
    assert np.nanmean(differences) < 0.1 * np.nanstd(surface.values)
