"""The interface of the latent terms that depend on location but not on the estimator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..model.base import Prediction
from ..sites import Sites


class Adjustment(ABC):
    """A term of the latent mean or variance. Subclasses are frozen dataclasses."""

    @abstractmethod
    def apply(self, prediction: Prediction, sites: Sites) -> None:
        """Modify the latent `prediction` at `sites` in place. It may have no variance."""


@dataclass(frozen=True, eq=False)
class BandAdjustment:
    band_indices: tuple[int, ...]
    adjustment: Adjustment

    def apply(self, prediction: Prediction, sites: Sites) -> None:
        """Adjust the rows `band_indices` of `prediction` in place."""
        if len(self.band_indices) == len(prediction.mean):
            self.adjustment.apply(prediction, sites)
        else:
            rows = prediction.take(list(self.band_indices))
            self.adjustment.apply(rows, sites)
            prediction.assign(list(self.band_indices), rows)
