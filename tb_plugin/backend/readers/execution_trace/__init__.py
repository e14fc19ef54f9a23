"""PyTorch's execution traces (ETs), of every schema: operators and tensors, without times."""

from tb_plugin.backend.readers.execution_trace.collect import read
from tb_plugin.backend.readers.execution_trace.header import (
    EtIdentity,
    looks_like_execution_trace,
    peek,
)

__all__ = ["EtIdentity", "looks_like_execution_trace", "peek", "read"]
