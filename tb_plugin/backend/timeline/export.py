"""Writes a window of a trace as a Chrome trace. docs/guides/export.md says what it holds."""

import json
import re
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, count
from typing import Any

import numpy as np
import orjson

from tb_plugin.backend.analysis.steps import STEP_NAME
from tb_plugin.backend.model.categories import category_for
from tb_plugin.backend.model.trace import GPU_WORK, INSTANTS, Kind
from tb_plugin.backend.store.args import parse_args
from tb_plugin.backend.store.exported import exported_window_ns
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.counters import RecordedCounters
from tb_plugin.backend.timeline.event import parse_texts
from tb_plugin.backend.timeline.selection import TrackSelection, check_window
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.segments import rows_of

_EVENTS_AT_ONCE = 20_000
_LAUNCH_FLOW = "ac2g"
_FLOW_PHASES = ('"s"', '"f","bp":"e"')
_REWRITTEN_KEYS = ("baseTimeNanoseconds", "displayTimeUnit", "traceName", "exported")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_SPARE_ID = 1 << 30


class Export:
    """The selected tracks within a window. Slices that cross its edges are cut there."""

    def __init__(
        self, trace: StoredTrace, start_ns: int, end_ns: int, selection: TrackSelection
    ) -> None:
        check_window(start_ns, end_ns)
        self._trace, self._start_ns, self._end_ns = trace, start_ns, end_ns
        self._lanes = selection.lane
        self._runs = trace.lanes.within(selection.lane, start_ns, end_ns)
        self._counters = selection.others[RecordedCounters]
        self._pids = _distinct_ids((None, process.pid) for process in trace.processes)
        tids = _distinct_ids((thread.process, thread.tid) for thread in trace.threads)
        self._places = [
            f'"pid":{self._pids[thread.process]},"tid":{tid}'
            for thread, tid in zip(trace.threads, tids, strict=True)
        ]
        self._has_members = len({thread.member for thread in trace.threads}) > 1

    def count(self) -> int:
        """The events and counter readings in the window, without reading them."""
        first, stop = self._runs
        # The profiler gives each of its markers a lane.
        markers = self._trace.events.kind[first[first < stop]] == Kind.PROFILER_MARKER
        readings = sum(len(self._readings_of(counter)) for counter in self._counters)
        return int((stop - first).sum() - markers.sum()) + readings

    def chunks(self, source: str) -> Iterator[bytes]:
        """The file. `source` is the name of the one that it is cut from."""
        events, rows = self._trace.events, rows_of(*self._runs)
        rows = rows[events.kind[rows] != Kind.PROFILER_MARKER]
        calls = self._earlier_launches(rows)
        rows = np.union1d(rows, np.append(calls, self._operators_around(calls)))
        # Each thread is cut at one time, so that its slices still nest.
        opens_ns = np.full(len(self._trace.threads), self._start_ns)
        np.minimum.at(opens_ns, events.thread[calls], events.start_ns[calls])
        # Cut to the window, a slice and what it holds can be alike. Then the first is the outer.
        rows = rows[np.lexsort((rows, -events.duration_ns[rows], events.start_ns[rows]))]
        batches = (rows[at : at + _EVENTS_AT_ONCE] for at in range(0, len(rows), _EVENTS_AT_ONCE))
        yield self._header(source).encode()
        separator = ""
        for lines in chain(
            [self._names(rows)],
            (self._slices(batch, opens_ns) for batch in batches),
            [self._flows(rows, opens_ns)],
            map(self._readings, self._counters),
        ):
            if text := ",\n".join(lines):
                yield (separator + text).encode()
                separator = ",\n"
        yield b"\n]}\n"

    def _earlier_launches(self, rows: Ints) -> Ints:
        """The calls on the chosen tracks that launched some of the rows, before the window."""
        events, offsets = self._trace.events, self._trace.lanes.offsets
        calls = np.setdiff1d(events.launch[rows], [NO_ROW])
        is_chosen = np.isin(np.searchsorted(offsets, calls, "right") - 1, self._lanes)
        return np.compress(is_chosen & (events.start_ns[calls] < self._start_ns), calls)

    def _operators_around(self, calls: Ints) -> Ints:
        """The calls' ancestors, except steps: a stub of one would pass for an exported step."""
        events, found, level = self._trace.events, calls[:0], calls
        while len(level := np.setdiff1d(events.parent[level], np.append(found, NO_ROW))):
            found = np.append(found, level)
        names = np.unique(events.name[found])
        is_step = [bool(STEP_NAME.search(name)) for name in self._trace.strings(names)]
        return np.compress(~np.isin(events.name[found], np.compress(is_step, names)), found)

    def _header(self, source: str) -> str:
        known = self._trace.metadata.items()
        # An export of an export is complete only where the first one was.
        first_ns, last_ns = exported_window_ns(self._trace) or (self._start_ns, self._end_ns)
        window = {"start_ns": max(self._start_ns, first_ns), "end_ns": min(self._end_ns, last_ns)}
        header = {
            **{key: value for key, value in known if key not in _REWRITTEN_KEYS},
            "exported": {"file": source, **window},
            "baseTimeNanoseconds": self._trace.facts.origin_ns,
            "displayTimeUnit": "ms",
        }
        return _strict_json(header)[:-1] + ',\n"traceEvents":[\n'

    def _names(self, rows: Ints) -> Iterator[str]:
        trace = self._trace
        threads = np.unique(trace.events.thread[rows]).tolist()
        processes = {trace.threads[thread].process for thread in threads}
        for at in sorted(processes | {trace.counters[each].process for each in self._counters}):
            place, process = f'"pid":{self._pids[at]},"tid":0', trace.processes[at]
            yield from _metadata_events("process", place, name=process.name, labels=process.label)
            yield from _metadata_events("process", place, sort_index=at)
        for at in threads:
            yield from _metadata_events(
                "thread", self._places[at], name=trace.threads[at].name, sort_index=at
            )

    def _slices(self, rows: Ints, opens_ns: Ints) -> Iterator[str]:
        trace, events = self._trace, self._trace.events
        names, categories = trace.strings(events.name[rows]), trace.strings(events.category[rows])
        numbers = events.kind, events.thread, events.start_ns, events.duration_ns, events.launch
        columns = [names, categories, trace.args_texts(rows), rows.tolist()]
        for name, category, texts, row, kind, thread, start_ns, duration_ns, launch in zip(
            *columns, *(column[rows].tolist() for column in numbers), strict=True
        ):
            from_ns = max(start_ns, int(opens_ns[thread]))
            cut_ns = min(start_ns + duration_ns, self._end_ns) - from_ns
            changes: dict[str, Any] = {}
            if cut_ns != duration_ns:
                changes["Uncut ts"] = format_microseconds(start_ns)
                changes["Uncut dur"] = format_microseconds(duration_ns)
            if self._has_members and kind in (Kind.RUNTIME_CALL, Kind.GPU_SYNC, *GPU_WORK):
                # Each process counts its own, and a reader would link across them.
                changes["correlation"] = 1 + (row if kind == Kind.RUNTIME_CALL else launch)
            phase = (
                '"i","s":"t"' if kind in INSTANTS else f'"X","dur":{format_microseconds(cut_ns)}'
            )
            yield (
                f'{{"ph":{phase},"cat":{_quoted(category_for(kind, category))},'
                f'"name":{_quoted(name)},{self._places[thread]},"ts":{format_microseconds(from_ns)},'
                f'"args":{_args_text(texts, changes)}}}'
            )

    def _flows(self, rows: Ints, opens_ns: Ints) -> Iterator[str]:
        """An arrow is bound to a slice by its start, so neither end may have been cut there."""
        trace, events, flows = self._trace, self._trace.events, self._trace.flows
        ends = rows[events.start_ns[rows] >= opens_ns[events.thread[rows]]]
        work = ends[(events.launch[ends] != NO_ROW) & np.isin(events.launch[ends], ends)]
        kept = np.isin(flows.source, ends) & np.isin(flows.target, ends)
        sources = np.append(events.launch[work], flows.source[kept])
        pairs = np.column_stack((sources, np.append(work, flows.target[kept])))
        categories = [_LAUNCH_FLOW] * len(work) + trace.strings(flows.category[kept])
        points = events.thread[pairs].tolist(), events.start_ns[pairs].tolist()
        for number, category, threads, times_ns in zip(count(1), map(_quoted, categories), *points):
            for phase, thread, time_ns in zip(_FLOW_PHASES, threads, times_ns, strict=True):
                yield (
                    f'{{"ph":{phase},"id":{number},"cat":{category},"name":{category},'
                    f'{self._places[thread]},"ts":{format_microseconds(time_ns)}}}'
                )

    def _readings(self, counter: int) -> Iterator[str]:
        lanes, (process, name) = self._trace.counter_lanes, self._trace.counters[counter]
        start = f'{{"ph":"C","name":{_quoted(name)},"pid":{self._pids[process]},"tid":0'
        for row in self._readings_of(counter):
            time_ns, value = max(int(lanes.time_ns[row]), self._start_ns), lanes.value[row]
            time_us = format_microseconds(time_ns)
            yield f'{start},"ts":{time_us},"args":{{"value":{float(value)!r}}}}}'

    def _readings_of(self, counter: int) -> range:
        """Those in the window, and the one that holds as it opens."""
        lanes = self._trace.counter_lanes
        first, stop = lanes.offsets[counter : counter + 2].tolist()
        edges_ns = self._start_ns + 1, self._end_ns
        opened, closed = np.searchsorted(lanes.time_ns[first:stop], edges_ns).tolist()
        return range(first + max(opened - 1, 0), first + closed)


