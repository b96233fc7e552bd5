"""Rule learning with the `FuzzyRules` estimator."""

import numpy as np
import pytest
from covariate_data import COVARIATES, NOISE, XY

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.methods.additive_rules.estimator import FuzzyRules
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites
from fuzzysurface.core.surface import Recipe


def fit_rules(values, covariates=COVARIATES, **settings):
    samples = Samples.from_arrays(XY, values, covariates, "any")
    return Recipe(FuzzyRules(**settings)).train(samples).surface.list_leaves()[0].model


def test_pure_noise_produces_few_rules():
    rule_counts = [len(fit_rules(np.roll(NOISE, shift)).conditions) for shift in range(6)]
    assert sum(rule_counts) <= 4


def test_linear_effect_produces_one_rule_and_extrapolates_linearly():
    model = fit_rules(10 * COVARIATES[:, 0] + 0.1 * NOISE, COVARIATES[:, :1])
    assert len(model.conditions) == 1
    assert model.predict(Sites(XY[:1], np.array([[3.0]]))).mean[0, 0] == pytest.approx(30, rel=0.02)


@pytest.mark.parametrize("max_rules", [1, 3])
def test_rule_count_is_limited_to_requested_maximum(max_rules):
    model = fit_rules(COVARIATES @ np.arange(1, 9) + 0.1 * NOISE, rules=max_rules)
    assert len(model.conditions) == max_rules
    assert max(map(len, model.conditions)) <= 3


def test_fit_without_covariates_equals_kriging():
    samples = Samples.from_arrays(XY, np.sin(XY[:, 0] / 2000) + 0.1 * NOISE)
    actual, expected = (
        Recipe(method).train(samples).surface.predict(Sites(XY + 50)).mean
        for method in (FuzzyRules(), Kriging())
    )
    np.testing.assert_allclose(actual, expected)
    with pytest.raises(InputError, match="need at least one covariate"):
        Recipe(FuzzyRules(krige_residuals=False)).train(samples)
