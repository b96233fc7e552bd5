"""Check for the optional external programs that `make test` installs."""

import os
import shutil

import pytest


def require_program(program):
    """Skip the test if `program` is not on PATH, or fail it if CI is set."""
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
