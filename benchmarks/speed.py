"""Run time and results of each job through processing.run, against its fastest peer.

The plugin's time is the median of at least three runs, from layer to GeoTIFF. Arguments select
jobs by name.
"""

import tempfile
from functools import partial
from pathlib import Path

import decisions
import gis
import inference
import numpy as np
import peers
import rules
import series
import synthetic_inputs
from job_selection import select_jobs
from osgeo import gdal
from session import SHARED
from speed_table import check_agreement, check_rmse, compute_rms, print_comparison
from synthetic_inputs import EXTENT, SIDE, VARIOGRAM, compute_cell_centres, time_call

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites

SEED = 2027
# The repeat count of a job that is so fast that timing noise matters.
SHORT_REPEATS = 7


def time_surface(algorithm, points, side, directory, **settings):
    """Return the run time, and the values (rasters, cells) of `side` x `side` cells."""
    outputs = {"OUTPUT": directory / "mean.tif"} | (
        {"OUTPUT_ERROR": directory / "error.tif"} if algorithm == "kriging" else {}
    )
    grid = {"EXTENT": EXTENT, "PIXEL_SIZE": SIDE / side}
    seconds, _ = time_call(
        lambda: gis.run_algorithm(
            algorithm, INPUT=points, FIELDS=["v"], FOLDS=0, **grid, **outputs, **settings
        )
    )
    return seconds, np.array([gis.read_raster(path).values.ravel() for path in outputs.values()])


def time_idw(directory):
    xy, values = synthetic_inputs.draw_samples(1500, SEED)
    points = synthetic_inputs.write_points(directory, xy, values)
    # gdal_grid's AVX path is in single precision, with approximate reciprocals.
    for power, side, tolerance in ((2, 4000, 1e-2), (2.5, 1000, 1e-4)):
        seconds, actual = time_surface("idw", points, side, directory, POWER=power, NEIGHBORS=0)
        peer_seconds, expected = peers.run_gdal_grid(
            points, f"invdist:power={power}", side, directory
        )
        print_comparison(
            f"IDW power {power}, all 1,500 points, {side}² cells",
            seconds,
            "gdal_grid",
            peer_seconds,
            check_agreement(actual, expected, values, tolerance),
        )
    seconds, actual = time_surface("idw", points, 1000, directory, POWER=2, NEIGHBORS=0)
    peer_seconds, expected = peers.run_qgis_idw(points, 1000)
    print_comparison(
        "IDW power 2, all 1,500 points, 1000²",
        seconds,
        "QGIS's IDW",
        peer_seconds,
        check_agreement(actual, expected, values),
    )

    xy, values = synthetic_inputs.draw_samples(100_000, SEED)
    points = synthetic_inputs.write_points(directory, xy, values)
    seconds, actual = time_surface("idw", points, 1000, directory, POWER=2, NEIGHBORS=12)
    # The smallest round radius that includes 12 points for every cell is fastest for the peer.
    radius = np.ceil(Sites(xy).tree.query(compute_cell_centres(1000), [12])[0].max() / 100) * 100
    peer_seconds, expected = peers.run_gdal_grid(
        points, f"invdistnn:power=2:max_points=12:radius={radius}", 1000, directory
    )
    print_comparison(
        "IDW, 12 nearest of 100,000, 1000²",
        seconds,
        "gdal_grid invdistnn",
        peer_seconds,
        check_agreement(actual, expected, values),
    )


def time_kriging(directory):
    xy, values = synthetic_inputs.draw_samples(1500, SEED)
    points, cells = synthetic_inputs.write_points(directory, xy, values), compute_cell_centres(1000)
    for name, neighbours, step, options in (
        ("all", None, 51, {}),
        ("32 nearest of", 32, 7, {"backend": "C", "n_closest_points": 32}),
    ):
        seconds, actual = time_surface(
            "kriging", points, 1000, directory, NEIGHBORS=neighbours, **VARIOGRAM
        )
        setup, peer_seconds, expected = peers.run_pykrige(xy, values, cells[::step], **options)
        check = check_agreement(actual[:, ::step], expected, values)
        print_comparison(
            f"Kriging with error, {name} 1,500 points, 1000²",
            seconds,
            f"PyKrige{' C' * bool(options)}, scaled from 1 cell in {step}",
            setup + peer_seconds * step,
            check,
        )

    xy, values = synthetic_inputs.draw_samples(100_000, SEED)
    seconds, actual = time_surface(
        "kriging",
        synthetic_inputs.write_points(directory, xy, values),
        1000,
        directory,
        **VARIOGRAM,
    )
    peer_seconds, expected = peers.run_gstat(xy, values, cells, directory)
    check = check_rmse(
        *(
            compute_rms(estimates[0] - synthetic_inputs.evaluate_true_field(cells))
            for estimates in (actual, expected)
        )
    )
    print_comparison(
        "Kriging with error, 100,000 points in patches, 1000²",
        seconds,
        "gstat, 32 nearest",
        peer_seconds,
        check,
    )


