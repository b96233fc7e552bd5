"""Accuracy and input validation that are common to the fuzzy estimators."""

import numpy as np
import pytest

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.methods.fuzzy.anfis import Anfis
from fuzzysurface.core.methods.fuzzy.genetic import (
    FuzzyGenetic,
)
from fuzzysurface.core.methods.fuzzy.neural import FuzzyNeural
from fuzzysurface.core.methods.fuzzy.takagi_sugeno import TakagiSugeno
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites

FUNCTIONS = {
    "waves": lambda x, y: np.sin(2 * x) + np.cos(1.5 * y) + 0.3 * x * y,
    "hill": lambda x, y: 2 * np.exp(-((x - 0.4) ** 2 + (y + 0.3) ** 2) / 0.5) + 0.5 * x,
}


def compute_relative_error(method, function):
    rng = np.random.default_rng(0)
    xy, test_xy = rng.uniform(-1.5, 1.5, (400, 2)), rng.uniform(-1.4, 1.4, (500, 2))
    model = method.fit(Samples.from_arrays(xy, function(*xy.T)), Progress()).model
    return np.std(model.predict(Sites(test_xy)).mean[0] - function(*test_xy.T)) / np.std(
        function(*test_xy.T)
    )


@pytest.mark.slow
@pytest.mark.parametrize("function_name", FUNCTIONS)
@pytest.mark.parametrize(
    ("method", "max_error"),
    [
        (TakagiSugeno(), 0.02),
        (TakagiSugeno(clustering="gustafson_kessel"), 0.02),
        (Anfis("grid"), 0.02),
        (Anfis("subtractive"), 0.02),
        (Anfis("fcm"), 0.02),
        (FuzzyGenetic(generations=60), 0.02),
        (FuzzyGenetic("8", 200, max_stall_generations=0, consequent="constant"), 0.15),
        (FuzzyNeural(), 0.2),
    ],
    ids=repr,
)
def test_estimator_recovers_smooth_function(method, max_error, function_name):
    assert compute_relative_error(method, FUNCTIONS[function_name]) < max_error


@pytest.mark.parametrize("function_name", FUNCTIONS)
@pytest.mark.parametrize(
    ("fixed", "trained"),
    [
        (Anfis("grid", "3", epochs=0), Anfis("grid", "3")),
        (Anfis("subtractive", radius=0.6, epochs=0), Anfis("subtractive", radius=0.6)),
        (Anfis("fcm", clusters=6, epochs=0), Anfis("fcm", clusters=6)),
        (FuzzyGenetic("3", 0), FuzzyGenetic("3", 200)),
        (
            FuzzyGenetic("4", 0, consequent="constant"),
            FuzzyGenetic("4", 200, consequent="constant"),
        ),
    ],
    ids=repr,
)
def test_trained_memberships_outperform_fixed_memberships(fixed, trained, function_name):
    assert compute_relative_error(
        trained, FUNCTIONS[function_name]
    ) < 0.75 * compute_relative_error(fixed, FUNCTIONS[function_name])


@pytest.mark.parametrize("method", [Anfis, FuzzyGenetic])
def test_excessive_rule_count_raises_error_with_valid_suggestion(method):
    rng = np.random.default_rng(0)
    samples = Samples.from_arrays(rng.random((40, 2)), rng.random(40), rng.random((40, 10)))
    with pytest.raises(InputError, match=r"531,441 rules.* Try ([\d-]+),") as exc_info:
        method(memberships="3").fit(samples, Progress())
    suggested = str(exc_info.value).split("Try ")[1].split(",")[0]
    assert np.isfinite(
        Anfis(memberships=suggested, epochs=0).fit(samples, Progress()).held_out.mean
    ).all()
