"""The base class of global and local kriging models."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...model.base import Model
from ...model.rule_text import RuleFormatter, RuleSet
from ...numerics.arrays import Array
from ...sites import Sites
from .covariance import Covariance
from .drift import Drift


@dataclass(frozen=True, eq=False)
class KrigingModel(Model):
    sites: Sites
    values: Array  # (bands, n)
    covariance: Covariance
    drift: Drift

    def build_design(self, sites: Sites) -> Array:
        """Return the design (columns, sites) of the drift, then of each random effect."""
        effects = [effect.build_design(sites) for effect in self.covariance.effects]
        drift = self.drift.build_design(sites)
        return np.vstack([drift, *effects]) if effects else drift

    def extract_rules(self, formatter: RuleFormatter) -> RuleSet | None:
        for effect in self.covariance.effects:
            if rule_set := effect.describe_rules(self, self.sites, len(self.values), formatter):
                return rule_set
        return None


def zero_negligible_variance(variance: Array, sill: float) -> Array:
    """Set variances that are only rounding error or jitter to zero, in place."""
    variance[variance < 1e-9 * sill] = 0
    return variance
