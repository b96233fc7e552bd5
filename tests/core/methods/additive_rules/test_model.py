"""Predictions and rule text of an additive rule model."""

import numpy as np

from fuzzysurface.core.data.variables import CATEGORICAL, Covariate
from fuzzysurface.core.methods.additive_rules.conditions import CategoryCondition, RampCondition
from fuzzysurface.core.methods.additive_rules.model import AdditiveRules
from fuzzysurface.core.model.rule_text import RuleFormatter, ScaledInput
from fuzzysurface.core.sites import Sites

SINGLE_RULE_MODEL = AdditiveRules(
    (ScaledInput("dist", 500, 250, 0, 1000),),
    ((RampCondition(0, 300, 100), CategoryCondition(1, (1.0,), (2.0, 3.0), 0.25)),),
    np.log([200.0]),
    np.log([[2.1]]),
    np.array([[-0.001]]),
    (CategoryCondition(1, (1.0, 2.0, 3.0), (), 0.0),),
    np.array([[0.5]]),
)
RULE_COVARIATES = {
    "continuous": (Covariate("dist"),),
    "categorical": (Covariate("flooding", CATEGORICAL),),
}


def test_prediction_matches_reference_values():
    table = np.array([[50, 1], [200, 1], [400, 1], [50, 2], [50, 9], [1500, 1.0]])
    actual = SINGLE_RULE_MODEL.predict(
        Sites(np.zeros((6, 2)), table).select_covariates([0], [1]), return_variance=True
    )
    expected = 200 * np.array([2.1, 2.1**0.5, 1, 1, 2.1**0.25, np.exp(-0.5)])
    np.testing.assert_allclose(np.exp(actual.mean[0]), expected)
    assert actual.variance[0].tolist() == [0, 0, 0, 0, 0.5, 0]


def test_rule_text_states_conditions_and_effect():
    (rule,) = SINGLE_RULE_MODEL.extract_rules(
        RuleFormatter("zinc", "mg/kg", transform="log", **RULE_COVARIATES)
    ).rules
    assert str(rule) == (
        "IF dist is low (under about 200, fully at 100) AND flooding is class 1 "
        "THEN zinc is 2.1 times higher"
    )


def test_effect_on_percentage_variable_is_in_percentage_points():
    (rule,) = SINGLE_RULE_MODEL.extract_rules(RuleFormatter("clay", "%", **RULE_COVARIATES)).rules
    assert rule.consequent == "clay is 0.742 percentage points higher"
