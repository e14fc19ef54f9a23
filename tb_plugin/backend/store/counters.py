"""How counters lie in a container."""

from tb_plugin.backend.store.container import Container, ContainerWriter
from tb_plugin.sampler.arrays import Floats, Ints
from tb_plugin.sampler.counters import CounterLanes
from tb_plugin.sampler.pyramid import Pyramid


def write_counters(out: ContainerWriter, offsets: Ints, time_ns: Ints, value: Floats) -> None:
    out.add_array("counters.offsets", offsets)
    out.add_array("counters.time_ns", time_ns)
    out.add_table("counters.value", Pyramid.build(value))
    out.add_table("counters.negated_value", Pyramid.build(-value))


def read_counters(container: Container) -> CounterLanes:
    return CounterLanes(
        container.array("counters.offsets"),
        container.array("counters.time_ns"),
        container.table("counters.value", Pyramid),
        container.table("counters.negated_value", Pyramid),
    )
