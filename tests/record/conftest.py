import importlib.util

import pytest

from tests import needs


@pytest.fixture(scope="session")
def needs_torch():
    if importlib.util.find_spec("torch") is None:
        needs.missing("torch")