def _metadata_events(scope: str, place: str, **values: str | int | None) -> Iterator[str]:
    for key, value in values.items():
        if value is not None:
            yield f'{{"ph":"M","name":"{scope}_{key}",{place},"args":{_strict_json({key: value})}}}'


def _args_text(texts: list[str], changes: dict[str, Any]) -> str:
    """The file's own text where that is valid, so that no digit of a number changes."""
    if len(texts) == 1 and not changes and _is_object(texts[0]):
        return " ".join(line.strip() for line in texts[0].split("\n"))
    args, raw_args = parse_texts(texts)
    if raw_args:
        args |= parse_args(raw_args.encode()) | {"Unreadable args": raw_args}
    replaced = {f"Original {key}": args[key] for key in changes if key in args}
    # In an export of an export, the earliest original stays.
    return _strict_json(args | changes | replaced | {k: args[k] for k in replaced if k in args})


def _distinct_ids(owned: Iterable[tuple[Hashable, str]]) -> list[str]:
    """Pids or tids, as numbers where they are. One that its owner has twice gets a spare one."""
    texts, seen = list[str](), set[tuple[Hashable, str]]()
    for place, (owner, own_id) in enumerate(owned):
        plain = int(own_id) if _WHOLE_NUMBER.fullmatch(own_id) else own_id
        texts.append(json.dumps(_SPARE_ID + place if (owner, own_id) in seen else plain))
        seen.add((owner, own_id))
    return texts


def _strict_json(value: Any) -> str:
    """Python reads NaN and Infinity, which JSON lacks, so they become text."""
    plain = json.loads(json.dumps(value), parse_constant=str)
    return json.dumps(plain, separators=(",", ":"))


def _quoted(text: str) -> str:
    return orjson.dumps(text).decode()


def format_microseconds(time_ns: int) -> str:
    """With every digit, which a float would not keep."""
    whole, rest = divmod(abs(time_ns), 1000)
    return f"{'-' if time_ns < 0 else ''}{whole}.{rest:03}"


def _is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False
