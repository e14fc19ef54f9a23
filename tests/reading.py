"""Reads traces back as plain values that tests can compare."""

import os
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import numpy as np

import tb_plugin
from tb_plugin.backend.model.trace import LABEL_COLUMNS
from tb_plugin.backend.readers import kineto
from tb_plugin.backend.readers.chrome.stream import CHUNK_BYTES
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.backend.store.args import read_texts
from tests.builder import trace_text


def extensions(enabled):
    """A context in which the C extensions, or else their Python twins, do the work."""
    return mock.patch.dict(os.environ, TBTRACE_NO_EXTENSIONS="" if enabled else "1")


def open_bytes(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return tb_plugin.open_trace(path, cache_dir=Path(folder, "cache"))


def open_events(events, **metadata):
    return open_bytes(trace_text(events, **metadata))


def all_events(trace):
    count = sum(track["events"] for track in trace.tracks() if track["type"] != "counter")
    return [trace.event(event_id) for event_id in range(count)]


def by_name(trace):
    return {event["name"]: event for event in all_events(trace)}


def spans(trace):
    """Each event's start and duration in microseconds."""
    return {n: (e["start_ns"] / 1000, e["duration_ns"] / 1000) for n, e in by_name(trace).items()}


def links(trace, link):
    """The name of each event's "parent" or "launch", where it has one."""
    return {name: event[link]["name"] for name, event in by_name(trace).items() if event[link]}


def only_warning(trace):
    [warning] = trace.warnings
    return warning


def only_code(trace):
    [note] = trace._stored.facts.notes
    return note.code


def plain_codes(plain):
    return [note.code for note in plain["notes"]]


def read_plain(data, chunk_bytes=CHUNK_BYTES):
    """All that the reader makes of `data`, free of the order in which strings were interned."""
    with tempfile.TemporaryDirectory() as folder, Scratch(Path(folder)) as scratch:
        path = Path(folder, "trace.json")
        path.write_bytes(data)
        columns = kineto.read(path, scratch, lambda fraction: None, chunk_bytes)

    every = np.arange(len(columns.events.kind))
    events = replace(
        columns.events, **{name: columns.labels(name, every) for name in LABEL_COLUMNS}
    )

    def table(source):
        lists = {name: values.tolist() for name, values in vars(source).items()}
        for name in lists.keys() & {"name", "category", "collective"}:
            lists[name] = [columns.strings[i] if i >= 0 else None for i in lists[name]]
        return list(zip(*lists.values(), strict=True)), list(lists)

    def rows(source):
        values, names = table(source)
        return [dict(zip(names, row, strict=True)) for row in values]

    records = np.arange(np.append(events.record, columns.closers.end_record).max(initial=-1) + 1)
    return {
        **asdict(columns.facts),
        "metadata": columns.metadata,
        "owners": (columns.processes, columns.threads, columns.counters),
        "events": rows(events),
        "flows": sorted(table(columns.flows)[0]),
        "closers": rows(columns.closers),
        "readings": rows(columns.readings),
        "args": read_texts(columns.args, records),
    }
