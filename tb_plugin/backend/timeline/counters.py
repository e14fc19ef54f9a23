"""Counter tracks: those that a trace records, and utilisation, queue length and memory in use."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tb_plugin.backend.analysis.columns import processes_of
from tb_plugin.backend.analysis.ledger import CPU, keep_ledgers
from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.backend.model.trace import GPU_WORK, Events, rows_of_kind
from tb_plugin.backend.model.versions import COUNTERS_VERSION
from tb_plugin.backend.store.container import ContainerWriter
from tb_plugin.backend.store.counters import read_counters, write_counters
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.selection import TrackSelection
from tb_plugin.backend.timeline.slice_tracks import gpu_processes
from tb_plugin.backend.timeline.track_group import Json, TrackGroup
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints, prefix_sums
from tb_plugin.sampler.blocks import blocks, gather
from tb_plugin.sampler.counters import CounterLanes, CounterSample
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.take import take

DERIVED_COUNTERS = f"counter tracks {COUNTERS_VERSION}"  # its name for `Cache.derive`

_Series = tuple[Json, Ints, Array]  # a track, and the times and values of its readings


class CounterGroup(TrackGroup):
    """Tracks that each plot one value over time."""

    @abstractmethod
    def read(self, position: int, grid: Grid) -> CounterSample: ...

    def sample(self, selection: TrackSelection, grid: Grid) -> dict[str, list[Json]]:
        keys, samples = ("track", "before", "pixel", "min", "max", "last"), []
        for at in selection.others[type(self)]:
            samples.append(dict(zip(keys, (self.ids[at], *self.read(at, grid)), strict=True)))
        return {"counters": samples}


class RecordedCounters(CounterGroup):
    """The counters that the file holds."""

    def count(self) -> int:
        return len(self.trace.counters)

    def describe(self) -> list[Json]:
        counters = zip(self.trace.counters, self.trace.counter_lanes.describe(), strict=True)
        return [
            _counter(process, name, self.address(process, "c", name), **extremes)
            for (process, name), extremes in counters
        ]

    def read(self, position: int, grid: Grid) -> CounterSample:
        return self.trace.counter_lanes.sample(position, grid)


class Utilisation(CounterGroup):
    """One for each GPU. Each pixel has its own mean, so it is exact at every zoom."""

    @cached_property
    def _gpus(self) -> list[Device]:
        return [device for device in self.devices if device.number is not None]

    def count(self) -> int:
        return len(self._gpus)

    def describe(self) -> list[Json]:
        meaning = "The share of the time in which a kernel, a copy or a memset runs"
        scale = {"unit": "%", "meaning": meaning, "min": 0, "max": 100}
        return [
            _counter(gpu.process, "Utilisation", self.address(gpu.process, "utilisation"), **scale)
            for gpu in self._gpus
        ]

    def read(self, position: int, grid: Grid) -> CounterSample:
        busy_ns = np.sum([times.by_bucket(grid) for times in self._gpus[position].states], axis=0)
        percent = (100 * (busy_ns / np.diff(grid.edges_ns))).round(1)
        changes = np.flatnonzero(np.diff(percent, prepend=-1))
        return CounterSample(float(percent[0]), changes, *[percent[changes]] * 3)


class QueueAndMemory(CounterGroup):
    """Each GPU's queue length and each device's memory, kept in the cache when first asked for."""

    def count(self) -> int:
        return len(self._stored[0])

    def describe(self) -> list[Json]:
        tracks, lanes = self._stored
        return [track | extremes for track, extremes in zip(tracks, lanes.describe(), strict=True)]

    def read(self, position: int, grid: Grid) -> CounterSample:
        return self._stored[1].sample(position, grid)

    @property  # before Python 3.12, a cached_property would make other traces' requests wait
    def _stored(self) -> tuple[list[Json], CounterLanes]:
        return RESULTS.get("counters", self._load, owner=self.trace)

    def _load(self) -> tuple[list[Json], CounterLanes]:
        assert self.derive
        stored = self.derive(DERIVED_COUNTERS, self._write)
        return stored.document("tracks"), read_counters(stored)

    def _write(self, out: ContainerWriter) -> None:
        series = [*_queue_lengths(self), *_memory(self.trace)]
        out.add_document("tracks", [track for track, _, _ in series])
        write_counters(
            out,
            prefix_sums(np.array([len(time_ns) for _, time_ns, _ in series], np.int64)),
            (time_ns for _, time_ns, _ in series),
            (values[block] for _, _, values in series for block in blocks(len(values))),
        )


def _counter(process: int, name: str, address: str, **more: object) -> Json:
    return {"process": process, "name": name, "type": "counter", "address": address, **more}


def _queue_lengths(group: TrackGroup) -> Iterator[_Series]:
    trace, events = group.trace, group.trace.events
    work = rows_of_kind(events.kind, GPU_WORK)
    work = work[gather(events.launch, work) != NO_ROW]
    process_of_work = processes_of(trace, work)
    for process in np.flatnonzero(np.bincount(process_of_work)).tolist():
        meaning = "Kernels, copies and memsets whose launch is in the trace, until they start"
        address = group.address(process, "queue")
        track = _counter(process, "Queue length", address, unit="count", meaning=meaning)
        yield track, *_count_queued(events, work[process_of_work == process])


def _count_queued(events: Events, work: Ints) -> tuple[Ints, Ints]:
    """The times at which some of the work is launched or starts, and how much waits after each."""
    # Twice the time, plus 1 for a start: sorting one column is far quicker than finding an order.
    changes = np.empty((2, len(work)), np.int64)
    for block in blocks(len(work)):
        start_ns = take(events.start_ns, work[block])
        launch_ns = take(events.start_ns, take(events.launch, work[block]))
        # Where clocks disagree, work can seem to start before its launch.
        changes[:, block] = 2 * np.minimum(launch_ns, start_ns), 2 * start_ns + 1
    (ordered := changes.ravel()).sort(kind="stable")  # it merges the ascending runs
    lengths, kept, queued = np.empty(len(ordered), np.int32), 0, 0
    for block in blocks(len(ordered)):
        length = queued + np.cumsum(1 - 2 * (ordered[block] & 1))
        time_ns = ordered[block.start : block.stop + 1] >> 1
        is_last = np.append(time_ns[1:] > time_ns[:-1], True)[: len(length)]
        lasts, queued = np.flatnonzero(is_last), length[-1]
        into = slice(kept, kept + len(lasts))
        ordered[into], lengths[into] = time_ns[lasts], length[lasts]  # over what has been read
        kept = into.stop
    return ordered[:kept], lengths[:kept]


def _memory(trace: StoredTrace) -> Iterator[_Series]:
    gpus = gpu_processes(trace)
    ledgers, _ = keep_ledgers(trace)
    ledgers = {device: ledger for device, ledger in ledgers.items() if len(ledger.row)}
    is_only_gpu = len(gpus) == len(ledgers.keys() - {CPU}) == 1  # ROCm numbers it in two ways
    for device, ledger in ledgers.items():
        if device == CPU:
            owners, what, prefix = [], "CPU memory", "cpu"
        else:
            owners = [gpu for gpu in gpus if is_only_gpu or trace.processes[gpu].pid == str(device)]
            what, prefix = "Memory" if owners else f"GPU {device} memory", f"gpu{device}"
        process = owners[0] if owners else int(processes_of(trace, ledger.row[:1])[0])
        allocated = "In tensors" if ledger.has_total.any() else "Allocated since the trace began"
        for name, meaning, size_bytes in (
            ("allocated", allocated, ledger.allocated_bytes),
            ("reserved", "Held by the allocator", ledger.reserved_bytes),
        ):
            if len(size_bytes):
                address = f"{prefix}-{name}"
                track = _counter(process, f"{what} {name}", address, unit="bytes", meaning=meaning)
                yield track, ledger.time_ns, size_bytes[1:]
