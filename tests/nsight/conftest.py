import pytest

from tb_plugin.backend.readers.nsys import database


@pytest.fixture(autouse=True)
def tiny_batches(request, monkeypatch):
    """So that faults at the edges of batches show on small files."""
    if "real_data" not in request.fixturenames:
        monkeypatch.setattr(database, "BATCH_ROWS", 2)
