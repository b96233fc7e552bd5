"""The model nodes that only formats 1 to 4 contain. They predict in the original units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...model.base import LeafModel, Model, ModelWrapper, Prediction
from ...numerics.arrays import Array
from ...postprocessing.adjustments import Adjustment
from ...postprocessing.distribution import PredictiveDistribution
from ...postprocessing.extrapolation import LinearExtrapolation
from ...postprocessing.transform import LOGARITHM, SQUARE_ROOT, Transform
from ...sites import Sites


@dataclass(frozen=True, eq=False)
class AdjustedModel(ModelWrapper):
    adjustment: Adjustment

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        prediction = self.model.predict(sites, return_variance)
        self.adjustment.apply(prediction, sites)
        return prediction


@dataclass(frozen=True, eq=False)
class TransformedModel(Model):
    """The back-transform of a `model` that predicts the transform of value + `offset`.

    value + offset is capped at `max_value`, and the transformed variance at `max_variance`. The
    bias correction uses `smearing` * (variance - `retained_variance`).
    """

    model: Model
    kind: str
    offset: float
    max_value: float
    max_variance: float
    smearing: float
    retained_variance: float

    def __post_init__(self) -> None:
        if self.kind not in (LOGARITHM, SQUARE_ROOT):
            raise ValueError(f"TransformedModel.kind must be log or sqrt, got {self.kind!r}.")

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        """Return the capped moments of the back-transformed prediction."""
        latent = self.model.predict(sites, return_variance=True)
        variance = np.fmin(latent.required_variance, self.max_variance)
        added = self.smearing * np.maximum(variance - self.retained_variance, 0)
        if self.kind == LOGARITHM:
            mean = np.minimum(np.exp(np.minimum(latent.mean + added / 2, 700)), self.max_value)
            variance = np.expm1(variance) * mean**2
        else:
            square = np.maximum(latent.mean, 0) ** 2
            mean = np.minimum(square + added, self.max_value)
            variance = (4 * np.minimum(square, self.max_value) + 2 * variance) * variance
        return Prediction(mean - self.offset, variance if return_variance else None)

    def approximate_distribution(self) -> PredictiveDistribution:
        """Return the latent distribution that has nearly this back-transform, for an export."""
        maximum = self.max_value - self.offset
        transform = Transform(self.kind, self.offset, maximum)
        replicate_variance = -self.smearing * self.retained_variance
        return PredictiveDistribution(
            None, maximum, False, self.smearing, replicate_variance, transform=transform
        )

    def iter_leaves(self, context: LeafModel) -> Iterator[LeafModel]:
        return self.model.iter_leaves(replace(context, transform=self.kind))


@dataclass(frozen=True, eq=False)
class ExtrapolatedModel(ModelWrapper):
    """`model` at the covariates clipped to their range, and `adjustment` beyond it."""

    adjustment: LinearExtrapolation

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        clipped = np.clip(sites.covariates, self.adjustment.low, self.adjustment.high)
        prediction = self.model.predict(sites.with_covariates(clipped), return_variance)
        self.adjustment.apply(prediction, sites)
        return prediction


@dataclass(frozen=True, eq=False)
class ExactAtSamples(ModelWrapper):
    """Restores the observed value at each sample's location, by adding its `corrections`."""

    sites: Sites
    corrections: Array  # (bands, samples)

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        prediction = self.model.predict(sites, return_variance)
        site, sample = sites.find_coincident(self.sites)
        prediction.mean[:, site] += self.corrections[:, sample]
        return prediction


@dataclass(frozen=True, eq=False)
class ZeroThreshold(ModelWrapper):
    """Sets predictions <= `cutoff` to zero, and makes the variance increase with the mean.

    The variance factor is f + (1 - f) mean / `band_means`, with f = `min_variance_factor`.
    """

    cutoff: float
    band_means: Array  # (bands,)
    min_variance_factor: float

    def predict(self, sites: Sites, return_variance: bool = False) -> Prediction:
        prediction = self.model.predict(sites, return_variance)
        mean = prediction.mean
        if prediction.variance is not None:
            slopes = (1 - self.min_variance_factor) / np.maximum(self.band_means, 1e-100)
            increase = np.maximum(mean, 0) * slopes[:, None]
            prediction.variance[:] *= increase + self.min_variance_factor
        mean[mean <= self.cutoff] = 0
        return prediction
