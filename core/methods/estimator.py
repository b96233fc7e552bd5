"""The `Estimator` base class, which adds categorical effects and a variance."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..model.base import Capabilities, FitResult, Method
from ..model.composite import WeightedSumModel, fit_bands, fit_mean
from ..numerics.arrays import Array
from ..postprocessing.distance_variance import ensure_variance
from ..progress import Progress
from ..samples import Samples
from .kriging.categorical_effects import fit_categorical_effects


def compute_selection_errors(fits: list[FitResult], samples: Samples) -> Array:
    """Return held-out errors (fits, bands, locations) for model selection; 0 where any is NaN.

    Bands are scaled equally and samples are declustered. Errors are capped at the 98th percentile,
    so that a few outliers cannot determine the selection.
    """
    errors = np.array([fit.held_out.mean - samples.values for fit in fits])
    finite = np.isfinite(errors).all(axis=0)
    errors[:, ~finite] = 0
    tested = finite.any(axis=0)
    if tested.any():
        subset = errors[..., tested]
        typical = np.median(np.abs(subset), axis=0)
        scale = np.sqrt((typical**2).mean(axis=1, keepdims=True)) + 1e-300
        cap = np.percentile(typical, 98, axis=1, keepdims=True) + 1e-6 * scale
        weights = np.sqrt(samples.sites.compute_declustering_weights(tested))
        weights = weights / np.maximum(typical / cap, 1)
        errors[..., tested] = subset * weights / scale
    return errors


@dataclass(frozen=True)
class MeanBaseline(Method):
    """The sample mean: the baseline for the scores of other methods."""

    seed: int = 0

    label = "Mean"
    min_points = 1

    def get_capabilities(self, samples: Samples) -> Capabilities:
        return Capabilities(has_exact_held_out=True, transforms=("none",))

    def train(self, samples: Samples, progress: Progress) -> FitResult:
        return fit_mean(samples)


class Estimator(Method):
    """A single method. Subclasses implement `fit` for latent values without categories."""

    # True if the mean interpolates the samples.
    is_exact: ClassVar[bool] = False

    @abstractmethod
    def fit(self, samples: Samples, progress: Progress) -> FitResult:
        """Fit to `samples`. The model and its held-out predictions may have no variance."""

    def fit_with_variance(self, samples: Samples, progress: Progress) -> FitResult:
        return ensure_variance(self.fit(samples, progress), samples, self.is_exact)

    def train(self, samples: Samples, progress: Progress) -> FitResult:
        """Fit any categorical effects, then the estimator to their residuals."""
        has_categories = samples.sites.categories.shape[1] > 0
        if not has_categories or self.get_capabilities(samples).selects_covariates:
            return self.fit_with_variance(samples, progress)

        def fit_group(group: Samples, _: Progress) -> FitResult:
            return fit_categorical_effects(group, self.seed)

        def fit_trend() -> tuple[FitResult, Samples]:
            groups = samples.group_bands_by_gaps()
            trend = fit_bands(samples, groups, fit_group, progress.create_child(0.3))
            return trend, subtract_trend(samples, trend)

        trend, residuals = samples.cache.get_or_compute("categories", fit_trend)
        residual_fit = self.fit_with_variance(residuals, progress.create_child(0.7))
        return combine_trend_and_residuals(trend, residual_fit)


def subtract_trend(samples: Samples, trend: FitResult) -> Samples:
    return samples.with_derived_values(samples.values - trend.model.predict(samples.sites).mean)


def combine_trend_and_residuals(trend: FitResult, residuals: FitResult) -> FitResult:
    """Return the sum of `trend` and a fit of its `residuals`.

    A trend without a variance absorbs part of each sample's noise, so the residual variance is too
    small. The sum then has no held-out variance, and `ensure_variance` fits one to it.
    """
    band_count, has_variance = len(trend.held_out.mean), trend.held_out.variance is not None
    model = WeightedSumModel.from_weights([trend.model, residuals.model], [1, 1], band_count)
    held_out = model.combine([trend.held_out, residuals.held_out], has_variance)
    return replace(residuals, model=model, held_out=held_out)
