"""Legitimate input, on which no value may be excluded or reinterpreted."""

import csv
import re
from collections import Counter

import gis
import legitimate_surveys
import numpy as np
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsRasterLayer
from session import SHARED, load_csv_points

from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites

OUTCOMES = ("runs", "refused", "flagged", "excluded", "reinterpreted")
_GEOGRAPHIC = {"x_field": "lon", "y_field": "lat", "crs": "EPSG:4326"}
_CLIMATE_UNITS = {r"t(min|mean|max)(_\w+)?|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec": "°C"}
_CLIMATE_UNITS |= {r"prcp(_\w+)?|rain": "mm", "rh": "%", "wspd": "m/s", r"wetdays_\w+": "days"}
_SOIL_UNITS = {"cadmium|copper|lead|zinc|c[doru]|ni|pb|zn|as|hg|HF[LMP]": "mg/kg", "[uv]": "ppm"}
_SOIL_UNITS |= {"om|sand|silt|clay": "%", "depth_m": "m", "value": ""}
_TIME_FIELDS = {"date", "month", "time"}


def check_survey(kind, seed, directory):
    """Return the outcomes of one generated survey.

    IDW is exact, so a value is reinterpreted if its model gives another at the sample's location.
    """
    survey, parameters = legitimate_surveys.make_survey_parameters(kind, seed, directory)
    plain_parameters = {name: parameters[name] for name in ("INPUT", "FIELDS", "UNIT")}
    try:
        outcomes = _count_outliers(parameters)
        result = gis.run_algorithm("idw", **plain_parameters, FOLDS=0, OUTPUT_MODEL=gis.TEMPORARY)
    except QgsProcessingException:
        return Counter(runs=1, refused=1)
    saved = SavedModel.load(result["OUTPUT_MODEL"])
    predicted = saved.surface.predict(Sites(saved.frame.positions(survey.xy + gis.ORIGIN))).mean[0]
    is_changed = ~np.isclose(predicted, survey.values, atol=1e-4)
    is_changed |= saved.surface.bands[0].variable.is_direction
    return outcomes + Counter(reinterpreted=int(is_changed.sum()))


def check_raster(path):
    """Return the outcomes of one raster: reinterpreted if its zonal mean is not its cells' mean."""
    dataset, layer = gdal.Open(str(path)), QgsRasterLayer(str(path))
    band = dataset.GetRasterBand(1)
    cells = band.ReadAsArray()[band.GetMaskBand().ReadAsArray() > 0].astype(float)
    zones = gis.make_layer("Polygon", [layer.extent().asWktPolygon()], layer.crs().authid())
    parameters = {"INPUT": zones, "STATISTICS": ["mean", "min", "max"], "OUTPUT": gis.TEMPORARY}
    try:
        (row,) = gis.read_rows(
            gis.run_algorithm("zonalstatistics", INPUT_RASTER=layer, **parameters)["OUTPUT"]
        )
    except QgsProcessingException:
        return Counter(runs=1, refused=1)
    mean, low, high = list(row.values())[-3:]
    # The zonal mean weights cells by their area, which varies with latitude.
    is_same = abs(mean - cells.mean()) < 0.02 * cells.std()
    is_same &= np.allclose([low, high], [cells.min(), cells.max()], rtol=1e-6)
    return Counter(runs=1, reinterpreted=int(not is_same))


def check_generated(seed_count, directory):
    """Return the outcomes of `seed_count` runs of each kind of generated input."""
    outcomes = {
        kind: sum((check_survey(kind, seed, directory) for seed in range(seed_count)), Counter())
        for kind in legitimate_surveys.SURVEY_GENERATORS
    }
    paths = [
        gis.write_raster(
            f"{directory}/bimodal{seed}.tif", legitimate_surveys.make_bimodal_raster(seed)
        )
        for seed in range(seed_count)
    ]
    return outcomes | {"bimodal rasters": sum(map(check_raster, paths), Counter())}


def iter_real_parameters():
    """Yield (path, parameters) for each measured variable, with and without its unit and a DEM."""
    for path in sorted([*SHARED.glob("data/*/*.csv"), *SHARED.glob("accuracy/**/*.csv")]):
        with open(path, encoding="utf-8") as file:
            names = next(csv.reader(file))
        if not {"x", "lon"} & set(names):
            continue
        layer = load_csv_points(path, **({} if "x" in names else _GEOGRAPHIC))
        base = {"INPUT": layer, "TIME_FIELD": sorted(_TIME_FIELDS & set(names))}
        if "Constituent" in names:
            columns = {"VARIABLE_FIELD": "Constituent", "UNIT_FIELD": "Units"}
            yield path, base | columns | {"FIELDS": ["Result"]}
        covariate_options = [{}]
        for dem in sorted(path.parent.glob("dem*.tif")):
            covariate_options += [
                {"COVARIATES": [str(dem)], "COVARIATE_FIELDS": fields} for fields in ([], ["elev"])
            ]
        for pattern, unit in (_CLIMATE_UNITS | _SOIL_UNITS).items():
            fields = [name for name in names if re.fullmatch(pattern, name)]
            if not fields or path.parent.name == "categories":
                continue
            for covariates in covariate_options:
                for stated_unit in dict.fromkeys(["", unit]):
                    yield path, base | covariates | {"FIELDS": fields, "UNIT": stated_unit}


def check_real():
    """Return the outcomes of the real tables and of the real rasters."""
    tables = Counter()
    for path, parameters in iter_real_parameters():
        try:
            tables += (outcomes := _count_outliers(parameters))
        except QgsProcessingException:
            tables += (outcomes := Counter(runs=1, refused=1))
        if set(outcomes) - {"runs", "flagged"}:
            print(f"{path.relative_to(SHARED)}: {parameters}: {dict(outcomes)}")
    rasters = sum(map(check_raster, sorted(SHARED.rglob("*.tif"))), Counter())
    return {"real tables": tables, "real rasters": rasters}


def _count_outliers(parameters):
    log = gis.LogFeedback()
    result = gis.run_algorithm("checkstations", log, **parameters)
    code_counts = re.findall(r"([\d,]+) value\(s\) of \S+ read as missing", log.text)
    return +Counter(
        runs=1,
        flagged=result["SUSPECT_COUNT"],
        excluded=result["LEFT_OUT_COUNT"] + sum(int(n.replace(",", "")) for n in code_counts),
        reinterpreted=log.text.count("a direction in degrees"),
    )
