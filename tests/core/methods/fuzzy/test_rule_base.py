"""Prediction with a Takagi–Sugeno rule base."""

import numpy as np
import pytest
from monthly_data import make_monthly_samples

from fuzzysurface.core.methods.fuzzy.anfis import Anfis
from fuzzysurface.core.methods.fuzzy.antecedents import build_grid_antecedents
from fuzzysurface.core.methods.fuzzy.inputs import TrainingRows
from fuzzysurface.core.methods.fuzzy.rule_base import RuleBase
from fuzzysurface.core.numerics.chebyshev import ChebyshevGrid
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.sites import GridCells


@pytest.fixture
def monthly_samples():
    return make_monthly_samples()


@pytest.mark.parametrize("rule_slice", [np.s_[:], np.s_[:-7], np.s_[::7]])
@pytest.mark.parametrize("membership_counts", [(12, 1, 1), (1, 6, 8), (3, 8, 6)])
def test_full_or_partial_rule_grid_predicts_weighted_average_of_rules(
    monthly_samples, membership_counts, rule_slice
):
    rows, rng = TrainingRows.from_samples(monthly_samples, 0), np.random.default_rng(0)
    antecedents = build_grid_antecedents(rows.inputs, membership_counts)
    centres, widths = antecedents.centres[rule_slice], antecedents.widths[rule_slice]
    consequents = rng.normal(size=(len(centres), 5))
    model = RuleBase(rows.inputs, centres, widths, consequents, np.zeros(4))
    x = rows.inputs.build_table(monthly_samples.sites)
    weights = np.exp(-(((x[:, :, None] - centres) / widths) ** 2).sum(axis=-1) / 2)
    outputs = consequents[:, 0] + x @ consequents[:, 1:].T
    expected = (weights * outputs).sum(axis=-1) / weights.sum(axis=-1)
    np.testing.assert_allclose(model.predict(monthly_samples.sites).mean, expected.T, atol=1e-10)


def test_separable_tile_prediction_matches_pointwise_prediction(monthly_samples):
    model = Anfis("grid", "3-3-4", epochs=2).fit(monthly_samples, Progress()).model
    tile = Grid.from_bounds((-300, -300, 1300, 1200), 25)
    cells = GridCells(
        ChebyshevGrid.fit((tile.row_count, tile.column_count), tile.to_coordinates),
        np.zeros((tile.row_count * tile.column_count, 0)),
    )
    assert cells.lattice.compute_axes() is not None
    np.testing.assert_allclose(
        model.predict(cells).mean, model.predict(cells.take(slice(None))).mean, atol=1e-9
    )
