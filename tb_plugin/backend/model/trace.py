"""The one model into which readers fold every format. Times are ns from the trace's origin."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.model.notes import Note, notes_from_json
from tb_plugin.sampler.arrays import Array, Bools, Floats, Ints
from tb_plugin.sampler.blocks import find_rows
from tb_plugin.sampler.take import take

NO_STRING = -1
LABEL_COLUMNS = ("name", "category", "collective", "record")  # no layout depends on them


class Kind(IntEnum):
    OTHER = 0
    OPERATOR = 1
    ANNOTATION = 2
    PYTHON_FRAME = 3
    RUNTIME_CALL = 4
    KERNEL = 5
    COPY = 6
    MEMSET = 7
    GPU_ANNOTATION = 8
    GPU_SYNC = 9
    OVERHEAD = 10
    PROFILER_MARKER = 11  # never work, and never bounds the time range
    INSTANT = 12
    ALLOCATION = 13
    HOST_COLLECTIVE = 14  # timed on the host; many can be under way at once, and none nests
    TENSOR_PHASE = 15  # its thread is a tensor, and model/phases.py reads its name


OPERATORS = (Kind.OPERATOR, Kind.ANNOTATION, Kind.HOST_COLLECTIVE)
GPU_WORK = (Kind.KERNEL, Kind.COPY, Kind.MEMSET)
INSTANTS = (Kind.INSTANT, Kind.ALLOCATION)


def is_kind(kind: Array, wanted: Iterable[Kind]) -> Bools:
    is_wanted = np.zeros(kind.shape, bool)
    for each in wanted:  # many times faster than a table, which would widen `kind` to 64 bits
        is_wanted |= kind == int(each)
    return is_wanted


def rows_of_kind(kind: Array, wanted: Sequence[Kind]) -> Ints:
    """In 32 bits, for the kinds that may be most of a large trace."""
    return find_rows(lambda block: is_kind(kind[block], wanted), len(kind))


@dataclass(frozen=True)
class Events:
    """Slices and instants as parallel columns. Events with impossible times have no row."""

    start_ns: Ints
    duration_ns: Ints
    kind: Array
    thread: Ints  # position in the trace's threads
    name: Ints  # positions in the trace's strings
    category: Ints  # as the file spells it, for display only
    collective: Ints  # the `Collective name` argument, or NO_STRING
    # The innermost operator or annotation round a host event, or round the launch of GPU work.
    # For a Python frame, its caller. For a tensor's phase, the one it is part of, and at the top
    # the fused operation. NO_ROW where there is none.
    parent: Ints
    launch: Ints  # the runtime call that launched GPU work, or NO_ROW
    record: Ints  # the event's number in the file, under which its args are kept


@dataclass(frozen=True)
class Flows:
    """Arrows from event to event, such as forward to backward. Launches are in `Events.launch`."""

    source: Ints
    target: Ints
    category: Ints


@dataclass(frozen=True)
class Closers:
    """For slices written as a begin and an end, the end's record. Ordered by `record`."""

    record: Ints
    end_record: Ints


@dataclass(frozen=True)
class Readings:
    """Counter values, ordered by counter and then time."""

    counter: Ints
    time_ns: Ints
    value: Floats


@dataclass(frozen=True)
class ArgsBlocks:
    """Each record's args, in blocks that inflate independently. See readers/args_block.py."""

    first_record: Ints
    offset: Ints  # one more than there are blocks
    compressed: Array


class Process(NamedTuple):
    pid: str
    name: str | None = None
    label: str | None = None


class Thread(NamedTuple):
    process: int
    tid: str
    name: str | None = None
    # A trace can hold several members of a job. Their threads differ in `member`.
    member: int = 0
    rank: int | None = None  # the member's, where the trace has no single one


class Counter(NamedTuple):
    process: int
    name: str


class Identity(NamedTuple):
    """What a file's beginning says, before it is indexed."""

    rank: int | None = None
    world_size: int | None = None
    synthetic: bool = False


class MergedRank(NamedTuple):
    """One rank of a merged file, and how many of the file's records are its own."""

    rank: int
    slices: int
    instants: int
    flow_points: int
    processes: Sequence[int] = ()  # positions in the file's


class Content(NamedTuple):
    """What a trace holds, in brief: enough to tell a copy, an empty window or another job.

    Its work is its GPU work or, if it has none, its operators.
    """

    has_gpu_work: bool = False
    work_count: int = 0
    work_ns: int = 0  # the sum of the durations
    work_start_ns: int = 0  # as the file has it, without `base_ns`
    base_ns: int = 0  # some converters drop it, and some add it to every timestamp
    annotations: int = 0
    common_names: Sequence[int] = ()  # checksums of the work's most frequent names
    is_export: bool = False


@dataclass(frozen=True)
class Facts:
    """What is known of a whole trace. Small, so that a view over many ranks reads only this."""

    rank: int | None
    world_size: int | None
    synthetic: bool
    origin_ns: int  # absolute, on the clock of the machine that recorded the trace
    duration_ns: int
    slices: int
    instants: int
    counter_readings: int
    flow_points: int
    notes: list[Note]  # each repair or exclusion made in reading the file
    merged_ranks: Sequence[MergedRank] = ()  # empty unless the file was merged from several ranks'
    content: Content = field(default_factory=Content)  # the store fills it in

    def __post_init__(self) -> None:
        """Restores what `json` wrote as arrays."""
        self.notes[:] = notes_from_json(self.notes)
        object.__setattr__(self, "merged_ranks", [*map(MergedRank._make, self.merged_ranks)])
        object.__setattr__(self, "content", Content._make(self.content))

    @property
    def warnings(self) -> list[str]:
        return [note.text for note in self.notes]


@dataclass(frozen=True)
class TraceColumns:
    """A reader's result. Events are in `order_intervals` order, with threads as the groups.

    Processes and threads are in display order.
    """

    facts: Facts
    metadata: dict[str, Any]
    strings: list[str]
    processes: list[Process]
    threads: list[Thread]
    counters: list[Counter]
    events: Events
    flows: Flows
    closers: Closers
    readings: Readings
    args: ArgsBlocks
    # If set, each event's row in the LABEL_COLUMNS, which a reader may leave in the file's order.
    label_rows: Ints | None = None

    def labels(self, column: str, rows: Ints | slice) -> Ints:
        """Those events' values in one of the LABEL_COLUMNS."""
        values: Ints = getattr(self.events, column)
        return values[rows] if self.label_rows is None else take(values, self.label_rows[rows])
