"""The `fuzzygenetic` algorithm."""

import re

import pytest
from gis import LogFeedback, make_points, make_scatter, run_surface


@pytest.mark.parametrize("consequent", ["linear", "constant"])
def test_parameters_set_rule_grid_consequents_and_generation_limit(consequent):
    (xy, values), log = make_scatter(120), LogFeedback()
    parameters = {"MEMBERSHIPS": "2-3", "GENERATIONS": 7, "PATIENCE": 0, "CONSEQUENT": consequent}
    run_surface("fuzzygenetic", make_points(xy, v=values), log, **parameters)
    assert f"6 rules from memberships 2-3 (y, x), {consequent} consequents" in log.text
    assert int(re.search(r"from generation (\d+)", log.text)[1]) <= 7
