"""The `takagisugeno` algorithm."""

import re
from datetime import date

import numpy as np
import pytest
from gis import TEMPORARY, make_points, make_scatter, read_column, run_algorithm
from station_series import STATION_MEANS, make_dates, make_long_layer

from fuzzysurface.core.explain.rules import explain_model
from fuzzysurface.core.modelfile import SavedModel
from fuzzysurface.core.sites import Sites


@pytest.mark.parametrize("overrides", [{}, {"KRIGE_RESIDUALS": True, "TRANSFORM": "log"}])
def test_reported_rule_slope_matches_finite_difference_of_surface(overrides, tmp_path):
    xy, base_values = make_scatter(80)
    elevations = np.random.default_rng(0).uniform(0, 2000, 80).round()
    stations = make_points(xy, t=base_values + 10 * np.exp(-elevations / 800), elev=elevations)
    parameters = overrides | {"COVARIATE_FIELDS": ["elev"], "CLUSTERS": 4, "FOLDS": 0, "UNIT": "°C"}
    result = run_algorithm(
        "takagisugeno", INPUT=stations, FIELDS=["t"], OUTPUT_MODEL=tmp_path / "m.json", **parameters
    )
    saved_model = SavedModel.load(result["OUTPUT_MODEL"])
    explanation = explain_model(saved_model)[0]
    rule_base = explanation.leaf.model
    for rule, centre in zip(explanation.rule_set.rules, rule_base.centres):
        y, x, elevation = (
            variable.centre + variable.scale * coordinate
            for variable, coordinate in zip(rule_base.inputs.variables, centre)
        )
        sites = Sites(np.array([[x, y]] * 2), np.array([[elevation - 100], [elevation + 100]]))
        below, above = saved_model.surface.predict(sites).mean[0]
        slope_text = re.search(r"([−+][\d.]+) °C per km of elev", rule.consequent)[1]
        assert float(slope_text.replace("−", "-")) == pytest.approx(5 * (above - below), rel=0.05)


def test_training_on_long_series_includes_every_station(tmp_path):
    days = make_dates(date(2020, 1, 1), 600)
    table = STATION_MEANS + np.random.default_rng(1).normal(0, 0.1, (600, 40))
    model_path = tmp_path / "model.json"
    run_algorithm(
        "takagisugeno",
        INPUT=make_long_layer(table, days),
        FIELDS=["v"],
        TIME_FIELD="day",
        FOLDS=0,
        SUSPECTS="keep",
        CLUSTERS=30,
        FUZZINESS=1.5,
        OUTPUT_MODEL=model_path,
    )
    first_day = make_long_layer(table[:1], days[:1])
    result = run_algorithm("predictfeatures", MODEL=model_path, INPUT=first_day, OUTPUT=TEMPORARY)
    assert np.abs(read_column(result["OUTPUT"], "predicted") - STATION_MEANS).max() < 0.6
    assert np.isfinite(read_column(result["OUTPUT"], "std_error")).all()
