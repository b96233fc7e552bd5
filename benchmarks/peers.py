"""The peer tools. Each function returns its seconds, without start-up, and its result."""

import os
import subprocess
from functools import partial
from pathlib import Path

import gis
import numpy as np
from osgeo import gdal
from synthetic_inputs import EXTENT, SIDE, SOUTH, VARIOGRAM, WEST, time_call


def run_gdal_grid(points, algorithm, side, directory):
    """Run `gdal_grid`, which uses every core, and AVX for power 2."""
    path, bounds = str(Path(directory, "gdal.tif")), (WEST, SOUTH + SIDE, WEST + SIDE, SOUTH)
    options = gdal.GridOptions(
        width=side,
        height=side,
        outputBounds=bounds,
        outputType=gdal.GDT_Float32,
        algorithm=algorithm,
        zfield="v",
    )
    seconds, _ = time_call(lambda: gdal.Grid(path, points, options=options).FlushCache(), 1)
    dataset = gdal.Open(path)
    return seconds, dataset.ReadAsArray()[:: -1 if dataset.GetGeoTransform()[5] > 0 else 1].ravel()


def run_qgis_idw(points, side):
    """Run QGIS's IDW with power 2 on `side` x `side` cells."""
    column = gis.QgsVectorLayer(points).fields().lookupField("v")
    settings = {
        "INTERPOLATION_DATA": f"{points}::~::0::~::{column}::~::0",
        "DISTANCE_COEFFICIENT": 2,
        "EXTENT": EXTENT,
        "PIXEL_SIZE": SIDE / side,
    }
    seconds, result = time_call(
        lambda: gis.run_algorithm("qgis:idwinterpolation", OUTPUT=gis.TEMPORARY, **settings), 1
    )
    return seconds, gdal.Open(result["OUTPUT"]).ReadAsArray().ravel()


def run_pykrige(xy, values, cells, **options):
    """Return the seconds to set up and to predict, and the mean and standard error."""
    from pykrige.ok import OrdinaryKriging

    # PyKrige's exponential range is the practical one, three times gstat's.
    model = {
        "psill": VARIOGRAM["PARTIAL_SILL"],
        "range": 3 * VARIOGRAM["RANGE"],
        "nugget": VARIOGRAM["NUGGET"],
    }
    setup, kriging = time_call(lambda: OrdinaryKriging(*xy.T, values, "exponential", model), 1)
    seconds, (mean, variance) = time_call(lambda: kriging.execute("points", *cells.T, **options), 1)
    return setup, seconds, np.array([mean, np.sqrt(variance)])


def run_gstat(xy, values, cells, directory):
    """Krige `cells` from the 32 nearest points or, if `cells` is None, by leave-one-out."""
    np.savetxt(
        Path(directory, "data.txt"), np.column_stack([xy, values]), header="x y v", comments=""
    )
    call = "krige.cv(v ~ 1, ~x + y, data, model = model, verbose = FALSE)"
    if cells is not None:
        np.savetxt(Path(directory, "cells.txt"), cells, header="x y", comments="")
        call = "krige(v ~ 1, ~x + y, data, cells, model, nmax = 32, debug.level = 0)"
    sill, variogram_range, nugget = (
        VARIOGRAM[name] for name in ("PARTIAL_SILL", "RANGE", "NUGGET")
    )
    script = f"""
        library(gstat)
        data <- read.table("data.txt", header = TRUE)
        cells <- if ({int(cells is not None)}) read.table("cells.txt", header = TRUE)
        model <- vgm({sill}, "Exp", {variogram_range}, {nugget})
        seconds <- system.time(found <- {call})[["elapsed"]]
        writeBin(c(seconds, found$var1.pred, sqrt(found$var1.var)), "found.bin")
    """
    subprocess.run(
        ["Rscript", "-"], input=script, text=True, cwd=directory, check=True, capture_output=True
    )
    output = np.fromfile(Path(directory, "found.bin"))
    return output[0], output[1:].reshape(2, -1)


def run_automap(stations, cells, directory):
    """Fit and map one day. Both tables have x, y and elevation; `stations` also has the value."""
    np.savetxt(Path(directory, "data.txt"), stations, header="x y h v", comments="")
    np.savetxt(Path(directory, "cells.txt"), cells, header="x y h", comments="")
    script = """
        library(sp); library(automap)
        data <- read.table("data.txt", header = TRUE); coordinates(data) <- ~x + y
        cells <- read.table("cells.txt", header = TRUE); coordinates(cells) <- ~x + y
        seconds <- system.time(found <- autoKrige(v ~ h, data, cells, debug.level = 0))
        writeBin(c(seconds[["elapsed"]], found$krige_output$var1.pred), "found.bin")
    """
    program = os.environ["AUTOMAP_RSCRIPT"]
    subprocess.run(
        [program, "-"], input=script, text=True, cwd=directory, check=True, capture_output=True
    )
    output = np.fromfile(Path(directory, "found.bin"))
    return output[0], output[1:]


