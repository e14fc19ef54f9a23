"""A trace's summary file: its steps, overlap and collectives, so that views need no events."""

from collections.abc import Callable
from dataclasses import asdict, fields
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.collective_args import CollectiveInfo
from tb_plugin.backend.analysis.collectives import (
    Collectives,
    describe_collectives,
    find_communication,
)
from tb_plugin.backend.analysis.ledger import find_failures
from tb_plugin.backend.analysis.lost_records import find_lost_launches, find_records_end_ns
from tb_plugin.backend.analysis.negotiations import Lateness, Negotiations, find_negotiations
from tb_plugin.backend.analysis.overlap import Device, States, find_devices, has_gpu
from tb_plugin.backend.analysis.parts import Parts, find_parts
from tb_plugin.backend.analysis.steps import Steps, find_serving_steps, find_steps
from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.errors import TraceError
from tb_plugin.backend.model.trace import OPERATORS, Facts, Kind, is_kind
from tb_plugin.backend.store.cache import Cache, OnProgress, cache_key
from tb_plugin.backend.store.container import Container, ContainerWriter
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.blocks import aside
from tb_plugin.sampler.interval_set import IntervalSet

_Show = Callable[[Callable[[ContainerWriter], None]], None]

_COLLECTIVE_COLUMNS = [field.name for field in fields(Collectives) if field.name != "descriptions"]


class MemberFacts(NamedTuple):
    rank: int | None
    device: int | None


def write_summary(trace: StoredTrace, out: ContainerWriter, show: _Show | None = None) -> None:
    """`show` is given the part that the timeline needs, as soon as that is known."""
    operators = np.flatnonzero(is_kind(trace.events.kind, OPERATORS))
    with aside(len(trace.events.kind)) as other:
        stepping = other.submit(find_steps, trace, operators)
        communication = find_communication(trace, operators)
        describe = partial(describe_collectives, trace, communication, operators)
        describing = None if show else other.submit(describe)  # it would hold up the timeline
        devices = find_devices(trace, operators, communication)
        lost = find_lost_launches(trace)
        end_ns = find_records_end_ns(trace, lost, trace.facts.duration_ns)
        if show and has_gpu(devices):  # else `has_compute` needs the collectives
            show(partial(_add_timeline_part, stepping.result(), devices, end_ns))
        describing = describing or other.submit(describe)
        parts = find_parts(trace, operators, devices, lost, trace.facts.duration_ns)
        out.add_document("facts", asdict(trace.facts))
        _add_timeline_part(stepping.result(), devices, end_ns, out)
        out.add_table("serving_steps", find_serving_steps(trace, operators))
        for position, its_parts in enumerate(parts):
            _add_intervals(out, f"{position}.parts", its_parts)
    collectives = describing.result()
    for name in _COLLECTIVE_COLUMNS:
        out.add_array(f"collectives.{name}", getattr(collectives, name))
    out.add_document("descriptions", collectives.descriptions)
    out.add_document("members", _find_members(trace, devices))
    out.add_document("negotiations", find_negotiations(trace))
    out.add_document("has_tensors", bool((trace.events.kind == Kind.TENSOR_PHASE).any()))
    out.add_document("has_operators", len(operators) > 0)
    out.add_document("is_from_pytorch", "schemaVersion" in trace.metadata)
    out.add_document("ran_out_of_memory", len(find_failures(trace).row) > 0)


def _add_timeline_part(
    steps: Steps, devices: list[Device], records_end_ns: int | None, out: ContainerWriter
) -> None:
    out.add_table("steps", steps)
    out.add_document("gpu_records_end_ns", records_end_ns)
    for position, device in enumerate(devices):
        _add_intervals(out, f"{position}", device.states)
    out.add_document("devices", [device[:-1] for device in devices])


def _find_members(trace: StoredTrace, devices: list[Device]) -> list[tuple[int, MemberFacts]]:
    gpus = {device.process: device.number for device in devices}
    members: dict[int, MemberFacts] = {}
    for thread in trace.threads:
        if thread.member not in members or gpus.get(thread.process) is not None:
            members[thread.member] = MemberFacts(thread.rank, gpus.get(thread.process))
    return list(members.items())


def _add_intervals(out: ContainerWriter, prefix: str, sets: States | Parts) -> None:
    for name, intervals in sets._asdict().items():
        out.add_array(f"{prefix}.{name}.start_ns", intervals.start_ns)
        out.add_array(f"{prefix}.{name}.before_ns", intervals.before_ns)


