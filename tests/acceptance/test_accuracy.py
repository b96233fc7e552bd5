"""Tests of the documented accuracy figures, on real data with default parameters."""

import accuracy
import covariates
import numpy as np
import papers
import pytest
from gis import TEMPORARY, run_algorithm
from session import load_csv_points

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shared")]
SUGENO_METHODS = list(papers.TEMPERATURE_METHODS)[:5]


def score_against_peers(method, peer_names):
    """Return the RMSE ratio to the best of `peer_names`, and the coverage, for each case."""
    peer_rmse = accuracy.read_peer_rmse()
    rmse, coverage = np.array([accuracy.score_held_out(method, case) for case in peer_rmse]).T
    return rmse / [
        min(scores[name] for name in peer_names) for scores in peer_rmse.values()
    ], coverage


@pytest.mark.parametrize(
    ("method", "peer_names", "max_ratio"),
    [("auto", accuracy.PEERS, 0.975), ("kriging", ["automap"], 0.98)],
)
def test_auto_and_kriging_outperform_peers_with_nominal_coverage(method, peer_names, max_ratio):
    ratios, coverage = score_against_peers(method, peer_names)
    assert accuracy.compute_geometric_mean(ratios) <= max_ratio
    assert ratios.max() <= 1.04
    assert np.count_nonzero((coverage >= 0.85) & (coverage <= 0.95)) >= 9


@pytest.mark.parametrize("method", accuracy.METHODS[2:])
def test_other_methods_have_nominal_mean_coverage(method):
    """Use the soil cases and one month of temperatures. `make accuracy` runs every case."""
    cases = [*papers.SOIL_CASES, "colorado_jan"]
    rmse, coverage = np.array([accuracy.score_held_out(method, case) for case in cases]).T
    assert 0.85 <= coverage.mean() <= 0.95
    if method == "takagisugeno":
        idw_rmse = [accuracy.read_peer_rmse()[case]["idw"] for case in papers.SOIL_CASES]
        assert accuracy.compute_geometric_mean(rmse[:-1] / idw_rmse) <= 1


@pytest.mark.parametrize("name", SUGENO_METHODS)
def test_sugeno_methods_meet_rmse_bound_on_turkey_normals(name):
    assert papers.compute_monthly_rmse(name, papers.load_normals()) <= (
        1.10 if name == "Takagi–Sugeno" else 1.30
    )


@pytest.mark.parametrize("country", ["turkey", "colorado"])
def test_fuzzy_maps_stay_close_to_kriging_over_full_dem(country):
    kriging_maps = papers.predict_monthly_maps("Kriging", country)
    differences = {
        name: papers.compute_kriging_differences(
            papers.predict_monthly_maps(name, country), kriging_maps
        )
        for name in [*SUGENO_METHODS, "Fuzzy neural network"]
    }
    assert all(
        maximum <= 10 and percentile_95 <= 3 for maximum, percentile_95 in differences.values()
    ), differences


@pytest.mark.parametrize(
    ("field", "max_rmse", "linear_rmse"), [("tmax", 0.45, 0.344), ("rain", 78.6, 78.7)]
)
def test_belo_horizonte_forecast_meets_rmse_bound(field, max_rmse, linear_rmse):
    scores, rule_count, _ = papers.train_belo_horizonte(field)
    assert scores[0]["rmse"] <= max_rmse
    assert scores[1]["rmse"] == pytest.approx(linear_rmse, rel=2e-3)
    assert 0 < rule_count <= 20


def test_terrain_covariates_reduce_turkey_january_rmse(shared):
    dem = str(shared / "data/turkey/dem.tif")
    terrain = run_algorithm("terraincovariates", INPUT=dem, OUTPUT=TEMPORARY)["OUTPUT"]
    stations = load_csv_points(shared / "data/turkey/tmean_wide.csv", "lon", "lat", "EPSG:4326")
    dem_rmse, terrain_rmse = (
        run_algorithm(
            "auto", INPUT=stations, FIELDS=["jan"], COVARIATES=rasters, COVARIATE_FIELDS=["elev"]
        )["RMSE"]
        for rasters in ([dem], [dem, terrain])
    )
    assert terrain_rmse <= 0.92 * dem_rmse


@pytest.mark.parametrize(("method", "max_ratio"), [("auto", 0.99), ("fuzzyrules", 1.03)])
def test_small_cases_with_many_covariates_meet_rmse_and_coverage_bounds(method, max_ratio):
    cases = [
        case for case in covariates.read_best_peers() if not case.startswith(("usa", "carson"))
    ]
    ratios, coverage = covariates.compute_rmse_ratios(method, cases)
    assert accuracy.compute_geometric_mean(ratios) <= max_ratio
    assert 0.85 <= coverage.mean() <= 0.95
