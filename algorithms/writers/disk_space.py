"""Detection of a full disk, which GDAL's drivers report without the cause or not at all."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CAPACITY_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# This exceeds one tile, because a file system may reject a write without filling the disk.
_RASTER_PROBE_BYTES = 2**20


def check_free_space(path: Path, byte_count: int) -> None:
    """Raise OSError naming `path` if its directory has no capacity for `byte_count` more bytes.

    A trial write also detects quotas and file size limits, which `shutil.disk_usage` ignores.
    """
    try:
        with tempfile.TemporaryFile(dir=path.parent) as probe:
            # A file system with compression would store zeros in no space.
            probe.write(os.urandom(byte_count))
    except OSError as error:
        if error.errno in _CAPACITY_ERRORS:
            raise OSError(error.errno, error.strerror, path.name) from error


@contextmanager
def handle_write_failure(path: Path) -> Iterator[None]:
    """If writing the raster at `path` fails, report a full disk as such and release the space."""
    try:
        yield
    except BaseException as error:
        try:
            if isinstance(error, OSError):
                check_free_space(path, _RASTER_PROBE_BYTES)
        finally:
            # HDF5 keeps a file open if closing it fails, so deleting it would release no space.
            with suppress(OSError):
                os.truncate(path, 0)
        raise
