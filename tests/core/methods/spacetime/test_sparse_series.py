"""The selection of sparse series, and the treatment of their censored values."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from fuzzysurface.core.data.bands import Band
from fuzzysurface.core.data.measurements import LEFT_CENSORED, RIGHT_CENSORED
from fuzzysurface.core.data.time_axis import DATE, Time
from fuzzysurface.core.data.variables import Variable
from fuzzysurface.core.methods.idw import Idw
from fuzzysurface.core.methods.kriging.estimator import Kriging
from fuzzysurface.core.methods.spacetime import sparse_series
from fuzzysurface.core.methods.stacking import Auto
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites


def make_series(well_count, step_count, days_per_step=91):
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, 100, (well_count, 2))
    values = 5 + xy[:, 0] / 30 + rng.normal(0, 0.3, (step_count, well_count))
    times = [Time(DATE, str(n), 2020 + n * days_per_step / 365) for n in range(step_count)]
    bands = tuple(Band(time.label, Variable("v", "amount", minimum=0), time) for time in times)
    return Samples(Sites(xy), values, bands)


def fit_series(samples):
    return sparse_series.SparseSeriesKriging().fit(samples, Progress())


@pytest.mark.parametrize(
    ("well_count", "step_count", "days_per_step", "expected"),
    [
        (12, 8, 91, True),
        (60, 3, 182, True),
        (12, 24, 30, True),
        (40, 12, 30, False),
        (40, 30, 1, False),
        (60, 40, 91, False),
        (150, 4, 91, False),
        (12, 2, 91, False),
        (4, 8, 91, False),
    ],
)
def test_selection_by_size_and_interval(well_count, step_count, days_per_step, expected):
    samples = make_series(well_count, step_count, days_per_step)
    assert sparse_series.is_sparse_series(samples) is expected


@pytest.mark.parametrize(("days_per_step", "expected"), [(1, False), (91, True)])
def test_zeros_exclude_only_frequent_series(days_per_step, expected):
    samples = make_series(12, 8, days_per_step)
    samples.values[:2] = 0
    assert sparse_series.is_sparse_series(samples) is expected


def test_only_auto_and_fitted_kriging_are_replaced():
    samples = make_series(12, 8)
    assert sparse_series.select_sparse_estimator(Auto(seed=3), samples).seed == 3
    assert sparse_series.select_sparse_estimator(Kriging("matern"), samples).family == "matern"
    for method in (Idw(), Kriging("linear"), Kriging(neighbours=6)):
        assert sparse_series.select_sparse_estimator(method, samples) is None


def test_fit_is_independent_of_row_order_and_units():
    samples, order = make_series(12, 8), np.random.default_rng(1).permutation(12)
    samples.values[2, :5] = np.nan
    changed = replace(samples, values=1000 * samples.values + 7).take(order)
    expected, actual = fit_series(samples).held_out, fit_series(changed).held_out
    assert (np.isfinite(expected.mean) == np.isfinite(samples.values)).all()
    assert_allclose(actual.mean, 1000 * expected.mean[:, order] + 7, rtol=1e-5)
    assert_allclose(actual.std_error, 1000 * expected.std_error[:, order], rtol=1e-4)


@pytest.mark.parametrize("sign", [LEFT_CENSORED, RIGHT_CENSORED])
def test_single_censored_value_has_truncated_normal_moments(sign):
    model = fit_series(make_series(12, 8)).model
    held_out, censoring = model.predict_leave_one_out(), np.zeros(96, int)
    censoring[0], limit = sign, model.values[0] + 0.2
    bounds = np.array([limit - 0.4, limit] if sign == LEFT_CENSORED else [limit, np.inf])
    mean, std = held_out.mean[0], held_out.std_error[0]
    # scipy.stats.truncnorm needs a complex exponential, which Wine's C runtime lacks.
    probabilities = np.linspace(*norm.cdf(bounds, mean, std), 100_001)[1::2]
    quantiles = norm.ppf(probabilities, mean, std)
    expected = quantiles.mean(), quantiles.var()
    conditioned = sparse_series.condition_on_censoring(model, censoring, model.values + 0.2)
    well = Sites(model.observation_sites.positions[:1])
    prediction = conditioned.predict(well, return_variance=True)
    assert_allclose([prediction.mean[0, 0], prediction.variance[0, 0]], expected, rtol=0.005)
