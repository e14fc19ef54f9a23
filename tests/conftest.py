import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.server import TensorBoard

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """No test touches the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TBTRACE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("TBTRACE_TEST_DATA")):
        pytest.skip("TBTRACE_TEST_DATA does not name a folder of real traces")
    return Path(folder)


@pytest.fixture
def tensorboard(tmp_path_factory):
    """Call with flags to start a real `tensorboard`, which is stopped after the test."""
    servers = []

    def start(*flags, **options):
        servers.append(TensorBoard(flags, tmp_path_factory.mktemp("tensorboard"), **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
