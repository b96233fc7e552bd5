"""Smooth, rough and skewed random fields over the square of the synthetic inputs."""

from dataclasses import dataclass

import gis
import numpy as np
from synthetic_inputs import SIDE

WAVE_COUNT = 300


@dataclass(frozen=True)
class RandomField:
    """A Matérn field of unit variance, simulated as a sum of waves."""

    smoothness: float
    relative_range: float  # as a fraction of the side of the square
    noise_std: float
    is_lognormal: bool = False

    def evaluate_latent(self, xy, seed):
        """Return the Gaussian field (n,) at `xy` (n, 2)."""
        rng = np.random.default_rng(seed)
        scales = np.sqrt(rng.chisquare(2 * self.smoothness, WAVE_COUNT) / (2 * self.smoothness))
        frequencies = rng.normal(size=(2, WAVE_COUNT)) / scales / (self.relative_range * SIDE)
        phases = rng.uniform(0, 2 * np.pi, WAVE_COUNT)
        total = np.zeros(len(xy))
        for frequency, phase in zip(frequencies.T, phases):
            total += np.cos((xy - gis.ORIGIN) @ frequency + phase)
        return total * np.sqrt(2 / WAVE_COUNT)

    def evaluate_at(self, xy, seed, elevations=0.0, add_noise=False):
        """Return the values at `xy`, which fall by one standard deviation per 400 m of rise."""
        latent = self.evaluate_latent(xy, seed) - elevations / 400
        if add_noise:
            latent += np.random.default_rng([seed, 1]).normal(0, self.noise_std, len(xy))
        return 50 * np.exp(0.8 * latent) if self.is_lognormal else 5 * latent


FIELDS = {
    "smooth": RandomField(2.5, 0.08, 0.05),
    "rough": RandomField(0.5, 0.15, 0.2),
    "skewed": RandomField(0.8, 0.1, 0.2, is_lognormal=True),
}
