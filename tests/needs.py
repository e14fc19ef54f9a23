import os

import pytest


def missing(what):
    """Skip for want of a browser or of torch; but CI must have them."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")
