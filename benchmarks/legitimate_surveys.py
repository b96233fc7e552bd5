"""Generated surveys without errors, whose unusual values are what a survey is made to find."""

from dataclasses import dataclass, field

import gis
import numpy as np
from scipy.ndimage import gaussian_filter

SIDE, CELL_SIZE = 10_000, 250


@dataclass
class Survey:
    xy: np.ndarray  # from the south-west corner of gis.EXTENT
    values: np.ndarray
    units: tuple  # the units that a user might state
    covariate: np.ndarray = None  # the raster's cells, from north to south
    columns: dict = field(default_factory=dict)  # the covariate at the points


def _make_smooth_field(rng, xy):
    """Return a smooth random field of unit variance at `xy`."""
    phases = xy @ rng.normal(0, 1 / 2500, (2, 30)) + rng.uniform(0, 2 * np.pi, 30)
    return np.cos(phases).sum(axis=1) / np.sqrt(15)


def _make_background(rng, xy, mean, deviation):
    return mean + deviation * (0.9 * _make_smooth_field(rng, xy) + rng.normal(0, 0.4, len(xy)))


def _compute_distances(xy):
    return np.hypot(*(xy - xy[0]).T)


def _make_hot_spot(rng, xy):
    """One to three high values. The first is often the background, as if converted to °F."""
    mean = rng.uniform(3, 30)
    values = np.abs(_make_background(rng, xy, mean, 0.1 * mean))
    count = rng.integers(1, 4)
    values[:count] = mean * 10 ** rng.uniform(0.4, 2.5, count)
    if rng.random() < 0.5:
        values[0] = 1.8 * mean + 32
    return Survey(xy, values.round(1), ("NTU", "cm", "pCi/L", "µS/cm", "mg/kg"))


def _make_lognormal(rng, xy):
    values = np.exp(_make_background(rng, xy, rng.uniform(0, 5), rng.uniform(0.5, 2)))
    return Survey(xy, values.round(rng.integers(0, 3)), ("mg/kg", "µg/l", "ppm"))


def _make_drawdown_cone(rng, xy):
    heads = _make_background(rng, xy, rng.choice([1.5, 12, 51, 340]), 0.3)
    drawdown = rng.uniform(2, 20) * np.exp(-_compute_distances(xy) / rng.uniform(50, 800))
    return Survey(xy, (heads - drawdown).round(2), ("m", "ft"))


def _make_step(rng, xy):
    is_beyond = xy @ (1, rng.uniform(-0.3, 0.3)) > rng.uniform(0.3, 0.9) * SIDE
    low, high = rng.uniform(0, 30), rng.uniform(60, 360)
    values = np.where(is_beyond, high, low) * _make_background(rng, xy, 1, 0.03)
    return Survey(xy, values.round(1), ("m", "mg/l", "µS/cm"))


def _make_inversion(rng, xy):
    """A summit above an inversion, or a frost hollow, up to 11 °C from the lapse rate."""
    dem = 900 + 2500 * gaussian_filter(rng.normal(size=(SIDE // CELL_SIZE,) * 2), 2)
    rows, columns = (
        ((SIDE - xy[:, 1]) // CELL_SIZE).astype(int),
        (xy[:, 0] // CELL_SIZE).astype(int),
    )
    elevations = dem[rows, columns] + rng.normal(0, 15, len(xy))
    values = _make_background(rng, xy, rng.uniform(-5, 20), 0.7) - 0.0065 * (elevations - 900)
    if rng.random() < 0.5:
        values[elevations.argmax()] += rng.uniform(4, 11)
    else:
        values[elevations.argmin()] -= rng.uniform(4, 11)
    return Survey(xy, values.round(1), ("°C",), dem, {"covariate": elevations.round()})


def _make_logarithm(rng, xy):
    values = _make_background(rng, xy, rng.uniform(-2, 1), 0.3)
    values[: rng.integers(1, 4)] += rng.uniform(1, 3.5)
    return Survey(xy, values.round(3), ("log10 mg/kg",))


def _make_acid_seep(rng, xy):
    """pH with a distance covariate, and one sample that is acid or alkaline."""
    x = np.arange(CELL_SIZE / 2, SIDE, CELL_SIZE)
    values = _make_background(rng, xy, 6.5, 0.15) + xy[:, 0] / rng.uniform(4000, 15_000)
    values[0] += rng.choice([-1, 1]) * rng.uniform(1.5, 4)
    raster = np.tile(x, (len(x), 1))
    return Survey(xy, values.round(1), ("pH",), raster, {"covariate": xy[:, 0].round()})


def _make_signed(rng, xy):
    """Redox potentials, soundings or ground movement, with values of the opposite sign."""
    mean, unit = [(144, "mV"), (-12, "m"), (-4, "mm"), (0, "mV")][rng.integers(4)]
    values = _make_background(rng, xy, mean, 0.15 * abs(mean) or 60)
    count = rng.integers(1, 4)
    values[:count] *= rng.choice([-1, 0.1], count)
    return Survey(xy, values.round(1), (unit,))


SURVEY_GENERATORS = {
    "hot spots": _make_hot_spot,
    "lognormal": _make_lognormal,
    "drawdown cones": _make_drawdown_cone,
    "steps": _make_step,
    "inversions": _make_inversion,
    "logarithms": _make_logarithm,
    "pH": _make_acid_seep,
    "signed values": _make_signed,
}


def make_survey_parameters(kind, seed, directory):
    """Return a survey and its Processing parameters. Odd seeds state a unit, and even ones none."""
    rng = np.random.default_rng([seed, *kind.encode()])
    xy = rng.uniform(0, SIDE, (rng.choice([12, 25, 40, 80, 200]), 2))
    survey = SURVEY_GENERATORS[kind](rng, xy)
    parameters = {
        "INPUT": gis.make_points(xy + gis.ORIGIN, v=survey.values, **survey.columns),
        "FIELDS": ["v"],
        "UNIT": str(rng.choice(survey.units)) if seed % 2 else "",
    }
    if survey.covariate is not None:
        path = gis.write_raster(f"{directory}/covariate{seed}.tif", survey.covariate)
        parameters |= {"COVARIATES": [path], "COVARIATE_FIELDS": list(survey.columns)}
    return survey, parameters


def make_bimodal_raster(seed):
    """Return cells (40, 40) in two groups, which resemble directions, classes or NoData."""
    rng = np.random.default_rng(seed)
    low, high = [
        (rng.uniform(0, 20), rng.uniform(330, 359)),
        (-rng.uniform(1000, 3000), rng.uniform(100, 500)),
        (rng.uniform(500, 2000), 10 ** rng.uniform(6, 12)),
        (rng.integers(1, 30), 1111 * rng.integers(1, 9)),
    ][seed % 4]
    patches = gaussian_filter(rng.normal(size=(40, 40)), 3)
    cells = np.where(patches > np.quantile(patches, rng.uniform(0.2, 0.995)), high, low).round()
    return (cells * (1 + rng.choice([0, 0.002]) * rng.normal(size=cells.shape))).astype(np.float32)
