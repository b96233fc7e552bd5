"""Fuzzy zoning: recovery of synthetic zones, agreement with scikit-fuzzy, and invariances."""

import numpy as np
import pytest
from zoning_data import generate_smooth_bands

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.progress import Progress
from fuzzysurface.core.raster.grid import Grid
from fuzzysurface.core.zoning.cluster_count import ClusterPartition
from fuzzysurface.core.zoning.delineation import ZoningSettings, delineate_zones
from fuzzysurface.core.zoning.stack import StackStatistics, to_slices
from fuzzysurface.core.zoning.summary import (
    describe_zone_count,
    iter_zoning_warnings,
    summarise_zones,
)


class ArrayStack:
    """An in-memory raster stack with `values` of shape (bands, rows, columns)."""

    def __init__(self, values, tile_size=512, hectares=1.0):
        self.values, self.tile_size = np.asarray(values, float), tile_size
        self.grid = Grid((0, 1, 0, 0, 0, -1), *self.values.shape[1:])
        self.names, self.first_variable_bands = [f"b{n}" for n in range(len(values))], [0]
        self.hectares = np.broadcast_to(hectares, self.values.shape[1:])

    def split_into_tiles(self):
        return self.grid.split_into_windows(self.tile_size, self.tile_size)

    def read(self, window):
        return self.values[(slice(None), *to_slices(window))].copy()

    def compute_cell_hectares(self, window):
        return self.hectares[to_slices(window)]


def delineate_array(values, tile_size=512, hectares=1.0, **settings):
    if "zone_count" in settings:
        settings["max_zone_count"] = 2
    return delineate_zones(
        ArrayStack(values, tile_size, hectares), ZoningSettings(**settings), Progress()
    )


def generate_striped_bands(zone_count, band_count=3, raster_size=40, noise=0.12):
    """Return bands with stripes of unequal width, and zone ids that ascend with band 0."""
    rng = np.random.default_rng(zone_count)
    expected_ids = np.tile(
        (np.linspace(0, 0.999, raster_size) ** 1.2 * zone_count).astype(int), (raster_size, 1)
    )
    centres = np.array(
        [np.arange(zone_count), *(rng.permutation(zone_count) for _ in range(band_count - 1))]
    )
    errors = rng.normal(0, noise, (band_count, raster_size, raster_size))
    return centres[:, expected_ids] + errors, expected_ids + 1


@pytest.mark.parametrize(("zone_count", "band_count"), [(2, 2), (3, 1), (4, 2), (5, 12), (7, 3)])
def test_synthetic_zones_are_recovered_and_numbered_by_first_band(zone_count, band_count):
    values, expected_ids = generate_striped_bands(zone_count, band_count)
    zone_map = delineate_array(values)
    np.testing.assert_array_equal(zone_map.zone_ids, expected_ids)
    assert (
        describe_zone_count(zone_map)
        == f"Of 2 to 8 zones, both indices are lowest at {zone_count}."
    )


def test_memberships_match_scikit_fuzzy():
    from skfuzzy import cmeans

    values = generate_smooth_bands()
    cell_values = values.reshape(3, -1)
    deviations = cell_values - cell_values.mean(axis=1, keepdims=True)
    scores = deviations / cell_values.std(axis=1, keepdims=True)
    centres, expected, *_, coefficient = cmeans(scores, 3, 1.3, 1e-8, 2000, seed=0)
    zone_map = delineate_array(values, zone_count=3)
    expected = expected[np.argsort(centres[:, 0])]
    np.testing.assert_allclose(
        zone_map.classifier.compute_memberships(cell_values), expected, atol=3e-3
    )
    assert zone_map.selected_partition.fpi == pytest.approx(1 - (3 * coefficient - 1) / 2, abs=1e-4)


def test_validity_indices_match_known_values():
    # Distances of 1 and 2 give memberships of 0.8 and 0.2 at exponent 2.
    partition = ClusterPartition.from_centres(np.array([[0.0], [3.0]]), np.array([[1.0]]), 2)
    assert partition.fpi == pytest.approx(0.64)
    assert partition.nce == pytest.approx(0.721928)


def test_zones_are_invariant_to_tile_size_seed_units_and_band_order(monkeypatch):
    monkeypatch.setattr("fuzzysurface.core.zoning.stack.MAX_SAMPLE_CELLS", 900)
    values = generate_smooth_bands(raster_size=70)
    values[1, 5:20, 30:50] = np.nan
    expected = delineate_array(values, max_zone_count=5)
    assert len(expected.sample.cell_indices) == 900
    assert "No number is clearly best" in describe_zone_count(expected)
    np.testing.assert_array_equal(
        delineate_array(values, tile_size=13, max_zone_count=5).zone_ids, expected.zone_ids
    )
    rescaled = [values[0] * 1.8 + 32, values[2] * -1e6, values[1] / 1e4 + 1]
    for actual in (
        delineate_array(rescaled, max_zone_count=5),
        delineate_array(values, max_zone_count=5, seed=7),
    ):
        assert (actual.zone_ids == expected.zone_ids).mean() > 0.998


