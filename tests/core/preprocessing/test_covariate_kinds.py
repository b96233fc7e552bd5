"""The choice between a continuous and a categorical effect."""

from dataclasses import replace

import numpy as np
import pytest

from fuzzysurface.core.preprocessing.covariate_kinds import is_continuous_effect
from fuzzysurface.core.preprocessing.covariate_selection import CovariateSelection
from fuzzysurface.core.samples import Samples

SEEDS = range(10)


def make_samples(levels, effects, seed, band_count=1, quantity="any"):
    """Return samples whose first covariate has `effects`, beside a trend and a second covariate."""
    rng, count = np.random.default_rng(seed), 60
    xy, other = rng.uniform(0, 1000, (count, 2)), rng.normal(size=count)
    indices = rng.integers(len(levels), size=count)
    values = np.array(effects)[indices] + np.sin(xy[:, 0] / 300) + 5 * other
    values = values + rng.normal(0, 0.2, (band_count, count))
    if band_count > 1:
        values[rng.random(values.shape) < 0.3] = np.nan
    if quantity == "direction":
        values = 5 * (values - np.mean(effects)) % 360
    covariates = np.column_stack([np.array(levels)[indices], other])
    return Samples.from_arrays(xy, values, covariates, quantity, classes=[0])


@pytest.mark.parametrize("options", [{}, {"band_count": 80}, {"quantity": "direction"}])
@pytest.mark.parametrize(
    ("levels", "compute_effect"),
    [
        (np.arange(60, 141, 20), lambda levels: -0.1 * levels),
        (np.arange(100), lambda levels: 0.03 * levels),
        (np.arange(100), lambda levels: 4 * np.sin(levels / 30)),
    ],
)
def test_linear_and_smooth_effects_are_continuous(levels, compute_effect, options):
    for seed in SEEDS:
        assert is_continuous_effect(
            make_samples(levels, compute_effect(levels), seed, **options), 0
        )


@pytest.mark.parametrize("effect_std", [0, 2])
def test_arbitrary_and_absent_effects_are_categorical(effect_std):
    codes = [11, 21, 22, 23, 31, 41, 42, 52, 71, 81, 82, 90]
    for seed in SEEDS:
        effects = np.random.default_rng(100 + seed).normal(0, effect_std, len(codes))
        assert not is_continuous_effect(make_samples(codes, effects, seed), 0)


def test_two_levels_and_constant_values_are_categorical():
    assert not is_continuous_effect(make_samples([1, 2], [0, 9], 0), 0)
    samples = make_samples([1, 2, 3, 4], [1, 2, 3, 4], 0)
    assert not is_continuous_effect(replace(samples, values=0 * samples.values + 0.1), 0)


def test_fractional_values_are_continuous():
    assert is_continuous_effect(make_samples([1, 2.5, 3], [0, 0, 0], 0), 0)


def test_selection_changes_the_kind_of_undetermined_covariates_only():
    declared = make_samples(range(9), range(9), 0)
    first, second = declared.covariates
    undetermined = replace(declared, covariates=(replace(first, is_undetermined=True), second))
    assert CovariateSelection.fit(declared).categorical_indices == (0,)
    selection = CovariateSelection.fit(undetermined)
    assert (selection.continuous_indices, selection.categorical_indices) == ((0, 1), ())
    assert not any(covariate.is_categorical for covariate in selection.samples.covariates)