def run_gpboost(xy, values, sites):
    """Run Vecchia's approximation with 20 neighbours, exponential covariance and linear trend."""
    from gpboost import GPModel

    xy, sites = ((points - xy.mean(axis=0)) / xy.std() for points in (xy, sites))
    trend, site_trend = (np.column_stack([np.ones(len(points)), points]) for points in (xy, sites))

    def fit_and_predict():
        model = GPModel(
            gp_coords=xy, cov_function="exponential", gp_approx="vecchia", num_neighbors=20
        )
        model.fit(y=values, X=trend)
        return model.predict(gp_coords_pred=sites, X_pred=site_trend, predict_var=True)["mu"]

    return time_call(fit_and_predict, 1)


def train_anfis_toolbox(x, y, epochs):
    from anfis_toolbox import ANFISRegressor

    seconds, model = time_call(
        lambda: ANFISRegressor(n_mfs=3, epochs=epochs, random_state=0).fit(x, y), 1
    )
    return seconds, model.predict


def predict_anfis_toolbox(rule_base, columns):
    """Evaluate the plugin's `rule_base` with anfis-toolbox's network."""
    from anfis_toolbox.membership import GaussianMF
    from anfis_toolbox.model import TSKANFIS

    pairs = [
        np.unique(np.column_stack(pair), axis=0, return_inverse=True)
        for pair in zip(rule_base.centres.T, rule_base.widths.T)
    ]
    memberships = {
        f"x{n}": [GaussianMF(*parameters) for parameters in distinct]
        for n, (distinct, _) in enumerate(pairs)
    }
    network = TSKANFIS(
        memberships, rules=np.column_stack([index.ravel() for _, index in pairs]).tolist()
    )
    network.consequent_layer.parameters = np.roll(rule_base.consequents, -1, axis=1)
    seconds, output = time_call(lambda: network.predict(columns), 1)
    return seconds, output.ravel()


def run_pygad(x, y, counts, generations):
    """Evolve the same model with a NumPy fitness. Return the seconds and the best training RMSE."""
    import pygad

    x = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    column = np.repeat(np.arange(len(counts)), counts)
    start = np.concatenate(
        [
            *(np.linspace(0, 1, count) for count in counts),
            np.log(0.6 / (np.array(counts)[column] - 1)),
        ]
    )

    def compute_fitness(_, genes, __):
        centres, log_widths = genes.reshape(2, -1)
        degrees = np.exp(-0.5 * ((x[:, column] - centres) / np.exp(log_widths)) ** 2) + 1e-30
        strengths = np.ones((len(x), 1))
        for input_degrees in np.split(degrees, np.cumsum(counts)[:-1], axis=1):
            strengths = (strengths[:, :, None] * input_degrees[:, None]).reshape(len(x), -1)
        strengths /= strengths.sum(axis=1, keepdims=True)
        return -np.sqrt(np.mean((strengths @ (y @ strengths / strengths.sum(axis=0)) - y) ** 2))

    population = start + np.random.default_rng(0).normal(0, 0.1, (100, len(start)))
    search = pygad.GA(
        generations,
        50,
        compute_fitness,
        initial_population=population,
        random_mutation_min_val=-0.1,
        random_mutation_max_val=0.1,
        random_seed=0,
        suppress_warnings=True,
    )
    return time_call(search.run, 1)[0], -search.best_solution()[1]


def run_exactextract(raster, zones, repeat_count):
    """Return the time of the faster strategy, and each zone's mean in the last band."""
    from exactextract import exact_extract

    def extract(strategy):
        statistics = ["mean", "min", "max", "stdev"]
        return exact_extract(gdal.Open(raster), zones, statistics, strategy=strategy)

    runs = [
        time_call(partial(extract, f"{by}-sequential"), repeat_count)
        for by in ("feature", "raster")
    ]
    seconds, output = min(runs, key=lambda run: run[0])
    bands = gdal.Open(raster).RasterCount
    key = f"band_{bands}_mean" if bands > 1 else "mean"
    return seconds, np.array([zone["properties"][key] for zone in output])
