"""The experiments of the three papers, repeated on ../shared/data with default settings."""

import csv
import tempfile
import time
from pathlib import Path

import accuracy
import gis
import numpy as np
from job_selection import select_jobs
from qgis.core import QgsVectorLayer
from scipy.signal import lfilter
from session import SHARED, load_csv_points

DATA = SHARED / "data"
# Each method's algorithm and settings, and its test RMSE in the temperature paper.
TEMPERATURE_METHODS = {
    "Fuzzy-genetic": ("fuzzygenetic", {}, 2.32),
    "ANFIS, grid": ("anfis", {"PARTITION": "grid"}, 2.91),
    "ANFIS, subtractive": ("anfis", {"PARTITION": "subtractive"}, 5.41),
    "ANFIS, c-means": ("anfis", {"PARTITION": "fcm"}, 12.5),
    "Takagi–Sugeno": ("takagisugeno", {}, None),
    "Fuzzy neural network": ("fuzzyneural", {}, None),
    "Kriging": ("kriging", {}, None),
}
MONTHLY = {"FIELDS": ["tmean"], "TIME_FIELD": "month", "COVARIATE_FIELDS": ["elev"]}
SOIL_CASES = ("meuse_lead", "meuse_zinc", "jura_ni", "jura_pb")
# The rainfall paper's RMSE: its network, linear regression, Gaussian process and perceptron.
RAINFALL = {"tmax": (0.74, 0.71, 0.56, 0.50), "rain": (60.45, 58.34, 64.51, 146.74)}
READINGS = ("wind", "sun", "rh", "tmax", "tmean", "tmin", "rain")
HORIZON = 3


def load_normals(country="turkey", station_count=None, seed=0):
    layer = load_csv_points(DATA / country / "normals_long.csv", "lon", "lat", "EPSG:4326")
    if station_count:
        ids = np.random.default_rng(seed).choice(
            sorted({row["id"] for row in gis.read_rows(layer)}), station_count, replace=False
        )
        layer.setSubsetString(f'"id" IN ({", ".join(map(str, ids))})')
    return layer


def compute_monthly_rmse(method_name, layer):
    algorithm, settings, _ = TEMPERATURE_METHODS[method_name]
    return gis.run_algorithm(algorithm, INPUT=layer, FOLDS=3, **MONTHLY, **settings)["RMSE"]


def predict_monthly_maps(method_name, country):
    """Return the twelve monthly maps (months, cells)."""
    algorithm, settings, _ = TEMPERATURE_METHODS[method_name]
    result = gis.run_algorithm(
        algorithm,
        INPUT=load_normals(country),
        COVARIATES=[str(DATA / country / "dem.tif")],
        FOLDS=0,
        OUTPUT=gis.TEMPORARY,
        **MONTHLY,
        **settings,
    )
    return gis.read_raster(result["OUTPUT"]).values.reshape(12, -1)


def compute_kriging_differences(maps, kriged_maps):
    """Return the largest difference from kriging, and the largest monthly 95th percentile."""
    differences = np.abs(maps - kriged_maps)
    return np.nanmax(differences), np.nanpercentile(differences, 95, axis=1).max()


def load_text_table(path, options=""):
    return QgsVectorLayer(f"{path.as_uri()}?geomType=none{options}", "station", "delimitedtext")


def train_belo_horizonte(field, **settings):
    """Return the rows of the score table, the number of rules, and the run time in seconds."""
    layer = load_text_table(DATA / "belo_horizonte/monthly_2000_2019.csv")
    predictors = [name for name in ("year", "month", *READINGS) if name != field]
    with tempfile.TemporaryDirectory() as directory:
        model, start = Path(directory, "model.json"), time.perf_counter()
        result = gis.run_algorithm(
            "traintable",
            INPUT=layer,
            FIELD=field,
            PREDICTORS=predictors,
            ORDER_FIELD="date",
            OUTPUT=gis.TEMPORARY,
            OUTPUT_MODEL=model,
            **settings,
        )
        seconds = time.perf_counter() - start
        return (
            gis.read_rows(result["OUTPUT"]),
            gis.run_algorithm("explainmodel", MODEL=model)["RULES"],
            seconds,
        )


