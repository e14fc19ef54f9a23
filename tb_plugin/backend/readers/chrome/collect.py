"""Joins batches into tables by event type, with one table of strings for the whole file."""

import json
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.trace import NO_STRING
from tb_plugin.backend.readers.chrome.batch import MISSING, ArgColumn, Batch, Columns
from tb_plugin.backend.readers.chrome.stream import CHUNK_BYTES, EventStream
from tb_plugin.backend.readers.notices import Notices
from tb_plugin.backend.readers.source import open_source
from tb_plugin.backend.readers.spill import Scratch, SpilledArgs, SpilledTable
from tb_plugin.sampler.arrays import Bools, Ints
from tb_plugin.sampler.take import take


class MetadataEvent(NamedTuple):
    name: str
    thread: str
    args: dict[str, Any]


@dataclass(frozen=True)
class RawTrace:
    """Everything in the file, in its order and with its own times. `thread` is a string's id."""

    strings: list[str]
    events: Columns  # phases X, B, E, i and I
    flow_points: Columns
    readings: Columns
    metadata_events: list[MetadataEvent]
    args: SpilledArgs
    metadata: dict[str, Any]  # the keys before and after the events
    notices: Notices

    def has_phase(self, letters: bytes) -> Bools:
        """Whether each event's phase is either of two letters."""
        first, second = (self.events["phase"] == letter for letter in letters)
        return np.asarray(first | second)


def read_raw(
    path: AnyPath,
    arg_columns: tuple[ArgColumn, ...],
    scratch: Scratch,
    on_progress: Callable[[float], None],
    chunk_bytes: int = CHUNK_BYTES,
) -> RawTrace:
    """Reads any dialect of trace-event JSON in one pass, and repairs what it can."""
    collector = Collector(scratch, arg_columns)
    with open_source(path) as source, ThreadPoolExecutor(1) as collecting:
        stream = EventStream(source, arg_columns, collector.notices, chunk_bytes)
        adding: Future[None] | None = None  # on a thread of its own, while this one reads on
        for offset, batch in stream:
            if adding:
                adding.result()
            adding = collecting.submit(collector.add, offset, batch)
            on_progress(source.fraction_read)
        if adding:
            adding.result()
    return collector.finish(stream.metadata)


class _RareColumns:
    """Keeps nothing of a batch that lacks them. A column that no batch has is left out."""

    def __init__(self, names: list[str]) -> None:
        self._pieces: dict[str, list[tuple[int, Ints]]] = {name: [] for name in names}
        self._rows = 0

    def append(self, table: Columns) -> None:
        for name, pieces in self._pieces.items():
            if name in table and table[name].max(initial=MISSING) != MISSING:
                pieces.append((self._rows, table[name].clip(-1, 2**31 - 1).astype(np.int32)))
        self._rows += len(table["ts_ns"])

    def finish(self) -> Columns:
        """With -1 where the value is absent."""
        columns: Columns = {}
        for name, pieces in self._pieces.items():
            if pieces:
                columns[name] = np.full(self._rows, -1, np.int32)
            for first, values in pieces:
                columns[name][first : first + len(values)] = values
        return columns


class Collector:
    """Appends each batch, in file order, to the tables of a RawTrace, which grow on disk."""

    def __init__(self, scratch: Scratch, arg_columns: tuple[ArgColumn, ...]) -> None:
        rare = [column.name for column in arg_columns if column.is_rare]
        arg_columns = tuple(column for column in arg_columns if not column.is_rare)
        self._arg_columns, self.notices = arg_columns, Notices()
        self._rare_of_events, self._rare_of_flows = _RareColumns(rare), _RareColumns(rare)
        self._strings: dict[str, int] = {}
        self._metadata_events: list[MetadataEvent] = []
        self._args = SpilledArgs(scratch)
        i32, i64 = np.int32, np.int64
        self._events = SpilledTable(
            scratch,
            **dict.fromkeys(("ts_ns", "dur_ns", "offset"), i64),
            **dict.fromkeys(("name", "category", "thread", "record"), i32),
            **{column.name: i32 if column.is_text else i64 for column in arg_columns},
            phase=np.uint8,
        )
        self._flow_points = SpilledTable(
            scratch, ts_ns=i64, id=i64, offset=i64, category=i32, thread=i32, opens=np.bool_
        )
        self._readings = SpilledTable(
            scratch,
            **dict.fromkeys(("ts_ns", "offset", "id"), i64),
            **dict.fromkeys(("name", "thread", "series"), i32),
            value=np.float64,
        )

    def add(self, offset: int, batch: Batch) -> None:
        known = self._strings
        if not batch.records:
            return
        first_record = self._args.add_block(batch.args_block, batch.records)
        ids = np.array([known.setdefault(text, len(known)) for text in batch.strings], np.int32)
        events = _in_file(batch.events, offset, ids, ("name", "category", "thread"))
        for name in (column.name for column in self._arg_columns if column.is_text):
            present = np.flatnonzero(events[name] != MISSING)
            texts = np.full(len(events[name]), NO_STRING, np.int32)
            texts[present] = ids.take(events[name][present])
            events[name] = texts
        self._events.append(**events | {"record": events["record"] + first_record})
        self._rare_of_events.append(events)
        self._flow_points.append(**_in_file(batch.flow_points, offset, ids, ("category", "thread")))
        self._rare_of_flows.append(batch.flow_points)
        if len(batch.readings):
            self._add_readings(batch, offset, ids)
        if batch.metadata_args:
            self._add_metadata(batch)

    def finish(self, metadata: dict[str, Any]) -> RawTrace:
        return RawTrace(
            strings=list(self._strings),
            events=self._events.finish() | self._rare_of_events.finish(),
            flow_points=self._flow_points.finish() | self._rare_of_flows.finish(),
            readings=self._readings.finish(),
            metadata_events=self._metadata_events,
            args=self._args,
            metadata=metadata,
            notices=self.notices,
        )

    def _add_readings(self, batch: Batch, offset: int, ids: Ints) -> None:
        rows = np.searchsorted(batch.others["record"], batch.readings["record"])
        events = {name: column[rows] for name, column in batch.others.items()}
        self._readings.append(
            ts_ns=events["ts_ns"],
            offset=events["offset"].astype(np.int64) + offset,
            id=events["id"],
            name=ids.take(events["name"]),
            thread=ids.take(events["thread"]),
            series=ids.take(batch.readings["series"]),
            value=batch.readings["number"],
        )

    def _add_metadata(self, batch: Batch) -> None:
        rows = np.flatnonzero(batch.others["phase"] == ord("M"))
        for row, args_text in zip(rows, batch.metadata_args, strict=True):
            name, thread = (batch.strings[batch.others[each][row]] for each in ("name", "thread"))
            self._metadata_events.append(MetadataEvent(name, thread, _parse_args(args_text)))


def _in_file(table: Columns, offset: int, ids: Ints, texts: tuple[str, ...]) -> Columns:
    """A chunk's table with the file's offsets, and the file's strings in the columns `texts`."""
    moved = {name: take(ids, table[name]) for name in texts}
    return table | moved | {"offset": np.add(table["offset"], offset, dtype=np.int64)}


def _parse_args(raw: bytes) -> dict[str, Any]:
    text = raw.decode(errors="replace")
    try:
        args = json.loads(text)
    except (ValueError, RecursionError):  # already counted; most often a name with quotes in it
        parts = text.split('"', 3)
        return {parts[1]: parts[3].rpartition('"')[0]} if len(parts) == 4 else {}
    return args if isinstance(args, dict) else {}
