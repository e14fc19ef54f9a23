"""Chooses the reader for a file, by its content."""

from tb_plugin.backend.model import Identity
from tb_plugin.backend.readers.kineto import peek, read

__all__ = ["Identity", "peek", "read"]
