"""The `fuzzyneural` algorithm."""

from gis import LogFeedback, make_points, make_scatter, run_surface


def test_parameters_set_candidates_and_bootstrap_selection():
    (xy, values), log = make_scatter(120), LogFeedback()
    parameters = {"MEMBERSHIPS": 3, "MAX_NEURONS": 5, "BOOTSTRAPS": 16, "CONSENSUS": 0.5}
    run_surface("fuzzyneural", make_points(xy, v=values), log, **parameters)
    assert "from 5 candidates, 3 memberships, 16 bootstraps, consensus 0.5" in log.text
