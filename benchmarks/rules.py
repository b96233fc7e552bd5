"""Run time and accuracy of the fuzzy rules, against a random forest with kriged residuals."""

import csv
import subprocess
from functools import partial

import gis
import numpy as np
import synthetic_inputs
from session import SHARED, load_csv_points
from speed_table import check_rmse, compute_rms, print_comparison
from synthetic_inputs import EXTENT, SIDE, SOUTH, WEST, time_call

_FOREST = """
    suppressMessages({library(ranger); library(gstat)})
    forest_kriging <- function(data, sites) {
        forest <- ranger(value ~ ., data, seed = 1, verbose = FALSE)
        data$left <- data$value - forest$predictions
        half <- var(data$left) / 2
        lags <- variogram(left ~ 1, ~x + y, data)
        model <- fit.variogram(lags, vgm(half, "Exp", max(lags$dist) / 4, half))
        nearest <- if (nrow(sites) > 10000) 32 else Inf
        kriged <- krige(left ~ 1, ~x + y, data, sites[c("x", "y")], model, nmax = nearest,
                        debug.level = 0)
        predict(forest, sites, verbose = FALSE)$predictions + kriged$var1.pred
    }
"""


def _run_r(commands, directory):
    """Run R `commands`, which set `seconds` and the predictions `found`, and return both."""
    script = f'{_FOREST}{commands}\nwriteBin(c(seconds[["elapsed"]], found), "found.bin")'
    subprocess.run(
        ["Rscript", "-"], input=script, text=True, cwd=directory, check=True, capture_output=True
    )
    peer_output = np.fromfile(directory / "found.bin")
    return peer_output[0], peer_output[1:]


def time_rule_validation(directory):
    """Time five cross-validation folds and a final fit, for the plugin and for the peer."""
    path = SHARED / "accuracy/covariates/usa_al.csv"
    peer_seconds, peer_output = _run_r(
        f"""
        data <- read.csv("{path}", stringsAsFactors = TRUE); fold <- data$fold; data$fold <- NULL
        found <- data$value
        seconds <- system.time({{
            for (k in 1:5) found[fold == k] <- forest_kriging(data[fold != k, ], data[fold == k, ])
            forest_kriging(data, data[1:2, ])
        }})
        """,
        directory,
    )
    layer = load_csv_points(path)
    covariates = layer.fields().names()[2:-2]
    settings = {"FIELDS": ["value"], "COVARIATE_FIELDS": covariates, "FOLD_FIELD": "fold"}
    for method in ("fuzzyrules", "auto"):
        seconds, result = time_call(partial(gis.run_algorithm, method, INPUT=layer, **settings))
        check = check_rmse(
            result["RMSE"], compute_rms(peer_output - gis.read_column(layer, "value"))
        )
        job = f"`{method}`, five folds of 1,500 points with 35 covariates"
        print_comparison(job, seconds, "ranger and gstat", peer_seconds, check)


def time_rule_maps(directory, side=1000, step=10):
    """Time training and prediction of a million cells. The peer predicts one cell in `step`."""
    rng, cells = np.random.default_rng(5), synthetic_inputs.compute_cell_centres(side)
    coarse = synthetic_inputs.compute_cell_centres(side // 10)
    coarse_layers = np.array(
        [synthetic_inputs.evaluate_true_field(coarse + 7001 * n) for n in range(1, 31)]
    ).reshape(30, side // 10, -1)
    layers = coarse_layers.repeat(10, 1).repeat(10, 2) + rng.normal(0, 0.5, (30, side, side))
    layers = layers.astype(np.float32)
    raster = gis.write_raster(directory / "covariates.tif", layers, WEST, SOUTH + SIDE, SIDE / side)
    a, b, c, d = layers[:4].reshape(4, -1)
    truth = (
        synthetic_inputs.evaluate_true_field(cells) / 2
        + np.abs(a)
        + 4 * (b > 1) * (c < 0)
        + 2 * np.tanh(d)
    )
    table = np.column_stack([cells, layers.reshape(30, -1).T])
    sample_indices = rng.choice(len(cells), 1500, replace=False)
    values = truth[sample_indices] + rng.normal(0, 1, 1500)
    names = ["x", "y", *(f"c{n}" for n in range(30))]
    with open(directory / "data.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [[*names, "value"], *np.column_stack([table[sample_indices], values])]
        )
    table[::step].tofile(directory / "cells.bin")
    peer_seconds, peer_output = _run_r(
        """
        data <- read.csv("data.csv")
        cells <- readBin("cells.bin", "double", file.size("cells.bin") / 8)
        cells <- setNames(as.data.frame(matrix(cells, ncol = 32, byrow = TRUE)), names(data)[1:32])
        fitting <- system.time(forest_kriging(data, cells[1:2, ]))
        seconds <- system.time(found <- forest_kriging(data, cells))
        """
        + f"seconds <- fitting + {step} * (seconds - fitting)",
        directory,
    )
    points = synthetic_inputs.write_points(directory, cells[sample_indices], values)
    settings = {"INPUT": points, "FIELDS": ["v"], "COVARIATES": [raster], "FOLDS": 0}
    settings |= {"EXTENT": EXTENT, "OUTPUT": directory / "map.tif"}
    for method in ("fuzzyrules", "auto"):
        seconds, result = time_call(partial(gis.run_algorithm, method, **settings))
        errors = gis.read_raster(result["OUTPUT"]).values.ravel() - truth
        check = check_rmse(compute_rms(errors[::step]), compute_rms(peer_output - truth[::step]))
        job = f"`{method}`, 1,500 points to a million cells with 30 covariates"
        print_comparison(
            job, seconds, f"ranger and gstat, scaled from 1 cell in {step}", peer_seconds, check
        )
