"""Tests of the `simulate` algorithm."""

import numpy as np
import pytest
from gis import TEMPORARY, make_layer, read_raster, run_algorithm, run_expecting_error
from kriging_model import HALF_BOXES, MODEL_DIRECTORY, train_kriging_model

from fuzzysurface.core.raster import grid


@pytest.fixture(scope="module")
def kriging_result(tmp_path_factory):
    return train_kriging_model(tmp_path_factory.mktemp("kriging"))


def run_simulate(kriging_result, **parameters):
    return read_raster(
        run_algorithm(
            "simulate", MODEL=kriging_result["OUTPUT_MODEL"], OUTPUT=TEMPORARY, **parameters
        )["OUTPUT"]
    )


def test_realisations_depend_on_seed_but_not_on_tiling_or_mask(kriging_result, monkeypatch):
    unmasked = run_simulate(kriging_result, REALIZATIONS=3)
    assert unmasked.names == ["v_sim1", "v_sim2", "v_sim3"]
    monkeypatch.setattr(grid, "TILE_SIZE", 16)
    masked_values = run_simulate(
        kriging_result, REALIZATIONS=3, MASK=make_layer("Polygon", HALF_BOXES[:1], id=[1])
    ).values
    np.testing.assert_allclose(masked_values[..., :20], unmasked.values[..., :20], atol=1e-3)
    assert np.isnan(masked_values[..., 20:]).all()
    assert (
        np.abs(run_simulate(kriging_result, REALIZATIONS=3, SEED=1).values - unmasked.values).mean()
        > 0.5
    )


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"BANDS": "lead"}, "no band 'lead'. Its bands are v"),
        ({"MODEL": MODEL_DIRECTORY / "table.json"}, "trained on a table"),
        ({"MODEL": MODEL_DIRECTORY / "idw_nearest.json", "REALIZATIONS": 9000}, "limit is 10,0"),
    ],
)
def test_invalid_parameters_are_rejected(kriging_result, overrides, expected_message):
    parameters = {"MODEL": kriging_result["OUTPUT_MODEL"], "OUTPUT": TEMPORARY}
    assert expected_message in run_expecting_error("simulate", **parameters | overrides)
