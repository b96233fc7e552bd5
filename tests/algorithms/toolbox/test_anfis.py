"""The `anfis` algorithm."""

import pytest
from gis import LogFeedback, make_points, make_scatter, run_surface


@pytest.mark.parametrize(
    ("parameters", "rule_count"),
    [({"PARTITION": "grid", "MEMBERSHIPS": "2-3"}, 6), ({"PARTITION": "fcm", "CLUSTERS": 4}, 4)],
)
def test_partition_parameters_set_rule_count(parameters, rule_count):
    (xy, values), log = make_scatter(120), LogFeedback()
    run_surface("anfis", make_points(xy, v=values), log, EPOCHS=5, **parameters)
    assert f"ANFIS with {rule_count} rules" in log.text
    assert "5 epochs" in log.text
