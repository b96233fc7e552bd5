"""Defuzzification, compared with scikit-fuzzy and analytical results."""

import numpy as np
import pytest
from fuzzy_systems import MEMBERSHIP_SHAPES
from skfuzzy import defuzz

from fuzzysurface.core.fuzzy_inference.defuzzification import ConsequentSet, Defuzzifier
from fuzzysurface.core.fuzzy_inference.membership import evaluate_membership
from fuzzysurface.core.fuzzy_inference.system import (
    FuzzySet,
    InferenceMethods,
)

AGGREGATIONS = {"max": np.maximum, "sum": np.add, "probor": lambda a, b: 1 - (1 - a) * (1 - b)}


@pytest.mark.parametrize("method", ["centroid", "bisector", "mom", "som", "lom"])
@pytest.mark.parametrize("implication", ["min", "prod"])
@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_defuzzifier_matches_scikit_fuzzy(method, implication, aggregation):
    rng, y = np.random.default_rng(1), np.linspace(0, 10, 4001)
    fuzzy_sets = [
        FuzzySet(shape, MEMBERSHIP_SHAPES[shape](centre, 1.0))
        for shape, centre in [("trimf", 2), ("pimf", 5)]
    ]
    fuzzy_sets += [FuzzySet("gaussmf", (0.3, 8)), FuzzySet("trapmf", (8, 9, 10, 10)), fuzzy_sets[0]]
    strengths = rng.uniform(0, 1, (5, 6)) ** np.array([1, 1, 1, 3, 8, 20])
    strengths[:, 0] = 0.5, 0, 0, 0.5, 0
    methods = InferenceMethods("min", "max", implication, aggregation, method)
    outputs = Defuzzifier([ConsequentSet(fuzzy_set) for fuzzy_set in fuzzy_sets], (0, 10), methods)(
        list(strengths)
    )
    for actual, levels in zip(outputs, strengths.T):
        aggregated = np.zeros(len(y))
        for fuzzy_set, level in zip(fuzzy_sets, levels):
            curve = evaluate_membership(fuzzy_set, y)
            aggregated = AGGREGATIONS[aggregation](
                aggregated, np.minimum(curve, level) if implication == "min" else curve * level
            )
        expected = defuzz(y, (aggregated / aggregated.max()).round(12), method)
        assert actual == pytest.approx(expected, abs=1e-2)


def test_centroid_weights_narrow_sets_by_area():
    fuzzy_sets = [FuzzySet("trimf", (10, 10.01, 10.02)), FuzzySet("gaussmf", (0.004, 900))]
    areas = np.array([0.01, 0.004 * np.sqrt(2 * np.pi)])
    actual = Defuzzifier(
        [ConsequentSet(fuzzy_set) for fuzzy_set in fuzzy_sets], (0, 1000), InferenceMethods()
    )([np.ones(1)] * 2)
    assert actual[0] == pytest.approx(areas @ (10.01, 900) / areas.sum(), abs=0.5)