def report_temperature():
    print(
        "| Method | Paper, 70 stations | Plugin, 70 | Plugin, 213 | Difference from kriging, "
        "Turkey | Difference from kriging, Colorado |\n|---|--:|--:|--:|--:|--:|"
    )
    kriged = {
        country: predict_monthly_maps("Kriging", country) for country in ("turkey", "colorado")
    }
    for name, (_, _, paper) in TEMPERATURE_METHODS.items():
        subset_rmse = np.mean(
            [
                compute_monthly_rmse(name, load_normals(station_count=70, seed=seed))
                for seed in range(5)
            ]
        )
        differences = [
            "{:.1f} / {:.1f}".format(
                *compute_kriging_differences(predict_monthly_maps(name, country), maps)
            )
            if name != "Kriging"
            else ""
            for country, maps in kriged.items()
        ]
        print(
            f"| {name} | {paper or ''} | {subset_rmse:.2f} | "
            f"{compute_monthly_rmse(name, load_normals()):.2f} |",
            " | ".join(differences),
            "|",
            flush=True,
        )


def report_soil():
    peer_rmse = accuracy.read_peer_rmse()
    rmse = {
        m: np.array([accuracy.score_held_out(m, case)[0] for case in SOIL_CASES])
        for m in ("takagisugeno", "idw", "kriging")
    }
    rmse["IDW, power 2"] = np.array([peer_rmse[case]["idw"] for case in SOIL_CASES])
    print("| Method |", " | ".join(SOIL_CASES), "| Ratio to IDW, power 2 |\n|---|" + "--:|" * 5)
    for name, errors in rmse.items():
        print(
            f"| {name} |",
            " | ".join(f"{e:.4g}" for e in errors),
            f"| {accuracy.compute_geometric_mean(errors / rmse['IDW, power 2']):.3f} |",
        )
    rows = gis.read_rows(
        gis.run_algorithm(
            "sparsity",
            INPUT=load_csv_points(DATA / "meuse/meuse.csv"),
            FIELDS=["lead"],
            REPEATS=16,
            OUTPUT=gis.TEMPORARY,
        )["OUTPUT"]
    )
    print(
        "\n| Samples kept |",
        " | ".join(f"{row['kept']:g}%" for row in rows[:6]),
        "|\n|---|" + "--:|" * 6,
    )
    for start in range(0, len(rows), 6):
        print(
            f"| {rows[start]['method']} |",
            " | ".join(f"{r['rmse']:.1f} ({r['score']:.1f})" for r in rows[start : start + 6]),
            "|",
        )


def report_rainfall():
    print(
        "| Field | | Network | Linear | Gaussian process | Perceptron | Climatology | Persistence "
        "| Rules | Seconds |\n|---|---|" + "--:|" * 8
    )
    for field, paper in RAINFALL.items():
        print(f"| {field} | Paper |", " | ".join(map(str, paper)), "| | | | |")
        for name, settings in (
            ("Plugin", {}),
            (
                "Plugin, the paper's settings",
                {"MEMBERSHIPS": "2", "BOOTSTRAPS": 16, "CONSENSUS": 0.5},
            ),
        ):
            scores, rules, seconds = train_belo_horizonte(field, **settings)
            print(
                f"| | {name} |",
                " | ".join(f"{row['rmse']:.3g}" for row in scores),
                f"| {rules} | {seconds:.2f} |",
            )


def score_forecast(layer, field, order="date", **settings):
    """Return (4, steps): the RMSE of the model, climatology and persistence, and the coverage."""
    scores = gis.run_algorithm(
        "traintable",
        INPUT=layer,
        FIELD=field,
        ORDER_FIELD=order,
        OUTPUT=gis.TEMPORARY,
        **{"HORIZON": HORIZON, **settings},
    )["OUTPUT"]
    steps = int(gis.read_column(scores, "step").max())
    rmse, coverage = (gis.read_column(scores, n).reshape(steps, -1).T for n in ("rmse", "coverage"))
    return np.array([*rmse[:3], coverage[0]])


