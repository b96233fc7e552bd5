"""Forecasts of one series, as climatology plus an anomaly that is predicted from recent values.

Each lead time has a separate ensemble of climatology, persistence, ridge regressions and fuzzy
rules. The members are weighted by their cross-validation error on contiguous time blocks.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.bands import Band
from ..data.quantity_inference import reinfer_variable
from ..data.variables import MONTH, Covariate, Variable
from ..errors import InputError
from ..numerics.arrays import Array
from ..parsing.time_steps import TimeSteps
from ..postprocessing.calibration import HeldOutPredictions, fit_distribution
from ..postprocessing.distribution import PredictiveDistribution
from ..progress import Progress, check_cancelled
from ..samples import Samples
from ..sites import Sites
from ..surface import Recipe, TrainingResult
from .baselines import compute_monthly_means, find_last_valid_indices
from .climatology import Climatology, SeasonalHarmonics, build_harmonic_basis

DEFAULT_LAG_COUNT = 3
# In steps. Exponentially weighted moving averages (EWMA) of the anomalies follow slow changes.
EWMA_TIME_CONSTANTS = (4, 16, 64)
# Penalties per row. With one input, they shrink the slope to 100%, 80% and 50%.
RIDGE_PENALTIES = (1e-4, 0.25, 1.0)
FOLD_COUNT = 3
# The model for a lead time needs this many pairs of values that are the lead time apart.
MIN_TRAINING_PAIRS = 18
# The fuzzy rules are dropped if their ensemble weight is lower than this.
MIN_RULE_WEIGHT = 0.1
# The indices of the first two members of every ensemble.
CLIMATOLOGY_INDEX, PERSISTENCE_INDEX = 0, 1


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """A target field and its predictors at each of `steps`, with NaN for missing values."""

    variable: Variable
    steps: TimeSteps
    values: Array
    predictors: dict[str, Array]
    lag_count: int = DEFAULT_LAG_COUNT

    @property
    def observed_indices(self) -> Array:
        return np.flatnonzero(np.isfinite(self.values))

    def find_origins(self, lead_time: int) -> Array:
        """Return the steps that have a value and another value `lead_time` steps later."""
        return np.flatnonzero(np.isfinite(self.values[:-lead_time] + self.values[lead_time:]))


@dataclass(frozen=True, eq=False)
class ForecastFeatures:
    """The predictors at each step, as anomalies from the climatology of the training steps."""

    series: TimeSeries
    climatology: Climatology
    monthly_means: Array
    anomaly_features: Array  # (steps, columns): the anomaly, its EWMAs, the predictors' anomalies

    @classmethod
    def fit(
        cls, series: TimeSeries, harmonics: list[SeasonalHarmonics], training_mask: Array
    ) -> ForecastFeatures:
        """Fit on the steps in `training_mask`. `harmonics` lists the target, then predictors."""
        # Imported here because scipy.signal loads scipy.stats, which would slow every other run.
        from scipy.signal import lfilter

        columns, climatologies = [], []
        for values, selection in zip((series.values, *series.predictors.values()), harmonics):
            check_cancelled()
            training = np.where(training_mask, values, np.nan)
            climatologies.append(selection.fit_climatology(training))
            anomalies = climatologies[-1].to_anomalies(values)
            anomalies = _fill_forward_with_decay(anomalies, training_mask)
            columns.append(anomalies if np.isfinite(training).any() else 0 * anomalies)
        ewmas = [lfilter([1 / tau], [1, 1 / tau - 1], columns[0]) for tau in EWMA_TIME_CONSTANTS]
        training = np.where(training_mask, series.values, np.nan)
        monthly_means = compute_monthly_means(training, series.steps.months)
        features = np.column_stack([columns[0], *ewmas, *columns[1:]])
        return cls(series, climatologies[0], monthly_means, features)

    def build_inputs(self, origins: Array) -> Array:
        """Return (origins, lags + EWMAs + predictors), using no data after each row's origin."""
        steps = origins[:, None] - np.arange(self.series.lag_count)
        lagged = np.where(steps >= 0, self.anomaly_features[np.maximum(steps, 0), 0], 0)
        return np.hstack([lagged, self.anomaly_features[origins, 1:]])

    def build_unsmoothed_inputs(self, origins: Array) -> Array:
        """Return `build_inputs` without the EWMAs, for models that cannot constrain their sign."""
        ewma_columns = self.series.lag_count + np.arange(len(EWMA_TIME_CONSTANTS))
        return np.delete(self.build_inputs(origins), ewma_columns, axis=1)

    def compute_anomalies(self, steps: Array) -> Array:
        return self.climatology.to_anomalies(self.series.values[steps], steps)

    def predict_linear_members(
        self, training_origins: Array, origins: Array, lead_time: int
    ) -> Array:
        """Return the forecasts (members, origins) of the linear ensemble members.

        In order: monthly climatology, persistence, harmonic climatology, persistence of the anomaly
        and its EWMAs at full and half weight, and ridge regressions fitted to `training_origins`.
        """
        x, x_test = self.build_inputs(training_origins), self.build_inputs(origins)
        y, lag_count = self.compute_anomalies(training_origins + lead_time), self.series.lag_count
        ewma_columns = range(lag_count, lag_count + len(EWMA_TIME_CONSTANTS))
        persisted = x_test[:, [0, *ewma_columns]].T
        members = [np.zeros(len(origins)), *persisted, *persisted / 2]
        centre, scale = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
        x, x_test = (x - centre) / scale, (x_test - centre) / scale
        gram, moments = x.T @ x / len(x), (y - y.mean()) @ x / len(x)
        for columns in _list_input_subsets(lag_count, x.shape[1]):
            for penalty in RIDGE_PENALTIES:
                penalised = gram + penalty * np.eye(len(gram))
                slopes = _solve_slopes(penalised, moments, columns, ewma_columns)
                members.append(y.mean() + x_test @ slopes)
        targets = origins + lead_time
        forecasts = self.climatology.to_values(np.array(members), targets)
        return np.vstack([self.monthly_means[targets], self.series.values[origins], forecasts])

    def build_samples(self, origins: Array, lead_time: int, include_month: bool) -> Samples:
        """Return the samples for the fuzzy rules. `include_month` adds the target's month."""
        series, name = self.series, self.series.variable.name
        names = [f"{name} anomaly, {lag} before" for lag in range(series.lag_count)]
        names[0] = f"latest {name} anomaly"
        names += [f"latest {predictor} anomaly" for predictor in series.predictors]
        covariates = tuple(map(Covariate, names))
        x = self.build_unsmoothed_inputs(origins)
        if include_month and series.steps.months is not None:
            x = np.column_stack([x, series.steps.months[origins + lead_time]])
            covariates += (Covariate("month", MONTH),)
        target = Variable(f"{name} anomaly at step {lead_time}", unit=series.variable.unit)
        band = Band(target.name, target, None, target.name)
        sites = Sites(np.zeros((len(x), 0)), x)
        anomalies = self.compute_anomalies(origins + lead_time)
        return Samples(sites, anomalies[None], (band,), covariates)


