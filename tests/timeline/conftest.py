import pytest

from tests.timeline.served import Served


@pytest.fixture
def serve(tmp_path):
    """Call with each trace's events, or with none for the files that are in `tmp_path`."""
    return lambda *traces, **metadata: Served(tmp_path, traces, metadata)
