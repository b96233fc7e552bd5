"""Detection of categorical fields and rasters."""

import numpy as np

from fuzzysurface.core.parsing.categories import can_hold_category_codes, find_category_labels


def test_text_field_is_categorical_but_numeric_field_with_typo_is_not():
    assert find_category_labels(["Clay", "sand", " clay ", None, "NA", "7"]) == (
        "7",
        "Clay",
        "sand",
    )
    assert find_category_labels(["12,5", "13", "1O", "high"]) == ()


def test_only_a_few_integers_in_patches_may_be_category_codes():
    patches = np.kron(np.arange(144.0).reshape(12, 12), np.ones((5, 5)))
    assert can_hold_category_codes([np.where(patches < 9, np.nan, patches % 7)])
    assert not can_hold_category_codes([patches % 7 + 0.5])
    assert not can_hold_category_codes([patches[:30], patches[30:]])
    assert not can_hold_category_codes([0 * patches])
    assert not can_hold_category_codes([np.nan * patches])


def test_scattered_integers_may_be_category_codes_unless_patches_are_required():
    cells = np.random.default_rng(0).integers(7, size=(30, 30)).astype(float)
    assert not can_hold_category_codes([cells])
    assert can_hold_category_codes([cells], require_patches=False)