@dataclass(frozen=True, eq=False)
class ForecastErrorModel:
    variance: float  # at a relative scale of 1
    distribution: PredictiveDistribution

    def compute_estimates(self, mean: Array, relative_scale: Array) -> Array:
        """Return the mean, the 90% interval's bounds and the standard error, as (4, forecasts)."""
        mean, variance = mean.copy(), self.variance * relative_scale**2
        self.distribution.calibrate(mean, variance)
        std_error = np.sqrt(variance)
        bounds = [self.distribution.compute_quantile(mean, std_error, p) for p in (0.05, 0.95)]
        return np.array([mean, *bounds, std_error])


@dataclass(frozen=True, eq=False)
class LeadTimeModel:
    features: ForecastFeatures
    lead_time: int
    training_origins: Array
    include_month: bool
    weights: Array  # of the linear members
    rule_model: TrainingResult | None
    rule_weight: float
    error_models: tuple[ForecastErrorModel, ...]  # in the order of the results of `predict`

    @property
    def summary(self) -> str:
        prefix = f"Step {self.lead_time}: the rules"
        if self.rule_model is None:
            return f"{prefix} did not improve the forecast, and are excluded."
        return f"{prefix} have a weight of {self.rule_weight:.0%}. {self.rule_model.fit.summary}."

    def predict(self, origins: Array) -> tuple[Array, ...]:
        """Return the estimates (4, origins) of monthly climatology, persistence and ensemble."""
        features, lead_time = self.features, self.lead_time
        members = features.predict_linear_members(self.training_origins, origins, lead_time)
        ensemble = self.weights @ members
        if self.rule_model is not None:
            rule_forecast = _predict_with_rules(
                self.rule_model, features, origins, lead_time, self.include_month
            )
            ensemble += self.rule_weight * (rule_forecast - ensemble)
        scale = features.climatology.relative_scale[origins + lead_time]
        means = members[CLIMATOLOGY_INDEX], members[PERSISTENCE_INDEX], ensemble
        pairs = zip(self.error_models, means)
        return tuple(model.compute_estimates(mean, scale) for model, mean in pairs)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """The state that all lead times share, fitted to the steps up to `last_training_step`."""

    recipe: Recipe
    last_training_step: int
    harmonics: list[SeasonalHarmonics]
    features: ForecastFeatures
    variable: Variable

    @classmethod
    def fit(cls, recipe: Recipe, series: TimeSeries, last_training_step: int) -> Forecaster:
        """Select the harmonics, fit the climatologies and infer the variable's type."""
        mask, cycles = np.arange(len(series.values)) <= last_training_step, series.steps.cycles
        basis = build_harmonic_basis(cycles, len(mask))
        harmonics = [
            SeasonalHarmonics.from_values(np.where(mask, values, np.nan), cycles, basis)
            for values in (series.values, *series.predictors.values())
        ]
        end = last_training_step + 1
        variable = reinfer_variable(series.variable, series.values[:end], np.zeros((end, 0)))
        features = ForecastFeatures.fit(series, harmonics, mask)
        return cls(recipe, last_training_step, harmonics, features, variable)

    @property
    def bounds(self) -> PredictiveDistribution:
        variable, low, high = self.variable, self.recipe.minimum, self.recipe.maximum
        return PredictiveDistribution(
            variable.minimum if low is None else low, variable.maximum if high is None else high
        )

    def train(self, lead_time: int, progress: Progress) -> LeadTimeModel:
        """Fit the ensemble for `lead_time`, with weights from cross-validation on time blocks."""
        series = self.features.series
        origins = find_training_origins(series, self.last_training_step, lead_time)
        targets, cycles = origins + lead_time, series.steps.cycles
        # With fewer than FOLD_COUNT years, a rule on the month would fit a single weather event.
        use_month = bool(cycles and np.ptp(cycles[0][targets]) >= FOLD_COUNT)
        *fold_steps, final_step = progress.split(FOLD_COUNT + 1)
        linear_forecasts, rule_forecasts = [], []
        for block, step in zip(np.array_split(origins, FOLD_COUNT), fold_steps):
            training_mask = np.arange(len(series.values)) <= self.last_training_step
            training_mask[block + lead_time] = False
            features = ForecastFeatures.fit(series, self.harmonics, training_mask)
            training = np.setdiff1d(origins, block)
            linear_forecasts.append(features.predict_linear_members(training, block, lead_time))
            samples = features.build_samples(training, lead_time, use_month)
            rules = self._fit_rule_model(samples, step)
            rule_forecasts.append(_predict_with_rules(rules, features, block, lead_time, use_month))
        observed, scale = series.values[targets], self.features.climatology.relative_scale[targets]
        members = np.hstack(linear_forecasts)
        weights = _compute_ensemble_weights((members - observed) / scale)
        forecasts = np.array([weights @ members, np.concatenate(rule_forecasts)])
        rule_weight = float(_compute_ensemble_weights((forecasts - observed) / scale)[1])
        rules = None
        if rule_weight >= MIN_RULE_WEIGHT:
            samples = self.features.build_samples(origins, lead_time, use_month)
            rules = self._fit_rule_model(samples, final_step)
        rule_weight = 0.0 if rules is None else rule_weight
        final_step.update(1)
        ensemble = (1 - rule_weight) * forecasts[0] + rule_weight * forecasts[1]
        means = members[CLIMATOLOGY_INDEX], members[PERSISTENCE_INDEX], ensemble
        error_models = tuple(self._fit_error_model(observed, mean, scale) for mean in means)
        return LeadTimeModel(
            self.features, lead_time, origins, use_month, weights, rules, rule_weight, error_models
        )

    def _fit_rule_model(self, samples: Samples, progress: Progress) -> TrainingResult | None:
        """Fit rules without bounds or outlier exclusion, as large anomalies are valid data.

        Return None if the target or all inputs are constant.
        """
        if not (np.ptp(samples.values) and np.ptp(samples.sites.covariates, axis=0).any()):
            return None
        return Recipe(self.recipe.method, "none", keep_suspects=True).train(samples, progress)

    def _fit_error_model(
        self, observed: Array, mean: Array, relative_scale: Array
    ) -> ForecastErrorModel:
        variance = float(np.mean(((self.bounds.clip(mean) - observed) / relative_scale) ** 2))
        ones = np.ones(len(mean))
        held_out = HeldOutPredictions(observed, mean, variance * relative_scale**2, ones, 0 * ones)
        distribution = fit_distribution(self.bounds, held_out, self.variable.is_nonnegative)
        return ForecastErrorModel(variance, distribution)


