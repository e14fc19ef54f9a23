"""Loads the optional C extensions."""

import importlib
import os
from types import ModuleType

SWEEPS = "tb_plugin.sampler._sweeps"


def load_extension(name: str) -> ModuleType | None:
    """The extension, or None where it was not built or TBTRACE_NO_EXTENSIONS turns it off."""
    if os.environ.get("TBTRACE_NO_EXTENSIONS", "") not in ("", "0"):
        return None
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
