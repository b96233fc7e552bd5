"""The interpolators report and exclude gross errors, and retain valid stations."""

from pathlib import Path

import numpy as np
import planted_errors
import pytest
from gis import (
    TEMPORARY,
    LogFeedback,
    make_points,
    make_scatter,
    read_column,
    read_raster,
    read_rows,
    run_algorithm,
    run_surface,
    write_raster,
)
from method_settings import FAST_PARAMETERS
from scipy.ndimage import gaussian_filter

XY, VALUES = make_scatter(60)


@pytest.fixture(scope="module")
def turkey(shared):
    """The columns of the Turkish station table."""
    return planted_errors.read_station_table("turkey")


def find_station_index(table, name_prefix):
    return next(index for index, name in enumerate(table["name"]) if name.startswith(name_prefix))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "error_type"),
    [("Konya", "fahrenheit"), ("Erzurum", "sign"), ("Sivas", "feet"), ("Kars", "swapped")],
)
def test_station_with_gross_error_is_reported_and_excluded(turkey, name, error_type, tmp_path):
    index, log, report_path = (
        find_station_index(turkey, name),
        LogFeedback(),
        tmp_path / "report.html",
    )
    corrupted = planted_errors.inject_error(turkey, error_type, index)
    actual = planted_errors.interpolate_stations(
        "turkey", corrupted, "auto", feedback=log, OUTPUT_REPORT=report_path
    )
    assert actual.excluded == {index: planted_errors.ERROR_CAUSES[error_type]}
    expected = planted_errors.interpolate_stations(
        "turkey", planted_errors.drop_row(turkey, index), "auto"
    )
    assert np.nanmax(np.abs(actual.values - expected.values)) < 0.3
    outlier = actual.outliers[0]
    assert (outlier["rank"], outlier["station"], outlier["value"]) == (
        1,
        corrupted["name"][index],
        corrupted["jan"][index],
    )
    if error_type in ("fahrenheit", "sign"):
        assert outlier["expected"] == pytest.approx(turkey["jan"][index], abs=4)
    if error_type == "feet":
        elevation_error = corrupted["elev"][index] - turkey["elev"][index]
        assert outlier["height_gap"] == pytest.approx(elevation_error, abs=150)
    for text in (log.text, report_path.read_text(encoding="utf-8")):
        assert name in text
        assert planted_errors.ERROR_CAUSES[error_type] in text


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize("region", ["turkey", "colorado"])
def test_injected_errors_are_excluded_with_unit_and_confined_without(region):
    trials = [
        trial
        for error_type in planted_errors.ERROR_CAUSES
        for trial in planted_errors.run_injection_trials(region, error_type, 2, "jul")
        if trial.is_large
    ]
    assert len(trials) >= 9
    assert all(trial.cause for trial in trials)
    assert max(trial.shift for trial in trials) < 0.3
    assert np.nanmax([trial.distant_shift for trial in trials]) < 1


def test_swapped_coordinates_outside_dem_are_detected_without_elevation_field(turkey):
    index = find_station_index(turkey, "Kars")
    corrupted = planted_errors.inject_error(turkey, "swapped", index)
    result = planted_errors.interpolate_stations("turkey", corrupted, COVARIATE_FIELDS=[])
    assert result.excluded == {index: "swapped coordinates"}


def test_elevations_with_thousands_separator_or_in_feet_are_excluded(turkey):
    corrupted, index = turkey | {"elev": turkey["elev"].copy()}, int(turkey["elev"].argmax())
    corrupted["elev"][index] /= 1000
    causes = planted_errors.interpolate_stations("turkey", corrupted).excluded
    assert causes == {index: "height with a thousands mark"}
    # Convert every fifth station to feet.
    corrupted["elev"] = np.where(turkey["row"] % 5, turkey["elev"], turkey["elev"] / 0.3048)
    causes = planted_errors.interpolate_stations("turkey", corrupted).excluded
    assert set(causes.values()) == {"height in feet"}
    # At low elevations, the error is within the DEM's relief or has little effect on temperature.
    assert {row for row in range(0, 213, 5) if turkey["elev"][row] > 450} <= set(causes)
    assert not any(row % 5 for row in causes)


def test_missing_value_code_is_removed_before_duplicates_are_averaged():
    log, layer = LogFeedback(), make_points(np.vstack([XY, XY[:1]]), v=np.append(VALUES, -9999))
    actual = run_surface("idw", layer, log, UNIT="mm")
    np.testing.assert_array_equal(actual, run_surface("idw", make_points(XY, v=VALUES), UNIT="mm"))
    assert "1 value(s) of -9999 read as missing" in log.text