def find_training_origins(series: TimeSeries, last_training_step: int, lead_time: int) -> Array:
    """Return the origins whose target is a training step. Raise InputError if too few exist."""
    origins = series.find_origins(lead_time)
    origins = origins[origins + lead_time <= last_training_step]
    if len(origins) < MIN_TRAINING_PAIRS:
        raise InputError(
            f"Field '{series.variable.name}' has {len(origins)} training value(s) with another "
            f"{lead_time} step(s) later, where a step is {series.steps.step_label}; a forecast "
            f"needs {MIN_TRAINING_PAIRS}. Reduce 'Steps to forecast' (HORIZON) or the test "
            "fraction, or use a longer series."
        )
    return origins


def _predict_with_rules(
    rule_model: TrainingResult | None,
    features: ForecastFeatures,
    origins: Array,
    lead_time: int,
    include_month: bool,
) -> Array:
    sites = features.build_samples(origins, lead_time, include_month).sites
    anomalies = (
        np.zeros(len(origins)) if rule_model is None else rule_model.surface.predict(sites).mean[0]
    )
    return features.climatology.to_values(anomalies, origins + lead_time)


def _fill_forward_with_decay(anomalies: Array, training_mask: Array) -> Array:
    """Fill gaps with the last anomaly times r^k, after k steps with lag-1 autocorrelation r."""
    latest = find_last_valid_indices(anomalies)
    decay = _compute_autocorrelation(np.where(training_mask, anomalies, np.nan))
    return np.nan_to_num(anomalies[latest]) * decay ** (np.arange(len(latest)) - latest)


