"""A synthetic mountainous country for the demo and the sample data. No value is a measurement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from ...core.numerics.arrays import Array
from ...core.raster.grid import Grid

# UTM zone 27N, in the open Atlantic, so that the data cannot be mistaken for a real location.
CRS = "EPSG:32627"
WINTER_DATES = np.arange("2022-12-01", "2023-03-01", dtype="M8[D]")


@dataclass(frozen=True, eq=False)
class SyntheticCountry:
    grid: Grid
    elevation: Array  # (rows, columns), NaN at sea
    station_xy: Array  # (n, 2)
    station_elevations: Array
    temperatures: Array  # (12, n), °C
    lead_concentrations: Array  # mg/kg in the soil
    province_centres: Array  # (provinces, 2)


def generate_country(station_count: int = 140, seed: int = 4) -> SyntheticCountry:
    """Generate the DEM, stations and province centres, deterministically for a given `seed`."""
    generator = np.random.default_rng(seed)
    grid = Grid.from_bounds((320_000.0, 5_000_000.0, 680_000.0, 5_240_000.0), 1000.0)
    y, x = np.mgrid[1 : -1 : grid.row_count * 1j, -1 : 1 : grid.column_count * 1j]

    def draw_noise(sigma: float) -> Array:
        field = gaussian_filter(generator.normal(size=x.shape), sigma, mode="wrap")
        return field / field.std()

    inland = 0.8 - np.hypot(x, y) + 0.05 * draw_noise(14) + 0.015 * draw_noise(4)
    ridge = np.exp(-(((y - 0.45 * x + 0.06 * draw_noise(20)) / 0.2) ** 2))
    relief = 520 + 1900 * ridge + (110 + 260 * ridge) * (draw_noise(7) + 0.35 * draw_noise(2.5))
    elevation = np.where(inland > 0, np.maximum(relief, 5) * np.tanh(inland / 0.25), np.nan).round()

    land = np.flatnonzero(inland > 0)
    # As in real networks, stations are more frequent at low elevations.
    weights = np.exp(-elevation.flat[land] / 1800)
    cells = generator.choice(land, station_count, replace=False, p=weights / weights.sum())
    elevations, north, continentality = elevation.flat[cells], y.flat[cells], inland.flat[cells]
    season = -np.cos((np.arange(12)[:, None] - 0.2) * np.pi / 6)
    lapse_rate = 5.8 + 0.7 * season  # °C per km
    temperatures = (
        14 - 1.4 * north + (7 + 5 * continentality) * season - lapse_rate * elevations / 1000
    )
    temperatures += 0.5 * draw_noise(18).flat[cells] + generator.normal(0, 0.25, temperatures.shape)
    smelter = np.exp(-(((x + 0.35) / 0.25) ** 2) - ((y - 0.25) / 0.3) ** 2)
    log_lead = 3.3 + (2.2 * smelter + 0.35 * draw_noise(15)).flat[cells]
    lead = np.exp(log_lead + generator.normal(0, 0.15, station_count))

    rows, columns = np.arange(grid.row_count) + 0.5, np.arange(grid.column_count) + 0.5
    centres = grid.to_coordinates(rows, columns).reshape(-1, 2)
    xy = centres[cells] + generator.uniform(-400, 400, (station_count, 2))
    angles = np.arange(7) * 2 * np.pi / 7
    provinces = np.column_stack([105_000 * np.cos(angles), 65_000 * np.sin(angles)])
    provinces = np.vstack([provinces, [0, 0]]) + centres.mean(axis=0)
    return SyntheticCountry(
        grid, elevation, xy, elevations, temperatures.round(1), lead.round(), provinces
    )


def generate_winter_minima(
    country: SyntheticCountry, station_count: int = 50, seed: int = 5
) -> Array:
    """Return minimum temperatures (WINTER_DATES, first `station_count` stations), 8% missing."""
    generator = np.random.default_rng(seed)
    xy = country.station_xy[:station_count] - country.station_xy.mean(axis=0)
    # Anomalies that persist for several days: an offset, and gradients in x and y.
    anomalies = gaussian_filter(generator.normal(size=(len(WINTER_DATES), 3)), (2, 0))
    anomalies /= anomalies.std(axis=0)
    weather = 3 * anomalies[:, :1] + anomalies[:, 1:] @ xy.T / 80_000
    months = WINTER_DATES.astype("M8[M]").astype(int) % 12
    minima = country.temperatures[months, :station_count] - 4 + weather
    minima += generator.normal(0, 0.5, minima.shape)
    return np.where(generator.random(minima.shape) < 0.08, np.nan, minima.round(1))
