"""Train a model of every type with an earlier release, and save its predictions.

Usage: release_models.py RELEASE_SCRIPTS_DIRECTORY OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

FIXED_VARIOGRAM = {"VARIOGRAM": "spherical", "NUGGET": 0.1, "PARTIAL_SILL": 4, "RANGE": 6000}
ELEVATION_PARAMETERS = {"COVARIATE_FIELDS": ["elev"]}
MONTHLY_PARAMETERS = {"TIME_FIELD": "month"}
# Case name: (algorithm id, point count, parameters).
CASES = {
    "patches_by_size": ("kriging", 2700, {}),
    "patches_by_roughness": ("kriging", 500, {"FIELDS": ["rough"]}),
    "patches_with_a_covariate": ("kriging", 450, {"FUZZY_DRIFT": True, **ELEVATION_PARAMETERS}),
    "patches_of_a_fixed_model": ("kriging", 2700, {"ANGLE": 30, "RATIO": 0.5, **FIXED_VARIOGRAM}),
    "nearest": ("kriging", 80, {"NEIGHBORS": 9, "TREND": "quadratic", "VARIOGRAM": "linear"}),
    "log": ("kriging", 300, {"FIELDS": ["lead"], "TRANSFORM": "log", **ELEVATION_PARAMETERS}),
    "sqrt": ("kriging", 300, {"FIELDS": ["lead", "rain"], "TRANSFORM": "sqrt"}),
    "biased_sqrt": (
        "kriging",
        200,
        {"FIELDS": ["rain"], "TRANSFORM": "sqrt", **FIXED_VARIOGRAM, "NUGGET": 9},
    ),
    "idw_log": ("idw", 300, {"FIELDS": ["lead", "rain"], "TRANSFORM": "log", "POWER": 2}),
    "idw_sqrt": ("idw", 300, {"FIELDS": ["lead"], "TRANSFORM": "sqrt", "RADIUS": 3000}),
    "idw_of_one_point": ("idw", 1, {}),
    "auto": ("auto", 420, {"FIELDS": ["lead", "t"], **ELEVATION_PARAMETERS}),
    "auto_wide": ("auto", 60, {"FIELDS": ["t_jan", "t_jul"]}),
    "auto_long": ("auto", 60, {"FIELDS": ["t", "rain"], **MONTHLY_PARAMETERS}),
    "dated": ("takagisugeno", 40, {"TIME_FIELD": "day", "CLUSTERS": 4, "KRIGE_RESIDUALS": True}),
    "labelled": (
        "anfis",
        40,
        {"TIME_FIELD": "round", "EPOCHS": 2, "FIELDS": ["rain"], **ELEVATION_PARAMETERS},
    ),
    "genetic": (
        "fuzzygenetic",
        60,
        {"GENERATIONS": 5, "MINIMUM": 15, "MAXIMUM": 22, **MONTHLY_PARAMETERS},
    ),
    "network": ("fuzzyneural", 60, {"FIELDS": ["lead"], "TRANSFORM": "log", "MEMBERSHIPS": 3}),
}


def make_sample_layer(point_count, seed, has_time_fields, crs):
    """Return random points. If `seed` > 0, their extent and elevations exceed those of seed 0."""
    import gis
    import numpy as np

    rng, time_count = np.random.default_rng(seed), 2 if has_time_fields else 1
    xy = rng.uniform(-3000 * seed, 10_000 + 3000 * seed, (point_count, 2)).repeat(time_count, 0)
    elevation = rng.uniform(0, 900 + 900 * seed, point_count).repeat(time_count)
    signal, noise = np.sin(xy[:, 0] / 1500) + xy[:, 1] / 8000, rng.normal(size=len(xy))
    columns = {
        "elev": elevation,
        "t": 20 + 3 * signal - elevation / 150 + noise / 3,
        "t_jan": signal + noise / 3,
        "t_jul": 20 - signal + noise / 3,
        "rough": noise * np.where(xy[:, 0] > 5000, 9, 1) + signal,
        "lead": np.exp(signal + elevation / 900 + rng.exponential(0.9, len(xy))),
        "rain": 20 * np.maximum(signal + noise / 2, 0),
    }
    if has_time_fields:
        columns |= {"month": [7, 1] * point_count, "round": ["wet", "dry"] * point_count}
        columns["day"] = ["2020-01-05", "2020-01-06"] * point_count
    return gis.make_points(gis.reproject_xy(xy + gis.ORIGIN, gis.UTM, crs), crs, **columns)


def predict_columns(case_name, model_directory):
    """Apply a saved model to new points, and return {name: values} of the added columns."""
    import gis

    points = make_sample_layer(150, 1, "TIME_FIELD" in CASES[case_name][2], gis.UTM)
    model_path = model_directory / f"{case_name}.json"
    result = gis.run_algorithm(
        "predictfeatures", MODEL=model_path, INPUT=points, THRESHOLD=9, OUTPUT=gis.TEMPORARY
    )
    added_columns = result["OUTPUT"].fields().names()[len(points.fields()) :]
    return {column: gis.read_column(result["OUTPUT"], column) for column in added_columns}


def main(scripts_directory, output_directory):
    """Write <case>.json (the model) and <case>.npz (its predictions) for each of CASES."""
    sys.path.insert(0, scripts_directory)
    import gis
    import numpy as np

    # This is the release's own copy of `gis`, in which these functions have other names.
    gis.make_points, gis.reproject_xy = gis.points, gis.reproject
    gis.run_algorithm, gis.read_column = gis.run, gis.column
    for case_index, (name, (algorithm, point_count, parameters)) in enumerate(CASES.items()):
        samples = make_sample_layer(
            point_count, 0, "TIME_FIELD" in parameters, (gis.UTM, "EPSG:4326")[case_index % 2]
        )
        defaults = {"INPUT": samples, "FIELDS": ["t"], "FOLDS": 0}
        gis.run_algorithm(
            algorithm, OUTPUT_MODEL=Path(output_directory, f"{name}.json"), **defaults | parameters
        )
        np.savez(Path(output_directory, name), **predict_columns(name, Path(output_directory)))


if __name__ == "__main__":
    main(*sys.argv[1:])
