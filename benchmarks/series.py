"""Accuracy on station series: new stations, gap filling, dry days and terrain covariates."""

import csv
import sys
import time
from functools import cache

import gis
import numpy as np
import planted_errors
from session import SHARED

SERIES_DIRECTORY = SHARED / "accuracy/series"
WET_THRESHOLD = 0.1


def _read_csv(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_best_peer_rmse():
    """Return each case's lowest reference RMSE at new stations, and for gap filling."""
    return {
        row["case"]: (
            min(float(row[name]) for name in ("idw", "automap")),
            min(float(value) for name, value in row.items() if name.startswith("gap")),
        )
        for row in _read_csv(SERIES_DIRECTORY / "peers.csv")
    }


@cache
def read_long_table(case):
    """Return each row's coordinates, the other columns, and the covariate names."""
    stations = {row["id"]: row for row in _read_csv(SERIES_DIRECTORY / case / "stations.csv")}
    rows = [stations[row["id"]] | row for row in _read_csv(SERIES_DIRECTORY / case / "values.csv")]
    columns = {
        name: np.array([row[name] for row in rows], float) for name in rows[0] if name != "date"
    }
    covariates = [name for name in columns if name not in ("id", "x", "y", "fold", "value", "gap")]
    xy = np.column_stack([columns.pop("x"), columns.pop("y")])
    return xy, columns | {"date": [row["date"] for row in rows]}, covariates


def build_parameters(case, crs="", **overrides):
    """Return the input parameters for `case`, with columns replaced by `overrides`."""
    xy, columns, covariates = read_long_table(case)
    layer = gis.make_points(xy, crs, **columns | overrides)
    return {
        "INPUT": layer,
        "FIELDS": ["value"],
        "TIME_FIELD": "date",
        "COVARIATE_FIELDS": covariates,
    }


def read_columns(output, *names):
    rows = gis.read_rows(output)
    return [np.array([row[name] for row in rows], float) for name in names]


def predict_new_stations(case, method="auto"):
    """Return the observed and predicted values, and whether each 90% interval covers its value."""
    result = gis.run_algorithm(
        method, **build_parameters(case), FOLD_FIELD="fold", OUTPUT_RESIDUALS=gis.TEMPORARY
    )
    names = "observed", "predicted", "lower90", "upper90"
    observed, predicted, low, high = read_columns(result["OUTPUT_RESIDUALS"], *names)
    if len(observed) != len(read_long_table(case)[0]):
        raise SystemExit(f"{method} was not tested on the same rows of {case} as the peers.")
    return observed, predicted, (low <= observed) & (observed <= high)


def fill_gaps(case):
    columns = read_long_table(case)[1]
    parameters = build_parameters(
        case, value=np.where(columns["gap"], np.nan, columns["value"]), true=columns["value"]
    )
    result = gis.run_algorithm("fillgaps", **parameters, OUTPUT=gis.TEMPORARY)
    outputs = read_columns(result["OUTPUT"], "true", "filled", "lower90", "upper90")
    true, filled, low, high = (
        column[: len(columns["gap"])][columns["gap"] == 1] for column in outputs
    )
    return true, filled, (low <= true) & (true <= high)


def compute_rmse(observed, predicted):
    return float(np.sqrt(np.mean((observed - predicted) ** 2)))


def score_temperature_map(country, **settings):
    """Return the RMSE of `temperaturemap` over twelve months, with the DEM."""
    parameters = (
        planted_errors.build_parameters(
            country, planted_errors.read_station_table(country), planted_errors.MONTHS
        )
        | settings
    )
    return gis.run_algorithm("temperaturemap", PIXEL_SIZE=0.2, VALIDATION="stations", **parameters)[
        "RMSE"
    ]


def main():
    print("| Case | Task | Best reference RMSE | Plugin RMSE | Ratio | Coverage | Seconds |")
    print("|---|---|" + "--:|" * 5)
    jobs = {"new stations": predict_new_stations, "gap filling": fill_gaps}
    for job_index, (name, job) in enumerate(jobs.items()):
        ratios = []
        for case, best in read_best_peer_rmse().items():
            start = time.perf_counter()
            observed, predicted, is_covered = job(case)
            ratios.append(compute_rmse(observed, predicted) / best[job_index])
            rmse = compute_rmse(observed, predicted)
            cells = f"{best[job_index]:g} | {rmse:.3f} | {ratios[-1]:.3f}"
            seconds = time.perf_counter() - start
            print(
                f"| {case} | {name} | {cells} | {is_covered.mean():.0%} | {seconds:.0f} |",
                flush=True,
            )
            if job is predict_new_stations and "rain" in case:
                precipitation = observed, predicted, is_covered
        print(f"| Geometric mean | {name} | | | {np.exp(np.mean(np.log(ratios))):.3f} | | |")
    observed, predicted, is_covered = precipitation
    print(
        f"\nPrecipitation: {np.mean(observed >= WET_THRESHOLD):.1%} of the days are wet, and "
        f"{np.mean(predicted >= WET_THRESHOLD):.1%} of the predictions; "
        f"ratio of totals {predicted.sum() / observed.sum():.3f}; "
        f"coverage {is_covered[observed >= WET_THRESHOLD].mean():.1%} at wet gauges."
    )
    for country in ("turkey", "colorado"):
        scores = [
            score_temperature_map(country, TERRAIN=use_terrain, **elevation_source)
            for elevation_source in ({}, {"COVARIATE_FIELDS": []})
            for use_terrain in (True, False)
        ]
        print(
            "{}: {:.3f} °C with terrain, {:.3f} without; DEM elevations: {:.3f} and {:.3f}.".format(
                country, *scores
            )
        )


if __name__ == "__main__":
    sys.exit(main())
