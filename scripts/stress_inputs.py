"""Random, realistic edge-case inputs for `stress.py`."""

from typing import NamedTuple

import gis
import numpy as np
from scipy.io import netcdf_file

from fuzzysurface.core.data.time_axis import MONTH_ABBREVIATIONS

# Each generator maps (rng, point count n) to coordinates (n, 2) in metres.
LAYOUT_GENERATORS = {
    "scattered": lambda rng, n: rng.uniform(0, 1e4, (n, 2)),
    "clustered": lambda rng, n: (
        rng.uniform(1e3, 9e3, (3, 2))[rng.integers(3, size=n)] + rng.normal(0, 30, (n, 2))
    ),
    "collinear": lambda rng, n: rng.uniform(0, 1e4, (n, 1)) * (1, rng.choice([0, 0.6])) + (0, 125),
    "on cell centres": lambda rng, n: 125.0 + 1250 * rng.integers(8, size=(n, 2)),
    "near duplicates": lambda rng, n: (
        np.repeat(rng.uniform(0, 1e4, (n, 2)), 2, 0)[:n]
        + rng.normal(0, rng.choice([1e-6, 1e-2]), (n, 2))
    ),
    "one distant point": lambda rng, n: np.vstack([[(2e5, 3e5)], rng.uniform(0, 1e4, (n, 2))])[:n],
    "coincident": lambda rng, n: np.full((n, 2), 5000.0),
}
# Each generator maps (rng, smooth signal z) to values.
VALUE_GENERATORS = {
    "smooth": lambda rng, z: 15 + 5 * z,
    "noisy": lambda rng, z: z + rng.normal(0, 1, len(z)),
    "constant": lambda rng, z: 0 * z + rng.choice([0, 0.1, -7]),
    "zero-inflated": lambda rng, z: np.maximum(z + rng.normal(0, 0.3, len(z)) - 0.7, 0) * 40,
    "skewed": lambda rng, z: np.exp(2 * z + rng.normal(0, 1.5, len(z))),
    "tiny": lambda rng, z: 1e-9 * (2 + z),
    "offset": lambda rng, z: 980_000 + 0.01 * z,
    "counts": lambda rng, z: rng.poisson(0.3, len(z)).astype(float),
    "directions near north": lambda rng, z: (15 * z + rng.normal(0, 10, len(z))) % 360,
    "binary": lambda rng, z: (z > 0.5).astype(float),
    "one outlier": lambda rng, z: np.where(np.arange(len(z)) == 0, 5000, 3.0),
}
DATES = [f"2023-{month}-{day}" for month in (11, 12) for day in (1, 2, 3, 30)]
OPERATOR_STATEMENTS = [
    "",
    "USE bisector",
    "USE mom",
    "USE prod FOR AND",
    "USE probor FOR AGGREGATION",
]
INPUT_STATEMENTS = """\
INPUT dem from 500 to 1500; low = falls 800 1000; high = around 1200 spread 200
INPUT soil from 0 to 30; clay = class 1"""
OUTPUT_STATEMENTS = [
    """OUTPUT risk from 0 to 1; some = triangle 0 0 1; much = rises 0.3 1
    IF dem is low AND soil is clay THEN risk is much; IF dem is high THEN risk is some""",
    """OUTPUT risk from 0 to 1; some = around 0 spread 0.2; much = trapezoid 0.3 0.9 1 1
    IF dem is low OR soil is not clay THEN risk is much WEIGHT 0.5
    IF dem is high THEN risk is some""",
    """OUTPUT crop
    IF dem is low AND soil is clay THEN crop is 4; IF dem is high THEN crop is 1 + 0.002 * dem""",
]
FIS_TEMPLATE = """[System]
Name='risk'
Type='{system_type}'
Version=2.0
NumInputs=2
NumOutputs=1
NumRules=3
AndMethod='{and_method}'
OrMethod='{or_method}'
ImpMethod='prod'
AggMethod='sum'
DefuzzMethod='{method}'

[Input1]
Name='dem'
Range=[500 1500]
NumMFs=2
MF1='one':{}
MF2='other':{}

[Input2]
Name='soil'
Range=[0 30]
NumMFs=1
MF1='clay':'trimf',[1 1 3]

[Output1]
Name='risk'
Range=[0 1]
NumMFs=2
MF1='some':{}
MF2='much':{}

[Rules]
1 1, 2 (1) : 1
2 -1, 1 (0.5) : 2
-1 0, 1 (1) : 1
"""
FIS_INPUT_SETS = [
    "'zmf',[800 1000]",
    "'gaussmf',[2 1200]",
    "'gbellmf',[100 40 900]",
    "'sigmf',[5 900]",
    "'trapmf',[900 900 1500 1500]",
]
FIS_OUTPUT_OPTIONS = {
    "mamdani": (
        ["centroid", "bisector", "mom", "som", "lom"],
        ["'trimf',[0 0 1]", "'gaussmf',[0.001 0.5]", "'smf',[0.3 1]", "'trimf',[2 3 4]"],
    ),
    "sugeno": (["wtaver", "wtsum"], ["'constant',[4]", "'constant',[0]", "'linear',[0.002 -1 3]"]),
}


