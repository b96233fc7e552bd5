"""Fixtures shared by all tests."""

import os
import sys

import pytest
import session

session.import_package()


@pytest.fixture(scope="session")
def shared():
    """The directory of real data beside the checkout."""
    if not session.SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{session.SHARED} is missing")
    return session.SHARED


@pytest.fixture(scope="session", autouse=True)
def _limit_blas_threads():
    from fuzzysurface.core.threads import serial_blas

    with serial_blas():
        yield


@pytest.fixture(scope="module", autouse=True)
def _clear_project():
    """Remove the layers that a test module loaded, if it uses QGIS."""
    yield
    if "qgis.core" in sys.modules:
        session.start()
        sys.modules["qgis.core"].QgsProject.instance().clear()


@pytest.fixture
def project():
    """The current QGIS project, which is cleared after the test."""
    session.start()
    from qgis.core import QgsProject

    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def country(tmp_path_factory):
    """The paths of the synthetic DEM, provinces, stations and daily series."""
    session.start()
    from fuzzysurface.algorithms.writers.sample_data import write_sample_data

    paths = write_sample_data(tmp_path_factory.mktemp("country"))
    return {name: str(path) for name, path in paths.items()}
