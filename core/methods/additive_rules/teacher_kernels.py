"""The covariate kernels of the teacher Gaussian process, and the features that they use."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ...model.rule_text import ScaledInput
from ...numerics.arrays import Array, get_diagonals, transpose_stack
from ...numerics.linalg import compute_distances
from ...samples import Samples
from ...sites import Sites
from ..kriging import term_base
from ..kriging.term_base import ParameterScales, SampleBlocks, Theta, TruncatedNormalPrior
from ..spacetime.pooled_kriging import compute_covariate_quantiles
from .conditions import list_categories

# The knots of each piecewise linear response, as ranks from 0 to 1.
KNOT_RANKS = (0.0, 0.12, 0.3, 0.5, 0.7, 0.88, 1.0)
# Scales uniform ranks on [0, 1] to a standard deviation of 1.
_RANK_SCALE = np.sqrt(12)


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Feature columns, with the index of the covariate from which each is derived."""

    columns: Array  # (samples, features)
    covariate_indices: Array

    @classmethod
    def from_blocks(cls, blocks: list[Array]) -> KernelFeatures:
        indices = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        return cls(np.vstack(blocks).T.copy(), indices)

    @property
    def covariate_count(self) -> int:
        return int(self.covariate_indices[-1]) + 1

    def get_rows(self, sites: Sites) -> Array:
        """Return the features of `sites`, whose only covariate is a row index into `columns`."""
        return self.columns[sites.covariates[:, 0].astype(np.intp)]


@dataclass(frozen=True, eq=False)
class RelevanceKernel(term_base.CovarianceTerm):
    """A kernel with automatic relevance determination: weight = common x per-covariate factor."""

    features: KernelFeatures
    variance: float = 1.0
    weights: Array = field(default_factory=lambda: np.ones(1))

    def _build_weight_priors(
        self, median: float, common_std: float, individual_std: float
    ) -> dict[str, TruncatedNormalPrior]:
        priors = {
            str(n): TruncatedNormalPrior.from_median(1.0, individual_std)
            for n in range(self.features.covariate_count)
        }
        return {"common": TruncatedNormalPrior.from_median(median, common_std), **priors}

    def _compute_weights(self, theta: Theta) -> Array:
        logs = np.array([theta[str(index)] for index in range(self.features.covariate_count)])
        return np.exp(theta["common"] + logs)[self.features.covariate_indices]

    def _compute_weight_gradient(self, feature_gradient: Array) -> dict[str, Array]:
        features = self.features
        starts = np.searchsorted(features.covariate_indices, np.arange(features.covariate_count))
        gradients = np.add.reduceat(feature_gradient, starts)
        return {"common": gradients.sum(axis=0), **{str(i): g for i, g in enumerate(gradients)}}

    def scale_features(self, sites: Sites) -> Array:
        return self.features.get_rows(sites) * self.weights


@dataclass(frozen=True, eq=False)
class AdditiveKernel(RelevanceKernel):
    """A sum of a piecewise linear function of each covariate and an effect for each category."""

    def compute_matrix(self, first: Sites, second: Sites) -> Array:
        return self.scale_features(first) @ self.scale_features(second).T

    def build_priors(self, scales: ParameterScales) -> dict[str, TruncatedNormalPrior]:
        return self._build_weight_priors(math.sqrt(0.2 / self.features.covariate_count), 0.75, 0.7)

    def with_parameters(self, theta: Theta, scales: ParameterScales) -> AdditiveKernel:
        return replace(self, weights=math.sqrt(scales.variance) * self._compute_weights(theta))

    def add_to_matrices(self, matrices: Array, blocks: SampleBlocks) -> term_base.GradientFunction:
        points = blocks.reshape_rows(self.scale_features(blocks.sites))
        matrices += points @ transpose_stack(points)
        return lambda weights: self._compute_weight_gradient(
            np.moveaxis(2 * points * (weights @ points), 2, 0)
        )