class GeneratedInputs(NamedTuple):
    """The input layers of one run. Their CRSs may differ."""

    points: object
    secondary_points: object  # points with another variable
    zones: object
    dem: str
    soil: str
    time_raster: str  # a GeoTIFF with a band for each time step
    cube: str  # a NetCDF time series
    time_count: int  # time steps in `points`
    is_censored: bool


def generate_inputs(rng, directory, is_series):
    """Return random input layers, with rasters in `directory`. A series has 8 time steps."""
    numpy_rng = np.random.default_rng(rng.getrandbits(32))
    point_count = rng.choice([1, 2, 4, 6, 9, *[15, 30, 30, 80] * 5, 250])
    time_count = rng.choice([1, 1, 3, 8]) if not is_series else 8
    xy = np.repeat(
        rng.choice([*LAYOUT_GENERATORS.values(), *[LAYOUT_GENERATORS["scattered"]] * 4])(
            numpy_rng, point_count
        ),
        time_count,
        0,
    )
    dem = (
        np.sin(np.arange(40) / 7)[:, None]
        * np.cos(np.arange(40) / 9)
        * rng.choice([0, 5, 800, 800])
        + 900
    )
    elevations = dem[
        np.clip(39 - xy[:, 1] // 250, 0, 39).astype(int),
        np.clip(xy[:, 0] // 250, 0, 39).astype(int),
    ]
    dem[:, : rng.choice([0, 6])] = np.nan
    columns = {
        "elev": elevations,
        "fold": numpy_rng.integers(3, size=len(xy)),
        "month": (DATES if time_count == 8 else ["Jan", "04", "JULY"][:time_count]) * point_count,
        "cover": np.repeat(
            numpy_rng.choice(["grass", "Grass ", "=wood", "ç", None], point_count), time_count
        ),
    }
    if time_count == 8:
        date_parts = np.array([date.split("-") for date in DATES] * point_count, float).T
        columns |= dict(zip(("y", "m", "d"), date_parts))
    for name in ("v", "é <b>"):
        signal = np.sin(xy[:, 0] / 2000) + np.cos(xy[:, 1] / 3000)
        signal += np.tile(numpy_rng.normal(0, rng.choice([0, 1]), time_count), point_count)
        values = rng.choice(list(VALUE_GENERATORS.values()))(numpy_rng, signal).tolist()
        missing_value, missing_fraction = (
            rng.choice([None, -9999, "NA"]),
            rng.choice([0, 0, 0.1, 0.6]),
        )
        cells = [
            repr(value).replace(".", ",") if missing_value == "NA" else value for value in values
        ]
        if rng.random() < 0.15:
            cells = [
                rng.choice(["<1", ">9", "-9998"]) if rng.random() < 0.2 else str(cell)
                for cell in cells
            ]
        columns[name] = [
            missing_value if rng.random() < missing_fraction else cell for cell in cells
        ]
    if time_count == 1:
        columns |= {
            f"t_{month}": perturb_values(columns["v"], numpy_rng)
            for month in MONTH_ABBREVIATIONS[:7]
        }
    crs = rng.choice([gis.UTM, gis.UTM, "EPSG:4326", "EPSG:3857"])
    polygons = [
        gis.make_box(500_100, 5_000_100, 506_000, 5_009_000),
        gis.make_box(505_000, 5_005_000, 505_010, 5_005_010),
        gis.make_box(0, 0, 9, 9),
        None,
    ]
    polygons.append(
        "POLYGON((505000 5000000,510000 5010000,510000 5000000,505000 5010000,505000 5000000))"
    )
    zones = gis.make_layer(
        "Polygon", rng.sample(polygons, rng.randint(2, 5)), name=["=a", "b", None, "d", "e"]
    )
    soil = numpy_rng.integers(1, rng.choice([2, 4, 30]), (8, 8))
    time_values = numpy_rng.normal(0, 1, (time_count, 4, 4))
    time_values[time_values > 1.5] = np.nan
    layout = rng.choice([*LAYOUT_GENERATORS.values(), *[LAYOUT_GENERATORS["scattered"]] * 4])
    secondary_xy = layout(numpy_rng, rng.choice([3, *[40] * 9]))
    return GeneratedInputs(
        gis.make_points(gis.reproject_xy(xy + gis.ORIGIN, gis.UTM, crs), crs, **columns),
        gis.make_points(
            secondary_xy + gis.ORIGIN,
            elev=rng.choice([*VALUE_GENERATORS.values(), *[VALUE_GENERATORS["noisy"]] * 9])(
                numpy_rng, secondary_xy[:, 0] / 4000
            ),
        ),
        zones,
        gis.write_raster(directory / "dem.tif", dem),
        gis.write_raster(directory / "soil.tif", soil, size=1250),
        gis.write_raster(directory / "times.tif", time_values, size=2500),
        write_random_cube(rng, directory / "cube.nc"),
        time_count,
        any(str(cell).startswith(("<", ">")) for cell in columns["v"]),
    )


def perturb_values(values, rng):
    """Return `values` plus a random offset, with about 15% replaced by None."""
    shift = rng.normal()
    return [
        None if rng.random() < 0.15 else cell + shift if isinstance(cell, float) else cell
        for cell in values
    ]


def write_random_cube(rng, path):
    """Write a CF NetCDF time series that covers the points, with a random encoding."""
    numpy_rng = np.random.default_rng(rng.getrandbits(32))
    step, step_count = rng.choice([(1, 70), (1, 70), (1, 430), (0.25, 280), (30.4, 26), (1, 1)])
    unit, units_per_day = rng.choice([("days", 1), ("hours", 24), ("seconds", 86_400)])
    starts = np.delete(
        np.arange(step_count), range(5, rng.choice([5, 5, 9])) if step_count > 9 else []
    )
    latitudes = np.linspace(45.1, 45.3, 5)[:: rng.choice([1, -1])]
    axes = {
        "time": (
            (starts + rng.choice([0, 0.5, 1] if step <= 1 else [0.5])) * step * units_per_day,
            f"{unit} since 2023-11-01{rng.choice(['', ' 00:00:00.0', 'T00:00Z'])}",
        ),
        "lat": (latitudes, "degrees_north"),
        "lon": (np.linspace(14.9, 15.2, 7), "degrees_east"),
    }
    values = numpy_rng.normal(8, 6, (len(starts), 5, 7))
    with netcdf_file(path, "w") as file:
        for name, (coordinates, units) in axes.items():
            file.createDimension(name, len(coordinates))
            axis = file.createVariable(name, "d", [name])
            axis[:], axis.units = coordinates, units
        time = file.variables["time"]
        time.calendar = rng.choice(["standard", "proleptic_gregorian", "noleap", "360_day"])
        if rng.random() < 0.5:
            file.createDimension("two", 2)
            time.bounds = "time_bounds"
            bounds = file.createVariable("time_bounds", "d", ["time", "two"])
            bounds[:] = (starts[:, None] + [0, 1]) * step * units_per_day
        type_code, scale = rng.choice([("f", 1), ("h", 0.01)])
        variable = file.createVariable("tg", type_code, list(axes))
        missing_mask = numpy_rng.random(values.shape) < rng.choice([0, 0.02, 0.5])
        variable[:] = np.where(missing_mask, -32_767, values / scale)
        variable.units, variable.scale_factor = "degC", scale
        variable._FillValue = np.dtype(type_code).type(-32_767)
    return str(path)


def generate_rule_parameters(rng, directory):
    """Return random rules on the layers dem and soil, as a RULES or a FIS parameter."""
    if rng.random() < 0.5:
        operators, outputs = rng.choice(OPERATOR_STATEMENTS), rng.choice(OUTPUT_STATEMENTS)
        return {"RULES": f"{operators}\n{INPUT_STATEMENTS}\n{outputs}"}
    system_type = rng.choice(list(FIS_OUTPUT_OPTIONS))
    methods, output_sets = FIS_OUTPUT_OPTIONS[system_type]
    text = FIS_TEMPLATE.format(
        *rng.sample(FIS_INPUT_SETS, 2),
        *rng.sample(output_sets, 2),
        system_type=system_type,
        and_method=rng.choice(["min", "prod"]),
        or_method=rng.choice(["max", "probor"]),
        method=rng.choice(methods),
    )
    path = directory / "ré gles.fis"
    path.write_bytes(text.replace("\n", rng.choice(["\n", "\r\n"])).encode("utf-8-sig"))
    return {"FIS": str(path)}
