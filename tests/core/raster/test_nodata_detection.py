"""Detection of undeclared NoData values among valid extremes."""

import numpy as np
import pytest

from fuzzysurface.core.raster.nodata_detection import NodataDetector, list_missing_codes

RNG = np.random.default_rng(0)
VALID_VALUES = {
    "constant": np.full(15, 5.0),
    "few elevations": np.linspace(120, 1900, 8).round(),
    "elevations": RNG.uniform(-20, 3000, 5000).round(),
    "temperatures": RNG.normal(2, 9, 5000),
    "precipitation": np.maximum(RNG.normal(0, 20, 5000), 0),
}
POPULATION = np.exp(RNG.normal(3, 2, 5000)).round()


def detect_nodata_values(values, dtype=np.float32, chunk_count=3):
    """Return the sorted NoData values, detected in chunks as for the windows of a raster."""
    values, detector = (
        np.asarray(values, dtype),
        NodataDetector(list_missing_codes(np.dtype(dtype))),
    )
    chunks = np.array_split(np.random.default_rng(1).permutation(values), chunk_count)
    for chunk in chunks:
        detector.add_cells(chunk)
    nodata_values = np.concatenate([chunk[detector.compute_mask(chunk)] for chunk in chunks])
    assert detector.count_nodata_cells() == len(nodata_values)
    return sorted(nodata_values)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("variable", VALID_VALUES)
def test_common_nodata_codes_are_detected(variable, dtype):
    codes = [32767, 9999, 99999, -99, -999, -999.9, -9999, -32768]
    for code in [*codes, 3.4e38, -3.4e38, 9.97e36, 1e20, np.inf]:
        assert (
            detect_nodata_values([*VALID_VALUES[variable], code, code], dtype) == [dtype(code)] * 2
        ), code


def test_multiple_codes_are_detected_at_both_extremes():
    codes = [-32768, -9999, -999, 32767, 99999]
    assert detect_nodata_values([*VALID_VALUES["elevations"], *codes]) == codes


@pytest.mark.parametrize(
    ("valid_values", "code"),
    [
        (RNG.uniform(-430, 8848, 5000), -9999),
        (RNG.uniform(0, 4800, 5000).round(), 9999),
        (VALID_VALUES["temperatures"], 999.9),
        (np.zeros(20), -9999),
        ([-9999] * 5, -9999),
    ],
)
def test_codes_are_detected_beside_wide_constant_or_absent_valid_values(valid_values, code):
    assert set(detect_nodata_values([*valid_values, code])) == {np.float32(code)}


@pytest.mark.parametrize(
    "values",
    [
        [5] * 15 + [12_000],
        [*VALID_VALUES["precipitation"], 1e6],
        [0] * 50 + [3.2e9],
        [0, 255] * 5,
        [0, 1] * 5,
        [0, 65535] * 5,
        [1, 2, 3, 255],
        [1, 2, 3, 999],
        [1100, 2100, 3100, 4100, 5100, 9999],
        [*RNG.uniform(-11_000, -9000, 500), -9999],
        [*RNG.uniform(-9990, -9000, 500), -9999],
        [-900, -950, -920, -980, -999],
        [-50, -200, -1000, -2000, -6000],
        [*RNG.normal(0, 6, 500).round(), -1500],
        [*POPULATION[POPULATION < 9000], 9999],
        [*POPULATION, 32767, 65535],
        [*RNG.uniform(1e19, 1e20, 100)],
        [999] * 4,
        [*RNG.normal(1000, 100, 500), 1e9, 1.1e9, 1.2e9],
        [*RNG.normal(300, 20, 300), *[-1500] * 100],
        [*RNG.normal(0, 30, 500).round(), -99],
        [1, 2, 3, 2222],
        [1, 2, 3, -8888, 1.7e12],
    ],
)
def test_valid_extreme_values_are_not_flagged(values):
    assert detect_nodata_values(values) == []


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32, np.uint32])
def test_limits_of_data_type_are_detected_except_zero(dtype):
    limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    expected = [limit for limit in limits if limit != 0]
    assert detect_nodata_values([500, 600, 700, *limits], dtype) == expected


def test_byte_values_are_data():
    assert detect_nodata_values([0, 1, 2, 255], np.uint8) == []


@pytest.mark.parametrize("seed", range(20))
def test_heavy_tailed_bimodal_and_class_values_are_data(seed):
    rng = np.random.default_rng(seed)
    scale = 10 ** rng.uniform(0, 6)
    for values in (
        rng.lognormal(0, 3, 2000) * scale,
        rng.standard_cauchy(2000) * scale,
        rng.choice([-50, 1], 2000) * scale + rng.normal(size=2000),
        rng.choice(rng.integers(1, 9000, 6), 2000),
    ):
        assert detect_nodata_values(values.round()) == []
