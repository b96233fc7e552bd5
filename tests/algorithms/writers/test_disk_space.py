"""A write error is attributed to a full disk only if the disk is full."""

import pytest

from fuzzysurface.algorithms.writers.disk_space import handle_write_failure


def test_other_write_error_is_propagated_and_file_is_emptied(tmp_path):
    path = tmp_path / "map.nc"
    path.write_bytes(b"partial")
    with pytest.raises(OSError, match=r"^checksum error$"), handle_write_failure(path):
        raise OSError("checksum error")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"map.nc": b""}
