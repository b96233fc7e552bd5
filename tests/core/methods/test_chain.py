"""Composition of a trend method with a residual method."""

from itertools import product

import numpy as np
import pytest

from fuzzysurface.core.catalogue import METHODS
from fuzzysurface.core.frame import Frame
from fuzzysurface.core.methods.chain import Chain
from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe


@pytest.mark.parametrize(
    ("trend_method", "residual_method"),
    list(product(["kriging", "anfis", "fuzzyneural"], ["idw", "kriging", "takagisugeno"])),
)
def test_chain_of_trend_and_residual_methods_predicts_after_save_and_load(
    trend_method, residual_method, tmp_path
):
    rng = np.random.default_rng(0)
    xy, elevation = rng.uniform(0, 1000, (90, 2)), rng.uniform(0, 900, (90, 1))
    values = np.sin(xy[:, 0] / 200) - elevation[:, 0] / 150 + rng.normal(0, 0.1, 90)
    recipe = Recipe(Chain(METHODS[trend_method](), METHODS[residual_method]()))
    surface = recipe.train(Samples.from_arrays(xy[:70], values[:70], elevation[:70])).surface
    SavedModel(surface, Frame()).save(tmp_path / "chain.json")
    prediction = SavedModel.load(tmp_path / "chain.json").surface.predict(
        Sites(xy[70:], elevation[70:]), True
    )
    assert np.sqrt(np.mean((prediction.mean - values[70:]) ** 2)) < 0.3 * values.std()
    assert 0 < prediction.std_error.min() <= prediction.std_error.max() < values.std()
