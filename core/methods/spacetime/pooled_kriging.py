"""Kriging of a complete time series: one covariance, with a mean, slopes and scale per time step.

All time steps share one covariance fit, and predicting a raster is one matrix product. Covariate
ranks are added as inputs for non-linear effects, such as that of the first kilometre from a coast.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ...model.base import FitResult, ModelWrapper, Prediction
from ...numerics.arrays import Array
from ...progress import Progress
from ...samples import Samples
from ...sites import Sites
from ..estimator import Estimator
from ..kriging.covariance import Covariance
from ..kriging.drift import Drift, InputScaling
from ..kriging.global_kriging import GlobalKriging
from ..kriging.likelihood import RestrictedLikelihood
from ..kriging.random_effects import LinearCovariateEffect, LinearTrendEffect, RandomEffect
from ..kriging.spatial_covariance import SpatialCovariance
from ..kriging.term_base import FixedVariogramParameters, Nugget

QUANTILE_COUNT = 11
# Some gauges are read late. In a series with censored values, such as dry days, this fraction of
# the excess of a station's error over its kriging variance becomes its noise variance.
STATION_NOISE_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class RankAugmentedModel(ModelWrapper):
    """A wrapper that appends each covariate's rank (0 to 1) among `quantiles` to the inputs."""

    quantiles: Array  # (covariates, knots)

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        return self.model.predict(append_covariate_ranks(sites, self.quantiles), return_variance)


def compute_covariate_quantiles(sites: Sites) -> Array:
    """Return strictly increasing quantiles (covariates, knots), so ties cause no jump in rank."""
    probabilities = np.linspace(0, 1, QUANTILE_COUNT)
    quantiles = np.quantile(sites.covariates, probabilities, axis=0).reshape(QUANTILE_COUNT, -1).T
    uniform = quantiles[:, :1] + probabilities * np.ptp(quantiles, axis=1, keepdims=True)
    return 0.98 * quantiles + 0.02 * uniform


def append_covariate_ranks(sites: Sites, quantiles: Array) -> Sites:
    probabilities = np.linspace(0, 1, quantiles.shape[1])
    ranks = [np.interp(x, knots, probabilities) for x, knots in zip(sites.covariates.T, quantiles)]
    return sites.with_covariates(np.column_stack([sites.covariates, *ranks]))


@dataclass(frozen=True)
class PooledKriging(Estimator):
    """A kriging estimator with one covariance model for all time steps."""

    family: str = "auto"
    fixed_parameters: FixedVariogramParameters = field(default_factory=FixedVariogramParameters)
    trend: str = "auto"
    seed: int = 0

    label = "Kriging"

    def fit(self, samples: Samples, progress: Progress) -> FitResult:
        """Fit the covariance. `fit_series` then scales its variance for each time step."""
        quantiles = compute_covariate_quantiles(samples.sites)
        samples = replace(samples, sites=append_covariate_ranks(samples.sites, quantiles))
        covariance, drift = self.fit_covariance(samples)
        kriging = GlobalKriging(samples.sites, samples.values, covariance, drift)
        if samples.is_censored:
            kriging = replace(kriging, noise_variance=_estimate_station_noise(kriging))
        model = RankAugmentedModel(kriging, quantiles) if len(quantiles) else kriging
        summary = f"Kriging of {len(samples.bands):,} time steps with one {covariance}"
        return FitResult(model, kriging.predict_held_out(), summary)

    def fit_covariance(self, samples: Samples) -> tuple[Covariance, Drift]:
        """Fit by pooled REML. Slopes are random effects, so weakly supported ones shrink to 0."""
        scaling = InputScaling.from_sites(samples.sites)
        covariate_count = samples.sites.covariates.shape[1]
        drift = Drift(scaling, "constant" if self.trend == "auto" else self.trend, has_slopes=False)
        effects: list[RandomEffect] = [LinearTrendEffect(scaling)] if self.trend == "auto" else []
        if covariate_count:
            effects.append(LinearCovariateEffect(scaling))
        family = "exponential" if self.family == "auto" else self.family
        structure = SpatialCovariance(family, covariate_weights=(1.0,) * covariate_count)
        likelihood = RestrictedLikelihood(
            samples, drift, self.fixed_parameters, self.seed, pooled=True
        )
        initial = Covariance(structure, Nugget(), tuple(effects))
        best = likelihood.maximise(initial)
        if self.family == "auto":
            matern = replace(initial, structure=replace(structure, family="matern"))
            best = likelihood.select_smoothness(best, [matern])
        return best.covariance, drift


def _estimate_station_noise(kriging: GlobalKriging) -> Array:
    """Return each station's noise variance, from the excess of its standardised held-out errors."""
    held_out = kriging.predict_held_out()
    variance = held_out.required_variance[0]
    ratios = np.nan_to_num((kriging.values - held_out.mean) ** 2 / variance)
    excess = ratios.mean(axis=0) / max(ratios.mean(), 1e-300) - 1
    return STATION_NOISE_FRACTION * np.maximum(excess, 0) * np.nan_to_num(variance)
