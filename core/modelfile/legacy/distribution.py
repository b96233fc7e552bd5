"""The predictive distribution of formats 1 to 4, given a mean and variance in original units."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri

from ...numerics.arrays import Array
from ...postprocessing.distribution import SCORES, WEIGHTS, PredictiveDistribution

# Standardised residuals are clipped here, where every tail probability is zero.
_MAX_Z_SCORE = 1e6


@dataclass(frozen=True)
class NormalScoreTransform:
    """A piecewise linear map from normal scores to residuals, extrapolated linearly."""

    scores: tuple[float, ...] = (-1.0, 1.0)
    residuals: tuple[float, ...] = (-1.0, 1.0)

    def __post_init__(self) -> None:
        paired = len(self.scores) == len(self.residuals) > 1
        if not (paired and (np.diff([self.scores, self.residuals]) > 0).all()):
            raise ValueError(f"Expected 2 or more increasing scores and residuals, got {self}.")

    def to_residual(self, score: Array) -> Array:
        return _interpolate_extrapolate(score, self.scores, self.residuals)

    def to_score(self, residual: Array) -> Array:
        return _interpolate_extrapolate(residual, self.residuals, self.scores)


def _interpolate_extrapolate(x: Array, xs: tuple[float, ...], ys: tuple[float, ...]) -> Array:
    below = np.minimum(x - xs[0], 0) * ((ys[1] - ys[0]) / (xs[1] - xs[0]))
    above = np.maximum(x - xs[-1], 0) * ((ys[-1] - ys[-2]) / (xs[-1] - xs[-2]))
    return np.interp(x, xs, ys) + below + above


@dataclass(frozen=True)
class HurdleModel:
    """A logistic model of P(value > 0), in log(mean + offset) and log(std_error + offset)."""

    intercept: float
    mean_slope: float
    offset: float
    std_error_slope: float = 0.0

    def __post_init__(self) -> None:
        if not self.offset > 0:
            raise ValueError(f"HurdleModel.offset must be > 0, got {self.offset}.")

    def compute_probability(self, mean: Array, std_error: Array) -> Array:
        logit = self.intercept + self.mean_slope * np.log(np.maximum(mean, 0) + self.offset)
        return expit(logit + self.std_error_slope * np.log(std_error + self.offset))


@dataclass(frozen=True)
class Heteroscedasticity:
    """A residual that depends on the mean: location_slope x + exp(log_scale_slope x) residual.

    The rank x runs from -1 to 1 as the mean passes through `quantiles`.
    """

    quantiles: tuple[float, ...]
    location_slope: float = 0.0
    log_scale_slope: float = 0.0

    def __post_init__(self) -> None:
        if not self.quantiles or abs(self.log_scale_slope) > 10:
            raise ValueError(f"Expected quantiles and |log_scale_slope| <= 10, got {self}.")

    def compute_rank(self, mean: Array) -> Array:
        return np.interp(mean, self.quantiles, np.linspace(-1, 1, len(self.quantiles)))


@dataclass(frozen=True)
class EmpiricalDistribution(PredictiveDistribution):
    """A distribution without a transform, whose `normal_scores` map to standardised residuals.

    With a `log_origin`, they are residuals of log(value - log_origin), standardised by the
    lognormal with the predicted mean and variance. With a `hurdle`, the value is either zero or
    drawn from the positive part of the distribution.
    """

    log_origin: float | None = None
    normal_scores: NormalScoreTransform = field(default_factory=NormalScoreTransform)
    heteroscedasticity: Heteroscedasticity | None = None
    hurdle: HurdleModel | None = None

    def transform_draws(self, mean: Array, std_error: Array, normal_draws: Array) -> Array:
        """Map standard `normal_draws` to values of this distribution."""
        if self.hurdle is None:
            return self._from_normal_score(mean, std_error, normal_draws)
        p_positive = np.maximum(self.hurdle.compute_probability(mean, std_error), 1e-300)
        survival = ndtr(-normal_draws) / p_positive
        zero_score = self._to_normal_score(mean, std_error, 0.0)
        score = -ndtri(np.clip(survival * ndtr(-zero_score), 1e-300, 1 - 1e-16))
        is_zero = (survival >= 1) & (std_error > 0)
        return np.where(is_zero, 0.0, self._from_normal_score(mean, std_error, score))

    def simulate(self, mean: Array, std_error: Array, normal_draws: Array) -> Array:
        """Return realisations, rescaled to the predicted moments, which the fitted tail can miss.

        With a lower bound, the excess over it becomes c excess^k. For a lognormal variable,
        log(1 + variance / mean²) is proportional to k², which gives the iteration for k.
        """
        values = self.transform_draws(mean, std_error, normal_draws)
        bounds = [bound for bound in (self.minimum, self.log_origin) if bound is not None]
        if self.circular:
            return values
        table = self.transform_draws(mean[..., None], std_error[..., None], SCORES)
        if not bounds:
            deviation = np.sqrt((table - mean[..., None]) ** 2 @ WEIGHTS) + 1e-100
            return self.clip(mean + (values - mean) * std_error / deviation)
        floor = max(bounds)
        table = np.maximum(table - floor, 0)
        unit = table @ WEIGHTS + 1e-100
        # A cell that is predicted as zero may still be positive.
        target = np.maximum(mean - floor, np.minimum(unit, 0.1 * std_error) + 1e-100)
        log_variance, power = np.log1p((std_error / target) ** 2), np.ones(unit.shape)
        for _ in range(5):
            powers = (table / unit[..., None]) ** power[..., None]
            ratio = (powers**2 @ WEIGHTS + 1e-200) / (powers @ WEIGHTS + 1e-100) ** 2
            power = np.clip(
                power * np.sqrt(log_variance / (np.abs(np.log(ratio)) + 1e-100)), 0.1, 2
            )
        factor = target / ((table / unit[..., None]) ** power[..., None] @ WEIGHTS + 1e-100)
        values = floor + factor * (np.maximum(values - floor, 0) / unit) ** power
        return np.where(std_error == 0, mean, self.clip(values))

    def _compute_survival(self, mean: Array, std_error: Array, threshold: Array) -> Array:
        score = self._to_normal_score(mean, std_error, threshold)
        if self.hurdle is None:
            probability = ndtr(-score)
        else:
            zero_score = self._to_normal_score(mean, std_error, 0.0)
            conditional = np.exp(log_ndtr(-score) - log_ndtr(-zero_score))
            probability = self.hurdle.compute_probability(mean, std_error) * conditional
        probability = np.where(std_error == 0, mean > threshold, probability)
        if self.log_origin is None:
            return probability
        return np.where(threshold < self.log_origin, 1, probability)

    def _standardise(self, mean: Array, std_error: Array, value: Array | float) -> Array:
        """Return the standardised residual of `value`, on the scale of `normal_scores`."""
        centre, scale = self._compute_location_scale(mean, std_error)
        if self.log_origin is not None:
            value = np.log(np.maximum(value - self.log_origin, 1e-300))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.clip((value - centre) / scale, -_MAX_Z_SCORE, _MAX_Z_SCORE)

    def _to_normal_score(self, mean: Array, std_error: Array, value: Array | float) -> Array:
        residual = np.where(std_error == 0, 0, self._standardise(mean, std_error, value))
        return self.normal_scores.to_score(residual)

    def _from_normal_score(self, mean: Array, std_error: Array, score: Array) -> Array:
        centre, scale = self._compute_location_scale(mean, std_error)
        offset = scale * self.normal_scores.to_residual(score)
        if self.circular:
            return (centre + np.clip(offset, -179.99, 179.99)) % 360
        if self.log_origin is None:
            return self.clip(centre + offset)
        return self.clip(self.log_origin + np.exp(np.minimum(centre + offset, 200)))

    def _compute_location_scale(self, mean: Array, std_error: Array) -> tuple[Array, Array]:
        """Return the location and scale that standardise a residual."""
        centre, scale = mean, std_error
        if self.log_origin is not None:
            shifted_mean = np.maximum(mean - self.log_origin, 1e-30)
            variance = np.log1p((std_error / shifted_mean) ** 2)
            centre, scale = np.log(shifted_mean) - variance / 2, np.sqrt(variance)
        if self.heteroscedasticity is None:
            return centre, scale
        rank = self.heteroscedasticity.compute_rank(mean)
        shift = self.heteroscedasticity.location_slope * rank * scale
        return centre + shift, scale * np.exp(self.heteroscedasticity.log_scale_slope * rank)
