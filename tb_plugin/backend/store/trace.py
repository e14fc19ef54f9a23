"""A trace's index: how it is written, and how it is read back without parsing anything."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tb_plugin.backend.model.args import Arg, PickedArgs
from tb_plugin.backend.model.trace import (
    LABEL_COLUMNS,
    ArgsBlocks,
    Closers,
    Counter,
    Events,
    Facts,
    Flows,
    Process,
    Thread,
    TraceColumns,
)
from tb_plugin.backend.store.args import parse_args, pick_args, read_texts
from tb_plugin.backend.store.container import Container, ContainerWriter
from tb_plugin.backend.store.content import describe_content
from tb_plugin.backend.store.counters import read_counters, write_counters
from tb_plugin.backend.store.layout import LaneTrack, find_tracks, lay_out
from tb_plugin.sampler.arrays import Array, Ints, group_offsets, prefix_sums
from tb_plugin.sampler.blocks import aside, blocks, gather
from tb_plugin.sampler.pyramid import Pyramid
from tb_plugin.sampler.slices import SliceLanes
from tb_plugin.sampler.take import put, take

_ROW_REFERENCES = ("parent", "launch")


def write_trace(columns: TraceColumns, file: BinaryIO) -> None:
    """Writes the index. Events go in lane order, so the sampler and the views share columns."""
    out = ContainerWriter(file)
    with aside(len(columns.events.kind)) as other:
        laying_out = other.submit(lay_out, columns.events)
        _write_unordered(columns, out)
    new_row, lane_offsets = laying_out.result()
    out.add_array("lanes.offsets", lane_offsets)
    names = [name for name in vars(columns.events) if name != "duration_ns"]
    with aside(len(new_row)) as other:  # orders each column while the one before it is written
        ordering = other.submit(_in_lane_order, columns, names[0], new_row)
        for name, following in pairwise([*names, "duration_ns"]):
            values = ordering.result()
            ordering = other.submit(_in_lane_order, columns, following, new_row)
            out.add_array(f"events.{name}", values)
    _write_durations(ordering.result(), out)
    flows = columns.flows
    out.add_table("flows", Flows(new_row[flows.source], new_row[flows.target], flows.category))
    out.finish()


def _in_lane_order(columns: TraceColumns, name: str, new_row: Ints) -> Array:
    """Reads the column in its own order, since a lane's rows may lie far apart in it."""
    values = getattr(columns.events, name)
    ordered = np.empty(len(new_row) - 1, values.dtype)
    for block in blocks(len(ordered)):
        piece = columns.labels(name, block) if name in LABEL_COLUMNS else values[block]
        put(ordered, new_row[block], take(new_row, piece) if name in _ROW_REFERENCES else piece)
    return ordered


def _write_durations(duration_ns: Ints, out: ContainerWriter) -> None:
    with aside(len(duration_ns)) as other:
        longest = other.submit(Pyramid.build, duration_ns)
        out.add_array("events.duration_ns", duration_ns)
        out.add_pieces("lanes.busy_before_ns", duration_ns.dtype, _prefix_sums(duration_ns))
    out.add_array("lanes.block_max", longest.result().block_max)
    out.add_array("lanes.block_row", longest.result().block_row)


def _write_unordered(columns: TraceColumns, out: ContainerWriter) -> None:
    """All that does not depend on the order of the events."""
    readings = columns.readings
    offsets = group_offsets(readings.counter, len(columns.counters))
    write_counters(out, offsets, [readings.time_ns], [readings.value])
    out.add_table("closers", columns.closers)
    out.add_table("args", columns.args)

    encoded = [text.encode() for text in columns.strings]
    out.add_array("strings.text", np.frombuffer(b"".join(encoded), np.uint8))
    out.add_array("strings.offsets", prefix_sums(np.array([len(e) for e in encoded], np.int64)))
    out.add_document("facts", asdict(replace(columns.facts, content=describe_content(columns))))
    out.add_document("metadata", columns.metadata)
    out.add_document("processes", columns.processes)
    out.add_document("threads", columns.threads)
    out.add_document("counters", columns.counters)


def _prefix_sums(values: Ints) -> Iterator[Ints]:
    yield (sums := np.zeros(1, np.int64))
    for block in blocks(len(values)):
        yield (sums := np.cumsum(values[block]) + sums[-1:])


class StoredTrace:
    """An open index. An event's id is its row. Columns are paged in only as they are read."""

    def __init__(self, path: Path) -> None:
        self._container = container = Container(path)
        self.facts = Facts(**container.document("facts"))
        self.events = container.table("events", Events)
        self.flows = container.table("flows", Flows)
        self.closers = container.table("closers", Closers)
        self.args = container.table("args", ArgsBlocks)
        self._text = container.array("strings.text").data
        self._text_offsets = container.array("strings.offsets")
        levels = container.array("lanes.block_max"), container.array("lanes.block_row")
        self.lanes = SliceLanes(
            container.array("lanes.offsets"),
            self.events.start_ns,
            Pyramid(self.events.duration_ns, *levels),
            container.array("lanes.busy_before_ns"),
        )
        self.counter_lanes = read_counters(container)

    @property
    def is_current(self) -> bool:
        return self._container.is_current

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The file's top-level keys, other than the events."""
        return dict(self._container.document("metadata"))

    @cached_property
    def processes(self) -> list[Process]:
        return [Process(*row) for row in self._container.document("processes")]

    @cached_property
    def threads(self) -> list[Thread]:
        return [Thread(*row) for row in self._container.document("threads")]

    @cached_property
    def counters(self) -> list[Counter]:
        return [Counter(*row) for row in self._container.document("counters")]

    @cached_property
    def lane_tracks(self) -> list[LaneTrack]:
        return find_tracks(self.events, self.lanes.offsets)

    def string(self, position: int) -> str:
        start, end = self._text_offsets[position : position + 2]
        return str(self._text[start:end], "utf-8")

    def strings(self, positions: Array) -> list[str]:
        starts, ends = self._text_offsets[positions], self._text_offsets[positions + 1]
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return [str(self._text[start:end], "utf-8") for start, end in spans]

    @property
    def string_count(self) -> int:
        return len(self._text_offsets) - 1

    def all_strings(self) -> list[str]:
        return self.strings(np.arange(self.string_count))

    def args_texts(self, rows: Ints) -> list[list[str]]:
        """Each event's args just as the file has them: its own, and its end's if it has one."""
        records, closers = self.events.record[rows], self.closers
        closer = np.searchsorted(closers.record, records)
        closed = np.flatnonzero(closer < len(closers.record))
        closed = closed[closers.record[closer[closed]] == records[closed]]
        found = read_texts(self.args, np.append(records, closers.end_record[closer[closed]]))
        texts: list[list[str]] = [[] for _ in records]
        for position, text in zip([*range(len(rows)), *closed.tolist()], found, strict=True):
            if text:
                texts[position].append(text.decode(errors="replace"))
        return texts

    def args_of(self, rows: Ints) -> list[dict[str, Any]]:
        """What can be read of each event's own args. For very many events, use `pick_args`."""
        return [parse_args(text) for text in read_texts(self.args, self.events.record[rows])]

    def pick_args(self, rows: Ints, *args: Arg) -> PickedArgs:
        """Some args as columns. Each call decompresses their blocks, so ask for all at once."""
        return pick_args(self.args, gather(self.events.record, rows), args)