def test_cell_sample_is_area_weighted_without_aliasing(monkeypatch):
    monkeypatch.setattr("fuzzysurface.core.zoning.stack.MAX_SAMPLE_CELLS", 2000)
    rows, columns = np.indices((300, 300))
    stack = ArrayStack(
        [rows < 150, columns % 2, rows % 10 == 0], 64, np.where(rows < 150, 3.0, 1.0)
    )
    fractions = StackStatistics.from_stack(stack, Progress()).sample.values.mean(axis=0)
    np.testing.assert_allclose(fractions, [0.75, 0.5, 0.1], atol=0.01)


def test_isolated_outliers_form_no_zone_but_extreme_patch_does():
    values, expected_ids = generate_striped_bands(3, 2, raster_size=60)
    with_outliers = values.copy()
    with_outliers[0, 2::7, 3::7] = 80
    zone_map = delineate_array(with_outliers, max_zone_count=5)
    np.testing.assert_array_equal(zone_map.zone_ids[:, :20], expected_ids[:, :20])
    assert (zone_map.zone_ids == expected_ids).mean() > 0.995
    np.testing.assert_allclose(zone_map.zone_centres[:, 0], [0, 1, 2], atol=0.02)
    assert zone_map.compute_explained_variance()[0] == pytest.approx(
        1 - 0.12**2 / values[0].var(), abs=0.015
    )
    assert "isolated outliers, most often in 'a'" in next(iter_zoning_warnings(zone_map, "ab"))
    values[0, 10:20, 10:18] += 8
    expected_ids[10:20, 10:18] = 4
    np.testing.assert_array_equal(delineate_array(values, zone_count=4).zone_ids, expected_ids)


def test_constant_bands_are_excluded():
    values, expected_ids = generate_striped_bands(3, 2)
    rounding = np.random.default_rng(0).choice(np.float32([0.7, 0.70000005]), expected_ids.shape)
    zone_map = delineate_array([rounding, *values, np.zeros(expected_ids.shape)], zone_count=3)
    np.testing.assert_array_equal(zone_map.zone_ids, expected_ids)
    assert list(iter_zoning_warnings(zone_map, "abcd")) == [
        "Constant bands were not used: 'a', 'd'."
    ]


def test_zone_statistics_are_area_weighted_after_sieving():
    values = generate_smooth_bands() + np.reshape([0, 1e7, 0], (3, 1, 1))
    values[2, :4] = np.nan
    areas = np.linspace(1, 3, 40)[:, None] * np.ones(40)
    stack = ArrayStack(values, 16, areas)
    zone_map = delineate_zones(stack, ZoningSettings(3, 3, minimum_hectares=200), Progress())
    summary = summarise_zones(stack, zone_map, lambda *_: None, Progress())
    assert zone_map.reassigned_cell_count > 0
    assert not zone_map.zone_ids[:4].any()
    for zone in range(3):
        zone_mask = zone_map.zone_ids == zone + 1
        means = np.average(values[:, zone_mask], axis=1, weights=areas[zone_mask])
        variances = np.average(
            (values[:, zone_mask].T - means) ** 2, axis=0, weights=areas[zone_mask]
        )
        np.testing.assert_allclose(summary.means[zone], means, atol=1e-7, rtol=0)
        np.testing.assert_allclose(summary.std_deviations[zone] ** 2, variances, rtol=1e-6)
        assert summary.hectares[zone] == pytest.approx(areas[zone_mask].sum())


def test_zone_without_large_patch_is_dropped():
    values, expected_ids = generate_striped_bands(2, 1, noise=0.01)
    values[0, 2::5, 2::5] = 0.5
    zone_map = delineate_array(values, zone_count=3)
    assert (zone_map.zone_ids == expected_ids).mean() > 0.99
    assert zone_map.classifier.compute_memberships(values[:, 0]).shape == (2, 40)
    assert "1 of the 3 zones had no patch" in next(iter_zoning_warnings(zone_map, "a"))
    assert delineate_array(values, zone_count=3, minimum_hectares=0).zone_count == 3


def test_zoning_handles_few_cells_and_few_distinct_values():
    assert delineate_array([[[1, 1, 5, 5]]]).zone_ids.tolist() == [[1, 1, 2, 2]]
    assert delineate_array([[[9], [5], [1]]], zone_count=3).zone_ids.tolist() == [[3], [2], [1]]
    values, expected_ids = generate_striped_bands(4, noise=0)
    np.testing.assert_array_equal(delineate_array(values).zone_ids, expected_ids)


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (np.ones((2, 5, 5)), {}, "No band varies"),
        ([[[1, np.nan]], [[np.nan, np.nan]]], {}, "'b1' has 0"),
        ([[[1, 1, 5, 5]]], {"zone_count": 3}, "only 2 distinct"),
        (
            generate_smooth_bands(),
            {"zone_count": 2, "minimum_hectares": 1e4},
            r"Reduce .*\(MINIMUM_AREA\)",
        ),
    ],
)
def test_invalid_input_raises_input_error(values, settings, message):
    with pytest.raises(InputError, match=message):
        delineate_array(values, **settings)
