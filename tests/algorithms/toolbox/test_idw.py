"""The `idw` algorithm."""

import pytest
from gstat_reference import IDW_MODELS, assert_matches_gstat


@pytest.mark.parametrize("model_name", IDW_MODELS)
def test_idw_matches_gstat_on_meuse_lead(shared, model_name):
    assert_matches_gstat(shared, "idw", model_name)
