"""A distance-based variance for estimators that do not predict one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..model.base import FitResult, ModelWrapper, Prediction
from ..numerics.arrays import Array
from ..samples import Samples
from ..sites import Sites
from ..spatial.neighbours import compute_held_out_distances, compute_nearest_distances

# Candidate variances at distance 0, as fractions of the mean squared residual.
NUGGET_FRACTIONS = (0.6, 0.35, 0.1)
PROPORTIONAL_EFFECT_BOUNDS = (0.2, 5.0)
# An exact interpolator's variance falls to zero within about this fraction of the sample spacing.
EXACT_RADIUS_FRACTION = 0.05
# If a smaller fraction of a series was held out, its time steps share one variance model.
MIN_HELD_OUT_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class DistanceVariance(ModelWrapper):
    """A variance for `model` that increases with the distance d to the nearest sample.

    For each band, variance = (nugget + (sill - nugget) (1 - exp(-d / range))) ratio ** power. The
    last factor is the proportional effect: ratio = mean / reference_mean, clipped to
    `ratio_bounds`.
    """

    sites: Sites
    nugget: Array
    sill: Array
    range: Array
    reference_mean: Array
    power: Array
    ratio_bounds: tuple[float, ...] = PROPORTIONAL_EFFECT_BOUNDS
    is_exact: bool = False  # the variance is zero at a sample

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        """Return the mean of `model`, with the variance at each site's nearest-sample distance."""
        mean = self.model.predict(sites).mean
        if not return_variance:
            return Prediction(mean)
        has_xy = self.sites.has_positions
        distance = compute_nearest_distances(self.sites, sites) if has_xy else np.zeros(len(sites))
        variance = self.compute_variance(mean, distance)
        if self.is_exact and has_xy:
            radius = EXACT_RADIUS_FRACTION * self.sites.rms_radius / np.sqrt(len(self.sites))
            variance *= np.minimum(distance / radius, 1) ** 2
        return Prediction(mean, variance)

    def compute_variance(self, mean: Array, distance: Array) -> Array:
        terms = np.array([self.nugget, self.sill, self.range, self.reference_mean, self.power])
        return _evaluate_variance(mean, distance, terms[..., None], self.ratio_bounds)


def _evaluate_variance(
    mean: Array, distance: Array, parameters: Array, ratio_bounds: tuple[float, ...]
) -> Array:
    nugget, sill, distance_scale, reference_mean, power = parameters
    variance = nugget - (sill - nugget) * np.expm1(-distance / distance_scale)
    if np.any(power):
        low, high = ratio_bounds
        variance = variance * np.clip(mean / reference_mean, low, high) ** power
    return variance


def ensure_variance(fit: FitResult, samples: Samples, is_exact: bool = False) -> FitResult:
    """Return `fit` with a variance, fitted to its held-out residuals if it has none.

    `is_exact` means that the model interpolates every sample, so it has no error at one.
    """
    if fit.held_out.variance is not None:
        return fit
    mean, sites = fit.held_out.mean, samples.sites
    distance = np.zeros(len(sites))
    tested = np.flatnonzero(np.isfinite(mean).any(axis=0))
    distance[tested] = compute_held_out_distances(sites, tested)
    value_count = np.isfinite(samples.values[:, tested]).sum()
    if np.isfinite(mean).sum() < MIN_HELD_OUT_FRACTION * value_count:
        pooled = samples.values.ravel(), mean.ravel(), np.tile(distance, len(mean))
        terms = [_fit_parameters(*pooled, samples.variable.is_nonnegative)] * len(mean)
    else:
        terms = [
            _fit_parameters(values, predicted, distance, band.variable.is_nonnegative)
            for values, predicted, band in zip(samples.values, mean, samples.bands)
        ]
    model = DistanceVariance(fit.model, sites.select_covariates(), *np.array(terms).T)
    held_out = Prediction(mean, model.compute_variance(mean, distance))
    return replace(fit, model=replace(model, is_exact=is_exact), held_out=held_out)


def _fit_parameters(values: Array, mean: Array, distance: Array, is_nonnegative: bool) -> Array:
    """Return (nugget, sill, range, reference mean, power) by a maximum-likelihood grid search."""
    finite = np.isfinite(values + mean)
    if not finite.any():
        return np.array([np.nan, np.nan, 1, 1, 0])
    squares, mean, distance = (values - mean)[finite] ** 2, mean[finite], distance[finite]
    mse = squares.mean()
    if mse == 0:
        return np.array([0, 0, 1, 1, 0.0])
    # Far from all samples, the prediction and the true value vary independently.
    sill = 2 * max(np.nanvar(values), mse)
    reference_mean = (np.nanmean(values) or 1.0) if is_nonnegative else 1.0
    candidates = []
    for fraction, power in product(NUGGET_FRACTIONS, (0, 1, 2) if is_nonnegative else (0,)):
        nugget = fraction * mse
        # The curve passes through the mean squared residual at the mean distance.
        distance_scale = -(distance.mean() or 1.0) / np.log1p(-(mse - nugget) / (sill - nugget))
        terms = np.array([nugget, sill, distance_scale, reference_mean, power])
        variance = _evaluate_variance(mean, distance, terms, PROPORTIONAL_EFFECT_BOUNDS)
        scale = np.mean(squares / variance)
        terms[:2] *= scale
        candidates.append((np.mean(np.log(scale * variance)), terms))
    return min(candidates, key=lambda candidate: candidate[0])[1]