def time_leave_one_out(directory):
    xy, values = synthetic_inputs.draw_samples(400, SEED)
    settings = {
        "INPUT": synthetic_inputs.write_points(directory, xy, values),
        "FIELDS": ["v"],
        "VALIDATION": "leave_one_out",
        **VARIOGRAM,
    }
    seconds, result = time_call(
        lambda: gis.run_algorithm("kriging", OUTPUT_RESIDUALS=gis.TEMPORARY, **settings)
    )
    peer_seconds, expected = peers.run_gstat(xy, values, None, directory)
    print_comparison(
        "Leave-one-out kriging, 400 points",
        seconds,
        "gstat krige.cv",
        peer_seconds,
        check_agreement(
            gis.read_column(result["OUTPUT_RESIDUALS"], "predicted"), expected[0], values
        ),
    )


def time_daily_series(directory):
    """Time a year of daily maps. The peer fits and maps three days, and its time is scaled."""
    case, path = "croatia_temperature", str(series.SERIES_DIRECTORY / "croatia_temperature/dem.tif")
    parameters = series.build_parameters(case, gis.UTM) | {
        "COVARIATES": [path],
        "COVARIATE_FIELDS": ["elev"],
    }
    outputs = {"OUTPUT": directory / "days.tif", "OUTPUT_ERROR": directory / "errors.tif"}
    seconds, _ = time_call(lambda: gis.run_algorithm("auto", FOLDS=0, **parameters, **outputs))
    (xy, columns, _), dem, actual = (
        series.read_long_table(case),
        gis.read_raster(path),
        gdal.Open(str(outputs["OUTPUT"])),
    )
    cells = np.column_stack([*(a.ravel() for a in np.meshgrid(dem.x, dem.y)), dem.values.ravel()])
    stations, days = (
        np.column_stack([xy, columns["elev"], columns["value"]]),
        sorted(set(columns["date"])),
    )
    times, differences = [], []
    for band in (15, 135, 255):
        day_seconds, expected = peers.run_automap(
            stations[np.array(columns["date"]) == days[band]], cells, directory
        )
        times.append(day_seconds)
        differences.append(
            np.median(np.abs(actual.GetRasterBand(band + 1).ReadAsArray().ravel() - expected))
        )
    job, check = (
        "`auto` with error, Croatia's 366 days, 490 x 487",
        f"Median difference {max(differences):.1f} °C",
    )
    print_comparison(job, seconds, "automap, scaled from 3 days", np.mean(times) * len(days), check)


def time_training(directory):
    rng = np.random.default_rng(SEED)
    x = rng.uniform(-1, 1, (2840, 4))
    y = (
        np.sin(3 * x[:, 0])
        + x[:, 1] * x[:, 2]
        + np.exp(-3 * x[:, 3] ** 2)
        + rng.normal(0, 0.1, len(x))
    )
    table, test_table = (
        gis.make_table(y=y[part], **dict(zip("abcd", x[part].T)))
        for part in (slice(840), slice(840, None))
    )

    def train(rows, **settings):
        model = directory / "model.json"
        seconds, _ = time_call(
            lambda: gis.run_algorithm(
                "traintable",
                INPUT=table,
                FIELD="y",
                PREDICTORS=list("abcd"),
                TEST_FRACTION=0,
                OUTPUT_MODEL=model,
                **settings,
            )
        )
        actual = gis.run_algorithm(
            "predictfeatures", MODEL=model, INPUT=rows, OUTPUT=gis.TEMPORARY
        )["OUTPUT"]
        return seconds, compute_rms(
            gis.read_column(actual, "predicted") - gis.read_column(actual, "y")
        )

    seconds, error = train(test_table, METHOD="anfis", MEMBERSHIPS="3", EPOCHS=50)
    peer_seconds, predict = peers.train_anfis_toolbox(x[:840], y[:840], 50)
    print_comparison(
        "ANFIS, 840 rows, 81 rules, per epoch of 50",
        seconds / 50,
        "anfis-toolbox",
        peer_seconds / 50,
        check_rmse(error, compute_rms(predict(x[840:]) - y[840:])),
    )
    seconds, error = train(
        table,
        METHOD="fuzzygenetic",
        MEMBERSHIPS="3-3-2-3",
        CONSEQUENT="constant",
        GENERATIONS=1000,
        POPULATION=100,
        PATIENCE=0,
    )
    peer_seconds, peer_error = peers.run_pygad(x[:840], y[:840], (3, 3, 2, 3), 1000)
    print_comparison(
        "Genetic, 840 rows, 3-3-2-3, 1,000 x 100",
        seconds,
        "PyGAD",
        peer_seconds,
        check_rmse(error, peer_error),
    )


