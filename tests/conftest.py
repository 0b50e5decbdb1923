import os
from pathlib import Path

import pytest
from hypothesis import settings

import pyisossa as iso

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of other people's models and measurements, which the repository does not hold."""
    folder = os.environ.get("PYISOSSA_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set PYISOSSA_DATA to the folder of third-party data")
    return Path(folder)


@pytest.fixture(scope="session")
def ppp():
    return iso.examples.ppp_model()


@pytest.fixture(scope="session")
def glucose():
    return iso.examples.ppp_tracer()
