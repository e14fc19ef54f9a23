import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.needs import missing


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A folder with the pairs of record.py."""
    if not find_spec("torch"):
        missing("torch")
    folder = tmp_path_factory.mktemp("recorded")
    subprocess.run([sys.executable, Path(__file__).with_name("record.py"), folder], check=True)
    return folder