def time_rule_rasters(directory):
    xy, values = synthetic_inputs.draw_samples(840, SEED)
    points, model, step = (
        synthetic_inputs.write_points(directory, xy, values),
        directory / "rules.json",
        21,
    )
    # The peer needs as many memberships on each input, so 81 rules take two covariates.
    terrain = [synthetic_inputs.write_dem(directory, 2000, shift) for shift in (777, 31_000)]
    for name, memberships, rasters in (
        ("", "9-9", []),
        (" with two covariates", "3-3-3-3", terrain),
    ):
        grid = {"COVARIATES": rasters, "EXTENT": EXTENT, "PIXEL_SIZE": SIDE / 2000}
        gis.run_algorithm(
            "anfis",
            INPUT=points,
            FIELDS=["v"],
            MEMBERSHIPS=memberships,
            EPOCHS=0,
            FOLDS=0,
            OUTPUT_MODEL=model,
            **grid,
        )
        seconds, result = time_call(
            lambda grid=grid: gis.run_algorithm(
                "predictraster", MODEL=model, OUTPUT=directory / "rules.tif", **grid
            )
        )
        saved = SavedModel.load(model)
        rule_base = saved.surface.list_leaves()[0].model
        covariates = (
            np.column_stack([gis.read_raster(path).values.ravel()[::step] for path in rasters])
            if rasters
            else None
        )
        sites = Sites(saved.frame.positions(compute_cell_centres(2000)[::step]), covariates)
        peer_seconds, expected = peers.predict_anfis_toolbox(
            rule_base, rule_base.inputs.encode_sites(sites).T
        )
        expected += rule_base.inputs.compute_extrapolation(sites, rule_base.extrapolation_slopes)
        check = check_agreement(
            gis.read_raster(result["OUTPUT"]).values.ravel()[::step], expected, values
        )
        print_comparison(
            f"81 rules to a raster{name}, per million of 2000² cells",
            seconds / 4,
            f"anfis-toolbox, scaled from 1 cell in {step}",
            peer_seconds * step / 4,
            check,
        )


def time_zonal_statistics(directory):
    dem = gis.read_raster(SHARED / "data/turkey/dem_30s.tif")
    zones = str(SHARED / "data/turkey/provinces.geojson")
    west, size, _, north, *_ = dem.transform
    raster = gis.write_raster(
        directory / "months.tif",
        np.arange(12)[:, None, None] - dem.values / 150,
        west,
        north,
        size,
        "EPSG:4326",
    )
    discs, hills = (
        synthetic_inputs.write_zones(directory, 100),
        synthetic_inputs.write_dem(directory, 4000),
    )
    # The plugin weights cells by their true area on a geographic grid, unlike the peer.
    for name, polygons, cells, band, tolerance in (
        ("81 provinces, 12 bands of 2340 x 780", zones, raster, 12, 5e-3),
        ("10,000 small zones, 4000² cells", discs, hills, 1, 1e-6),
    ):
        settings = {"INPUT": polygons, "INPUT_RASTER": cells, "OUTPUT": gis.TEMPORARY}
        seconds, result = time_call(
            partial(gis.run_algorithm, "zonalstatistics", **settings), SHORT_REPEATS
        )
        peer_seconds, expected = peers.run_exactextract(cells, polygons, SHORT_REPEATS)
        check = check_agreement(
            gis.read_column(result["OUTPUT"], f"b{band}_mean"), expected, expected, tolerance
        )
        print_comparison(f"Zonal statistics, {name}", seconds, "exactextract", peer_seconds, check)


JOBS = {
    "idw": time_idw,
    "kriging": time_kriging,
    "leave_one_out": time_leave_one_out,
    "daily": time_daily_series,
    "training": time_training,
    "rule_rasters": time_rule_rasters,
    "zonal": time_zonal_statistics,
    "validated_rules": rules.time_rule_validation,
    "rule_maps": rules.time_rule_maps,
    "inference": inference.time_inference,
    "simulation": decisions.time_simulation,
    "zone_intervals": decisions.time_zone_intervals,
}

if __name__ == "__main__":
    gdal.UseExceptions()
    print(
        "| Job | Time (s) | Peer | Peer time (s) | Speed-up | Result |\n|---|--:|---|--:|--:|---|"
    )
    for _, job in select_jobs(JOBS):
        with tempfile.TemporaryDirectory() as scratch:
            job(Path(scratch))