def _compute_autocorrelation(values: Array) -> float:
    """Return the lag-1 autocorrelation about zero, clipped to [0, 1]."""
    paired = np.isfinite(values[:-1] + values[1:])
    before, after = values[:-1][paired], values[1:][paired]
    sum_of_squares = (before @ before + after @ after) / 2
    return float(np.clip(before @ after / sum_of_squares, 0, 1)) if sum_of_squares else 0.0


def _list_input_subsets(lag_count: int, input_count: int) -> list[list[int]]:
    """Return the column subsets for the ridge regressions.

    They are: the latest anomaly, alone and with each EWMA or predictor; two lags; all lags; the
    lags and EWMAs; and all inputs.
    """
    subsets = [(0,), *((0, column) for column in range(lag_count, input_count))]
    lengths = min(lag_count, 2), lag_count, lag_count + len(EWMA_TIME_CONSTANTS), input_count
    subsets += [tuple(range(length)) for length in lengths]
    return [list(subset) for subset in dict.fromkeys(subsets)]


def _solve_slopes(gram: Array, moments: Array, columns: list[int], ewma_columns: range) -> Array:
    """Solve the normal equations on `columns`, dropping `ewma_columns` with negative slopes.

    The training anomalies sum to zero, so a warm period is always balanced by a cold one. A
    negative slope is an artefact of this, and would turn a warming trend into a cold forecast.
    """
    slopes = np.zeros(len(moments))
    slopes[columns] = np.linalg.solve(gram[np.ix_(columns, columns)], moments[columns])
    worst = min(ewma_columns, key=lambda column: slopes[column])
    if slopes[worst] >= 0:
        return slopes
    remaining = [column for column in columns if column != worst]
    return _solve_slopes(gram, moments, remaining, ewma_columns)


def _compute_ensemble_weights(residuals: Array) -> Array:
    """Return weights proportional to the normal likelihood of `residuals` (members, rows).

    The likelihood is MSE^(-n/2), with the effective sample size n = rows (1 - r) / (1 + r) for
    autocorrelation r. Members with similar errors get similar weights.
    """
    mse = np.mean(residuals**2, axis=1)
    if not mse.min():
        return (mse == 0) / np.count_nonzero(mse == 0)
    r = _compute_autocorrelation(residuals[mse.argmin()])
    effective_size = max(residuals.shape[1] * (1 - r) / (1 + r), FOLD_COUNT)
    weights = (mse.min() / mse) ** (effective_size / 2)
    return weights / weights.sum()