@pytest.mark.slow
@pytest.mark.parametrize("method", FAST_PARAMETERS)
def test_gross_error_is_excluded_from_training_folds_but_included_in_rmse(method):
    def cross_validate(first_value, **overrides):
        layer = make_points(
            XY, v=np.append(first_value, VALUES[1:] - 20), fold=np.arange(60) % 2 + 1
        )
        outputs = {"OUTPUT_RESIDUALS": TEMPORARY, "OUTPUT_REPORT": TEMPORARY} | overrides
        return run_algorithm(
            method,
            INPUT=layer,
            FIELDS=["v"],
            FOLD_FIELD="fold",
            UNIT="°C",
            **FAST_PARAMETERS[method],
            **outputs,
        )

    with_error = cross_validate(1.8 * (VALUES[0] - 20) + 32)
    with_missing = cross_validate(np.nan, OUTPUT_REPORT=None)
    actual, expected = (
        read_column(result["OUTPUT_RESIDUALS"], "predicted")
        for result in (with_error, with_missing)
    )
    np.testing.assert_allclose(actual[1:], expected, atol=0.02)
    residuals = read_column(with_error["OUTPUT_RESIDUALS"], "residual")
    assert with_error["RMSE"] == pytest.approx(np.sqrt(np.mean(residuals**2)))
    assert with_error["RMSE"] > 3 * with_missing["RMSE"]
    assert "without the excluded outliers" in Path(with_error["OUTPUT_REPORT"]).read_text("utf-8")


@pytest.mark.parametrize(("code", "unit"), [(888, "°C"), (2e6, "mg/kg")])
def test_keep_option_retains_gross_error_and_logs_warning(code, unit):
    labels = [f"S{index}" for index in range(60)]
    layer, log = make_points(XY, v=np.append(code, VALUES[1:]), label=labels), LogFeedback()
    raster = run_surface(
        "auto", layer, log, SUSPECTS="keep", UNIT=unit, NAME_FIELD="label", FOLDS=2
    )
    assert np.abs(raster - run_surface("auto", layer, UNIT=unit)).max() > 5
    assert "Possible outlier, kept: S0 (row 1)" in log.text
    assert "Outliers (gross errors) were kept" in log.text
    # The assessment must be below the medium and high reliability levels.
    assert "rely on the map's broad pattern" not in log.text
    assert "pattern is reliable" not in log.text


def test_swapped_projected_coordinates_do_not_enlarge_default_extent():
    xy = np.vstack([XY[:1, ::-1], XY[1:]])
    result = run_algorithm(
        "idw",
        INPUT=make_points(xy, v=VALUES),
        FIELDS=["v"],
        OUTPUT=TEMPORARY,
        OUTPUT_SUSPECTS=TEMPORARY,
    )
    assert [row["cause"] for row in read_rows(result["OUTPUT_SUSPECTS"])] == ["swapped coordinates"]
    assert np.ptp(read_raster(result["OUTPUT"]).x) < 11_000


@pytest.mark.parametrize("terrain", ["alps", "flat"])
def test_correct_elevations_are_retained_with_inaccurate_dem(terrain, tmp_path):
    rng = np.random.default_rng(0)
    if terrain == "alps":
        dem = 1900 + 900 * gaussian_filter(rng.normal(size=(40, 40)), 1)
    else:
        dem = 12 + rng.normal(0, 6, (40, 40))
    xy = make_scatter(85)[0]
    dem_elevations = dem[
        ((5_010_000 - xy[:, 1]) // 250).astype(int), ((xy[:, 0] - 500_000) // 250).astype(int)
    ]
    # Most Alpine stations lie in valleys that the DEM does not resolve.
    elevations = (
        dem_elevations - rng.normal(350, 450, 85) if terrain == "alps" else rng.normal(9, 1.5, 85)
    )
    layer = make_points(xy, v=12 - 0.0065 * elevations + rng.normal(0, 0.4, 85), elev=elevations)
    parameters = {"FIELDS": ["v"], "COVARIATE_FIELDS": ["elev"], "OUTPUT_SUSPECTS": TEMPORARY}
    result = run_algorithm(
        "kriging", INPUT=layer, COVARIATES=[write_raster(tmp_path / "dem.tif", dem)], **parameters
    )
    assert result["RMSE"] < 0.55
    assert not [row for row in read_rows(result["OUTPUT_SUSPECTS"]) if row["left_out"]]
