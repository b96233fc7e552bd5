"""The frame kind of positions is declared, not inferred from the column count."""

import numpy as np
import pytest

from fuzzysurface.core.errors import InputError
from fuzzysurface.core.frame import Frame, FrameKind
from fuzzysurface.core.samples import Samples
from fuzzysurface.core.sites import Sites

LONLAT = np.random.default_rng(0).uniform((10, 45), (12, 47), (20, 2))
VALUES = LONLAT[:, 1]


@pytest.mark.parametrize("build", [Sites, lambda xyz: Samples.from_arrays(xyz, VALUES)])
def test_three_columns_without_frame_kind_are_refused(build):
    with pytest.raises(InputError, match=r"3 columns.*covariate.*kind=FrameKind.GEOCENTRIC"):
        build(np.column_stack([LONLAT * 1000, VALUES]))


def test_frame_positions_and_their_rows_declare_their_kind():
    positions = Frame.geographic(LONLAT).positions(LONLAT)
    assert Samples.from_arrays(positions, VALUES).sites.kind is FrameKind.GEOCENTRIC
    assert Sites(positions[VALUES > 46]).kind is FrameKind.GEOCENTRIC
    assert Sites(positions[:, :2]).kind is FrameKind.PLANAR
    with pytest.raises(InputError, match="no frame kind"):
        Sites(positions / 1000)


def test_kind_argument_declares_plain_array():
    positions = Frame.geographic(LONLAT).positions(LONLAT)
    samples = Samples.from_arrays(positions.tolist(), VALUES, kind=FrameKind.GEOCENTRIC)
    np.testing.assert_array_equal(samples.sites.xy, Sites(positions).xy)
