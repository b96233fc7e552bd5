"""Gross errors injected into real temperature networks, one station at a time."""

import csv
from types import SimpleNamespace
from typing import NamedTuple

import gis
import numpy as np
from qgis.core import QgsProcessingException
from scipy.spatial import cKDTree
from session import SHARED

ERROR_CAUSES = {
    "fahrenheit": "°F among °C",
    "kelvin": "kelvin among °C",
    "sign": "wrong sign",
    "feet": "height in feet",
    "swapped": "swapped coordinates",
    "code": "a missing-value code",
}
MISSING_VALUE_CODES = (-9998, -8888, -7777, 999, 99.99, 32767, -32767)
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


class Trial(NamedTuple):
    """The result of one injected error. Shifts are from the map without that station, in °C."""

    is_large: bool
    cause: str  # None if the station was not excluded
    shift: float
    distant_shift: float  # with no unit; NaN if that run was refused as ambiguous


def read_station_table(country):
    """Return the columns of the country's table of monthly means."""
    with open(SHARED / f"data/{country}/tmean_wide.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    columns = {
        name: np.array([float(r[name]) for r in rows]) for name in ("lon", "lat", "elev", *MONTHS)
    }
    return columns | {"name": np.array([row["name"] for row in rows]), "row": np.arange(len(rows))}


def inject_error(columns, error_type, row_index, month="jan"):
    """Return a copy of `columns` with an error of `error_type` in row `row_index`."""
    changed = {name: values.copy() for name, values in columns.items()}
    value = columns[month][row_index]
    if error_type == "swapped":
        changed["lon"][row_index], changed["lat"][row_index] = (
            columns["lat"][row_index],
            columns["lon"][row_index],
        )
    elif error_type == "feet":
        changed["elev"][row_index] /= 0.3048
    else:
        wrong_values = {
            "fahrenheit": 1.8 * value + 32,
            "kelvin": value + 273.15,
            "sign": -value,
            "code": MISSING_VALUE_CODES[row_index % len(MISSING_VALUE_CODES)],
        }
        changed[month][row_index] = wrong_values[error_type]
    return changed


def drop_row(columns, row_index):
    return {name: np.delete(values, row_index) for name, values in columns.items()}


def build_parameters(country, columns, fields=("jan",)):
    xy = np.column_stack([columns["lon"], columns["lat"]])
    return {
        "INPUT": gis.make_points(xy, "EPSG:4326", **columns),
        "FIELDS": list(fields),
        "COVARIATES": [str(SHARED / f"data/{country}/dem.tif")],
        "COVARIATE_FIELDS": ["elev"],
        "UNIT": "°C",
    }


def interpolate_stations(country, columns, method="kriging", month="jan", **settings):
    """Return a coarse map, the outliers, and the cause of each excluded row."""
    defaults = {
        "FOLDS": 0,
        "PIXEL_SIZE": 0.1,
        "OUTPUT": gis.TEMPORARY,
        "OUTPUT_SUSPECTS": gis.TEMPORARY,
    }
    result = gis.run_algorithm(
        method, **build_parameters(country, columns, [month]) | defaults | settings
    )
    outliers, raster = gis.read_rows(result["OUTPUT_SUSPECTS"]), gis.read_raster(result["OUTPUT"])
    return SimpleNamespace(
        values=raster.values,
        cell_lonlat=np.stack(np.meshgrid(raster.x, raster.y), axis=-1),
        excluded={int(record["row"]): record["cause"] for record in outliers if record["left_out"]},
        outliers=outliers,
        result=result,
    )


def is_large_error(columns, error_type, row_index, month):
    """Return whether the error exceeds 12 °C (sign), 1,000 m (feet) or one degree (swapped)."""
    sizes = {
        "sign": abs(2 * columns[month][row_index]) / 12,
        "feet": columns["elev"][row_index] * (1 / 0.3048 - 1) / 1000,
        "swapped": abs(columns["lon"][row_index] - columns["lat"][row_index]),
    }
    return sizes.get(error_type, np.inf) > 1


def _measure_distant_shift(columns, actual, reference, lonlat):
    """Return the largest difference beyond twice the median station spacing from `lonlat`."""
    scale = np.cos(np.radians(columns["lat"].mean())), 1
    stations = np.column_stack([columns["lon"], columns["lat"]]) * scale
    spacing = np.median(cKDTree(stations).query(stations, 2)[0][:, 1])
    distances = np.linalg.norm((actual.cell_lonlat - lonlat) * scale, axis=-1)
    return np.nanmax(np.abs(actual.values - reference.values)[:, distances > 2 * spacing])


def run_injection_trials(country, error_type, station_count, month):
    """Inject an error at each of `station_count` random stations, and return a Trial for each."""
    columns, trials = read_station_table(country), []
    rng = np.random.default_rng([*country.encode(), *error_type.encode()])
    for row in rng.choice(len(columns["row"]), station_count, replace=False).tolist():
        changed = inject_error(columns, error_type, row, month)
        reference = interpolate_stations(country, drop_row(columns, row), month=month)
        actual = interpolate_stations(country, changed, month=month)
        # A usual code is read as missing, and so never reaches the outlier test.
        is_missing = error_type == "code" and row not in {r["row"] for r in actual.outliers}
        shift = np.nanmax(np.abs(actual.values - reference.values))
        cause = actual.excluded.get(row, "missing" if is_missing and shift < 0.01 else None)
        try:
            undeclared = interpolate_stations(country, changed, month=month, UNIT="")
        except QgsProcessingException:
            distant_shift = np.nan
        else:
            reference = interpolate_stations(country, drop_row(columns, row), month=month, UNIT="")
            lonlat = changed["lon"][row], changed["lat"][row]
            distant_shift = _measure_distant_shift(columns, undeclared, reference, lonlat)
        trials.append(
            Trial(is_large_error(columns, error_type, row, month), cause, shift, distant_shift)
        )
    return trials