class Summary:
    """Reads a summary file. It may hold a memory map, so do not keep one for each of many ranks."""

    def __init__(self, container: Container) -> None:
        self._container, self.copied_bytes = container, container.copied_bytes  # 0 if it is mapped
        self.steps = container.table("steps", Steps)
        self.devices = [
            Device._make([*row, States(*self._intervals(f"{position}", States._fields))])
            for position, row in enumerate(container.document("devices"))
        ]

    @property
    def serving_steps(self) -> Steps:
        """A serving engine's steps. They are also `steps`, unless the profiler marks its own."""
        return self._container.table("serving_steps", Steps)

    @property
    def gpu_records_end_ns(self) -> int | None:
        """When the GPU's records stop, if they do while the host goes on launching kernels."""
        end_ns: int | None = self._container.document("gpu_records_end_ns")
        return end_ns

    @property
    def has_collectives(self) -> bool:
        """Far quicker than reading them."""
        return len(self._container.array("collectives.event")) > 0

    @cached_property
    def collectives(self) -> Collectives:
        columns = {
            name: self._container.array(f"collectives.{name}") for name in _COLLECTIVE_COLUMNS
        }
        descriptions = [CollectiveInfo(*row) for row in self._container.document("descriptions")]
        return Collectives(**columns, descriptions=descriptions)

    @cached_property
    def parts(self) -> list[Parts]:
        """For each device. A trace with none has one all the same."""
        positions = range(max(1, len(self.devices)))
        return [Parts(*self._intervals(f"{at}.parts", Parts._fields)) for at in positions]

    @property
    def members(self) -> dict[int, MemberFacts]:
        """By `Thread.member`."""
        return {number: MemberFacts(*row) for number, row in self._container.document("members")}

    @cached_property
    def negotiations(self) -> Negotiations | None:
        """When the ranks had their tensors ready. None if the trace has no tensor phases."""
        if not self._container.document("has_tensors"):
            return None
        total, with_ranks, ranks = self._container.document("negotiations")
        return Negotiations(total, with_ranks, [Lateness(*row) for row in ranks])

    @property
    def has_several_ranks(self) -> bool:
        return len(self.members) > 1 or self.negotiations is not None

    @cached_property
    def has_operators(self) -> bool:
        return bool(self._container.document("has_operators"))

    @property
    def is_from_pytorch(self) -> bool:
        """Whether advice about the PyTorch profiler's settings applies."""
        return bool(self._container.document("is_from_pytorch"))

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(self._container.document("ran_out_of_memory"))

    @property
    def has_compute(self) -> bool:
        """False where only communication is recorded, so that nothing says what hides it."""
        if has_gpu(self.devices):
            return True
        return not (self.negotiations or any(c.is_request for c in self.collectives.descriptions))

    def _intervals(self, prefix: str, names: tuple[str, ...]) -> list[IntervalSet]:
        array = self._container.array
        paths = [f"{prefix}.{name}" for name in names]
        return [IntervalSet(array(f"{at}.start_ns"), array(f"{at}.before_ns")) for at in paths]


def open_summary(cache: Cache, path: AnyPath) -> Summary:
    """The trace's summary. The trace is indexed first if the cache has neither."""
    return Summary(cache.summary(path, write_summary))


def index_trace(cache: Cache, path: AnyPath, on_progress: OnProgress = lambda _: None) -> Facts:
    """Builds whichever of the trace's index and summary is missing or damaged."""
    trace = cache.open(path, on_progress, write_summary)
    cache.summary(path, write_summary)
    return trace.facts


def index_timeline_first(
    cache: Cache, path: AnyPath, on_progress: OnProgress, on_drawable: Callable[[], None]
) -> Facts:
    """Like `index_trace`, but publishes the index and a preview before the rest of the summary.

    The preview is a summary with only `steps`, `devices`, `has_compute` and `gpu_records_end_ns`.
    """
    key, trace = cache_key(path), cache.open(path, on_progress)

    def show(write: Callable[[ContainerWriter], None]) -> None:
        cache.publish_preview(key, write)
        on_drawable()

    try:
        cache.summary(path, partial(write_summary, show=show))
    except TraceError:
        cache.discard(key)  # or the trace would seem to open, and then fail in every view
        raise
    finally:
        cache.discard_preview(key)
    return trace.facts


def load_facts(cache: Cache, path: AnyPath, on_progress: OnProgress = lambda _: None) -> Facts:
    """Like `index_trace`, but a summary is enough: an evicted index is not built again."""
    return cache.find_facts(cache_key(path)) or index_trace(cache, path, on_progress)