@dataclass(frozen=True, eq=False)
class ExponentialKernel(RelevanceKernel):
    """The kernel exp(-distance) in covariate space, which represents interactions."""

    def compute_matrix(self, first: Sites, second: Sites) -> Array:
        distances = compute_distances(self.scale_features(first), self.scale_features(second))
        return self.variance * np.exp(-distances)

    def build_priors(self, scales: ParameterScales) -> dict[str, TruncatedNormalPrior]:
        priors = self._build_weight_priors(0.5 / math.sqrt(self.features.covariate_count), 1.0, 0.5)
        return {"variance": TruncatedNormalPrior.from_median(0.4, 1.5), **priors}

    def with_parameters(self, theta: Theta, scales: ParameterScales) -> ExponentialKernel:
        variance = scales.variance * math.exp(theta["variance"])
        return replace(self, variance=variance, weights=self._compute_weights(theta))

    def add_to_matrices(self, matrices: Array, blocks: SampleBlocks) -> term_base.GradientFunction:
        """Add the kernel to `matrices` in place, and return the function for its gradient."""
        points = blocks.reshape_rows(self.scale_features(blocks.sites))
        lags = compute_distances(points, points)
        covariance = self.variance * np.exp(-lags)
        matrices += covariance
        derivative = np.divide(covariance, lags, out=lags)
        get_diagonals(derivative)[:] = 0

        def compute_gradient(weights: Array) -> dict[str, Array]:
            feature_gradient = -term_base.compute_strain_gradients(derivative, weights, points)[:-1]
            weight_gradient = self._compute_weight_gradient(feature_gradient)
            return {"variance": term_base.sum_weighted_rows(covariance, weights), **weight_gradient}

        return compute_gradient


@dataclass(frozen=True, eq=False)
class CovariateEncoding:
    """The axes (for `ExponentialKernel`) and basis functions (for `AdditiveKernel`) of covariates.

    An axis is the mean of the standardised value and rank, so that a long tail does not compress
    the other values. The basis has the value, the rank and a ramp between consecutive `knot_ranks`.
    Category indicators are both axes and basis functions.
    """

    inputs: tuple[ScaledInput, ...]
    quantiles: Array  # (inputs, knots)
    categories: tuple[tuple[float, ...], ...]
    location_scaling: tuple[float, ...] = ()  # (mean x, mean y, scale), if x and y are also axes
    knot_ranks: tuple[float, ...] = KNOT_RANKS

    @classmethod
    def fit(cls, samples: Samples, include_location: bool) -> CovariateEncoding:
        """Record the scaling, quantiles and categories of the covariates in `samples`."""
        sites = samples.sites
        inputs = tuple(
            ScaledInput.from_values(covariate.name, column, covariate.is_month)
            for covariate, column in zip(samples.covariates, sites.covariates.T)
        )
        quantiles = compute_covariate_quantiles(sites) if inputs else np.zeros((0, 2))
        categories = tuple(tuple(list_categories(codes)) for codes in sites.categories.T)
        if not include_location:
            return cls(inputs, quantiles, categories)
        location_scaling = (*sites.xy.mean(axis=0).tolist(), sites.rms_radius / np.sqrt(2))
        return cls(inputs, quantiles, categories, location_scaling)

    def encode_sites(self, sites: Sites) -> tuple[list[Array], list[Array]]:
        """Return the axes and basis functions, as lists of one (columns, sites) per covariate."""
        axes, basis, knot_ranks = [], [], np.array(self.knot_ranks)[:, None]
        for variable, quantiles, values in zip(self.inputs, self.quantiles, sites.covariates.T):
            encoded = variable.encode(values)
            if variable.cyclic:
                axes.append(encoded)
                basis.append(np.vstack([encoded, variable.encode(2 * values)]))
                continue
            rank = np.interp(values, quantiles, np.linspace(0, 1, len(quantiles)))
            value_and_rank = np.vstack([encoded, _RANK_SCALE * (rank - 0.5)])
            ramps = np.clip((rank - knot_ranks[:-1]) / np.diff(knot_ranks, axis=0), 0, 1)
            axes.append(value_and_rank.mean(axis=0, keepdims=True))
            basis.append(np.vstack([np.sqrt(0.5) * value_and_rank, ramps]))
        indicators = [
            (np.array(codes)[:, None] == values).astype(float)
            for codes, values in zip(self.categories, sites.categories.T)
        ]
        scaling = self.location_scaling
        location_axes = [(sites.xy - scaling[:2]).T / scaling[2]] if scaling else []
        return axes + indicators + location_axes, basis + indicators