def make_ar1_series(autocorrelation, seed, month_count=360):
    """Return a monthly table of an annual cycle plus AR(1) noise, and the true model's RMSE."""
    anomaly = lfilter(
        [1], [1, -autocorrelation], np.random.default_rng(seed).normal(size=month_count)
    )
    months = np.arange("1990-01", "2100-01", dtype="M8[M]")[:month_count]
    wave = 5 * np.sin(np.arange(month_count) * np.pi / 6)
    tested = anomaly[round(0.7 * month_count) - 1 :]
    true_model_rmse = [
        np.sqrt(np.mean((tested[step:] - autocorrelation**step * tested[:-step]) ** 2))
        for step in range(1, HORIZON + 1)
    ]
    return gis.make_table(date=months.astype(str), v=wave + anomaly), np.array(true_model_rmse)


def load_complete_series(case, station_count):
    """Return tables of evenly spaced stations, among those that report 90% of the time steps."""
    stations = {}
    with open(SHARED / "accuracy/series" / case / "values.csv", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            stations.setdefault(int(row["id"]), {})[row["date"]] = float(row["value"])
    max_length = max(map(len, stations.values()))
    complete = [record for _, record in sorted(stations.items()) if len(record) >= 0.9 * max_length]
    selected = complete[:: len(complete) // station_count][:station_count]
    return [gis.make_table(date=list(record), v=list(record.values())) for record in selected]


def report_forecasts():
    def print_row(name, runs, best=None):
        """Print the mean scores, and the number of series in which the model was best."""
        *errors, coverage = np.mean(runs, axis=0)
        cells = [
            " / ".join(f"{e:.{1 if e > 20 else 2}f}" for e in step_errors) for step_errors in errors
        ]
        win_count = sum((run[0] ** 2).sum() < (run[1:3] ** 2).sum(axis=1).min() for run in runs)
        cells += ["" if best is None else " / ".join(f"{e:.2f}" for e in best)]
        cells += [f"{coverage.mean():.0%}", f"{win_count} of {len(runs)}"]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)

    print(
        "| Series | Forecast | Climatology | Persistence | True model | Coverage | "
        "Better than both |\n|---|" + "--:|" * 6
    )
    directory, fields = DATA / "belo_horizonte", ("tmax", "tmean", "rain")
    monthly = load_text_table(directory / "monthly_2000_2019.csv")
    for field in fields:
        print_row(f"Belo Horizonte, {field}", [score_forecast(monthly, field)])
        predictors = [name for name in READINGS if name != field]
        print_row(
            "… with the other readings", [score_forecast(monthly, field, PREDICTORS=predictors)]
        )
    for name, file, column_indices in (
        ("Itaperuna", "83695_M_1993-01-01_2022-12-31", {"tmax": 2, "rain": 1}),
        ("Belo Horizonte, daily", "83587_D_1990-01-01_2020-12-31", {"tmax": 4, "rain": 3}),
    ):
        raw = load_text_table(directory / f"raw/dados_{file}.csv", "&delimiter=;&skipLines=10")
        names = raw.fields().names()
        for field, column_index in column_indices.items():
            print_row(f"{name}, {field}", [score_forecast(raw, names[column_index], names[0])])
    for case in ("colorado_tmin", "croatia_temperature"):
        print_row(case, [score_forecast(layer, "v") for layer in load_complete_series(case, 6)])
    for autocorrelation in (0, 0.5, 0.9):
        layers, best = zip(*(make_ar1_series(autocorrelation, seed) for seed in range(3)))
        runs = [score_forecast(layer, "v") for layer in layers]
        print_row(f"Generated, autocorrelation {autocorrelation}", runs, np.mean(best, axis=0))


JOBS = {
    "temperature": report_temperature,
    "soil": report_soil,
    "rainfall": report_rainfall,
    "forecasts": report_forecasts,
}

if __name__ == "__main__":
    for word, job in select_jobs(JOBS):
        print(f"\n## {word}\n")
        job()
