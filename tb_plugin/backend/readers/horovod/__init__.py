"""Horovod's timeline, and its phases of tensors, which NVTX ranges can carry too."""

from tb_plugin.backend.readers.horovod.timeline import peek, read, recognises

__all__ = ["peek", "read", "recognises"]
