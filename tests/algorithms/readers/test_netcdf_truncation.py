"""Truncated NetCDF files are rejected, and complete files of every format are read."""

import io
import subprocess

import numpy as np
import pytest
from external_programs import require_program
from gis import TEMPORARY, make_box, make_layer, read_rows, run_algorithm, run_expecting_error
from osgeo import gdal

from fuzzysurface.core.raster.netcdf_header import compute_minimum_size

# GDAL cannot open the third NetCDF-3 format, CDF-5, so only its header is tested.
CLASSIC_FORMATS = ["classic", "64-bit offset"]
DAY_COUNT = 100
ZONE = make_layer("Polygon", [make_box(13, 45, 15, 47)], "EPSG:4326", name=["all"])


def generate_netcdf(path, file_format, cdl):
    """Write the CDL text with the NetCDF library's own generator."""
    require_program("ncgen")
    subprocess.run(["ncgen", "-k", file_format, "-o", path], input=cdl, text=True, check=True)
    return path


def write_series(path, file_format, has_records=True, is_packed=False):
    """Write 3 x 3 cells whose value is the day's number. A packed record needs padding."""
    days = np.arange(1, DAY_COUNT + 1)
    variable = "short" if is_packed else "float"
    cdl = f"""netcdf series {{
        dimensions: time = {"UNLIMITED" if has_records else DAY_COUNT}; lat = 3; lon = 3;
        variables:
            double lat(lat); lat:units = "degrees_north";
            double lon(lon); lon:units = "degrees_east";
            int time(time); time:units = "days since 2019-12-31";
            {variable} tg(time, lat, lon); {"tg:scale_factor = 0.5;" * is_packed}
            :title = "odd";
        data:
            lat = 45, 46, 47; lon = 13, 14, 15; time = {", ".join(map(str, days))};
            tg = {", ".join(map(str, np.repeat(days * (2 if is_packed else 1), 9)))};
    }}"""
    return generate_netcdf(path, file_format, cdl)


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])


@pytest.mark.parametrize("file_format", [*CLASSIC_FORMATS, "netCDF-4"])
@pytest.mark.parametrize("has_records", [True, False])
@pytest.mark.parametrize("is_packed", [True, False])
def test_complete_file_is_read(tmp_path, file_format, has_records, is_packed):
    path = write_series(tmp_path / "a.nc", file_format, has_records, is_packed)
    result = run_algorithm("zonalstatistics", INPUT=ZONE, INPUT_RASTER=path, OUTPUT=TEMPORARY)
    assert read_rows(result["OUTPUT"])[0]["2020-04-09_mean"] == pytest.approx(DAY_COUNT)


@pytest.mark.parametrize("file_format", CLASSIC_FORMATS)
@pytest.mark.parametrize("has_records", [True, False])
@pytest.mark.parametrize("fraction", [0.6, 0.999])
def test_truncated_file_is_rejected(tmp_path, file_format, has_records, fraction):
    path = write_series(tmp_path / "a.nc", file_format, has_records)
    complete_size = path.stat().st_size
    truncate_file(path, fraction)
    message = run_expecting_error("aggregate", INPUT=path, OUTPUT=TEMPORARY)
    assert f"'a.nc' is truncated: it has {path.stat().st_size:,} bytes" in message
    assert f"requires {complete_size:,}" in message


def test_truncated_netcdf4_file_is_rejected(tmp_path):
    """The HDF5 library compares the file size with the size in its superblock."""
    path = write_series(tmp_path / "a.nc", "netCDF-4")
    truncate_file(path, 0.6)
    assert "a.nc" in run_expecting_error("aggregate", INPUT=path, OUTPUT=TEMPORARY)


@pytest.mark.parametrize("source", ["{}", 'NETCDF:"{}":tg'])
def test_truncated_source_of_vrt_is_rejected(tmp_path, source):
    path, vrt_path = write_series(tmp_path / "a.nc", "classic"), str(tmp_path / "a.vrt")
    gdal.Translate(vrt_path, source.format(path), format="VRT", bandList=[DAY_COUNT])
    if gdal.Open(vrt_path).GetFileList() == [vrt_path]:
        pytest.skip("GDAL 3.6 omits subdatasets from the file list of a VRT")
    truncate_file(path, 0.6)
    message = run_expecting_error(
        "zonalstatistics", INPUT=ZONE, INPUT_RASTER=vrt_path, OUTPUT=TEMPORARY
    )
    assert "'a.nc' is truncated" in message


@pytest.mark.parametrize("file_format", [*CLASSIC_FORMATS, "cdf5"])
@pytest.mark.parametrize(
    ("declarations", "values", "padding"),
    [
        ("byte a(t, x);", "a = 1, 2, 3, 4, 5, 6, 7, 8, 9;", 0),  # records without padding
        ("byte a(t, x); short b(t);", "a = 1, 2, 3, 4, 5, 6; b = 1, 2;", 2),
        ("double a(x); float b(t, x);", "a = 1, 2, 3;", 0),  # no records
        ("char a(x); a:range = 1s, 2s, 3s; int crs;", 'a = "abc";', 0),
    ],
)
def test_minimum_size_matches_netcdf_library(tmp_path, file_format, declarations, values, padding):
    cdl = (
        f"netcdf a {{ dimensions: t = UNLIMITED; x = 3; variables: {declarations} data: {values} }}"
    )
    path = generate_netcdf(tmp_path / "a.nc", file_format, cdl)
    content = path.read_bytes()
    assert compute_minimum_size(io.BytesIO(content)) == len(content) - padding
    for size in range(4, len(content) - padding):
        assert compute_minimum_size(io.BytesIO(content[:size])) > size
