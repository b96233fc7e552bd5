"""Random coordinates, covariates and noise for 150 samples."""

import numpy as np

RNG = np.random.default_rng(3)
XY, COVARIATES = RNG.uniform(0, 10_000, (150, 2)), RNG.random((150, 8))
NOISE = RNG.normal(size=150)
