"""How counters lie in a container."""

from collections.abc import Iterable

import numpy as np

from tb_plugin.backend.store.container import Container, ContainerWriter
from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.counters import CounterLanes


def write_counters(
    out: ContainerWriter, offsets: Ints, time_ns: Iterable[Ints], value: Iterable[Array]
) -> None:
    """The readings come in pieces, so that they need not be joined in memory."""
    out.add_array("counters.offsets", offsets)
    out.add_pieces("counters.time_ns", np.dtype(np.int64), time_ns)
    out.add_pieces("counters.value.values", np.dtype(np.float64), value)


def read_counters(container: Container) -> CounterLanes:
    names = "offsets", "time_ns", "value.values"
    return CounterLanes(*(container.array(f"counters.{name}") for name in names))
