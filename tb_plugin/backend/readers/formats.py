"""Chooses the reader for a file, by its content."""

from tb_plugin.backend.readers.kineto import Identity, peek, read

__all__ = ["Identity", "peek", "read"]
