"""Residual correlation models for methods other than kriging."""

from dataclasses import replace

import numpy as np
import pytest
from simulation_data import VALUES, XY

from fuzzysurface.core.methods.fuzzy.takagi_sugeno import TakagiSugeno
from fuzzysurface.core.postprocessing.distance_variance import DistanceVariance
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.simulation.correlation_model import iter_correlation_models
from fuzzysurface.core.simulation.realisations import ConditionalSimulator
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe


def test_rules_with_categorical_effects_use_correlation_from_sample_spacing():
    soil = np.arange(40) % 3
    samples = Samples.from_arrays(XY, VALUES + 3 * soil, soil[:, None], "any", classes=[0])
    surface = Recipe(TakagiSugeno(clusters=2)).train(samples).surface
    sites = Sites(np.array([[50.0, 50], [51, 50]]), np.ones((2, 1)))
    realisations = ConditionalSimulator(surface, [0], 500, 0).simulate_at(sites, np.arange(2))[0]
    assert len(surface.list_leaves()) == 2
    assert realisations.std(axis=0) == pytest.approx(
        surface.predict(sites, True).std_error[0], rel=0.12
    )
    assert np.corrcoef(realisations.T)[0, 1] > 0.2


def test_near_exact_fit_with_close_samples_has_positive_variance():
    xy = np.random.default_rng(0).uniform(0, 10_000, (60, 2))
    xy[:3] = xy[3] + [[0.2, 0], [0, 0.2], [0.2, 0.2]]
    surface = (
        Recipe(TakagiSugeno()).train(Samples.from_arrays(xy, xy[:, 0] / 100, None, "any")).surface
    )
    rules, terms = surface.list_leaves()[0].model, np.array([[1e-8], [1], [2e9], [1], [0]])
    (correlation_model,) = iter_correlation_models(
        replace(surface, model=DistanceVariance(rules, Sites(xy), *terms))
    )
    assert correlation_model.model.predict(Sites(xy + 50), return_variance=True).variance.min() > 0
