"""Writes a window of a trace as a Chrome trace. docs/export.md says what it holds."""

import json
import re
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import numpy as np
import orjson

from tb_plugin.backend.model import INSTANTS, Kind
from tb_plugin.backend.readers.kineto import category_for
from tb_plugin.backend.store.args import parse_args
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.choice import Choice, check_window
from tb_plugin.backend.timeline.event import parse_texts
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.segments import rows_of

_EVENTS_AT_ONCE = 20_000
_LAUNCH_FLOW = "ac2g"
_REWRITTEN_KEYS = ("baseTimeNanoseconds", "displayTimeUnit", "traceName", "exported")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_COMPACT = (",", ":")


class Export:
    def __init__(self, trace: StoredTrace, start_ns: int, end_ns: int, choice: Choice) -> None:
        check_window(start_ns, end_ns)
        self._trace, self._start_ns, self._end_ns = trace, start_ns, end_ns
        self._runs = trace.lanes.within(choice.lane, start_ns, end_ns)
        counters = (track - len(trace.lane_tracks) for track in choice.others)
        self._counters = [counter for counter in counters if counter < len(trace.counters)]
        self._pids = [_identifier(process.pid) for process in trace.processes]
        self._places = [
            f'"pid":{self._pids[thread.process]},"tid":{_identifier(thread.tid)}'
            for thread in trace.threads
        ]

    def count(self) -> int:
        """The events and counter readings in the window, without reading them."""
        first, stop = self._runs
        readings = sum(len(self._readings_of(counter)) for counter in self._counters)
        return int((stop - first).sum()) + readings

    def chunks(self, source: str) -> Iterator[bytes]:
        """The file. `source` is the name of the one that it is cut from."""
        events, rows = self._trace.events, rows_of(*self._runs)
        rows = rows[events.kind[rows] != Kind.PROFILER_MARKER]
        # Cut to the window, a slice and what it holds can be alike. Then the first is the outer.
        rows = rows[np.lexsort((rows, -events.duration_ns[rows], events.start_ns[rows]))]
        batches = (rows[at : at + _EVENTS_AT_ONCE] for at in range(0, len(rows), _EVENTS_AT_ONCE))
        yield self._header(source).encode()
        separator = ""
        for lines in chain(
            [self._names(rows)],
            map(self._slices, batches),
            [self._flows(rows)],
            map(self._readings, self._counters),
        ):
            if text := ",\n".join(lines):
                yield (separator + text).encode()
                separator = ",\n"
        yield b"\n]}\n"

    def _header(self, source: str) -> str:
        known = self._trace.metadata.items()
        header = {
            **{key: value for key, value in known if key not in _REWRITTEN_KEYS},
            "exported": {"file": source, "start_ns": self._start_ns, "end_ns": self._end_ns},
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
            yield from _said("process", place, name=process.name, labels=process.label)
            yield from _said("process", place, sort_index=at)
        for at in threads:
            yield from _said("thread", self._places[at], name=trace.threads[at].name, sort_index=at)

    def _slices(self, rows: Ints) -> Iterator[str]:
        trace, events = self._trace, self._trace.events
        names, spelt = trace.strings(events.name[rows]), trace.strings(events.category[rows])
        columns = events.kind, events.thread, events.start_ns, events.duration_ns
        for name, category, texts, kind, thread, start_ns, duration_ns in zip(
            names, spelt, trace.args_texts(rows), *(c[rows].tolist() for c in columns), strict=True
        ):
            from_ns, to_ns = (
                max(start_ns, self._start_ns),
                min(start_ns + duration_ns, self._end_ns),
            )
            added = {}
            if to_ns - from_ns != duration_ns:
                added = {"Uncut ts": _us(start_ns), "Uncut dur": _us(duration_ns)}
            phase = '"i","s":"t"' if kind in INSTANTS else f'"X","dur":{_us(to_ns - from_ns)}'
            yield (
                f'{{"ph":{phase},"cat":{_text(category_for(kind, category))},"name":{_text(name)},'
                f'{self._places[thread]},"ts":{_us(from_ns)},"args":{_args(texts, added)}}}'
            )

    def _flows(self, rows: Ints) -> Iterator[str]:
        """An arrow is bound to a slice by its start, so both ends must start in the window."""
        trace, events, flows = self._trace, self._trace.events, self._trace.flows
        ends = rows[events.start_ns[rows] >= self._start_ns]
        work = ends[(events.launch[ends] != NO_ROW) & np.isin(events.launch[ends], ends)]
        kept = np.isin(flows.source, ends) & np.isin(flows.target, ends)
        pairs = np.column_stack(
            (
                np.append(events.launch[work], flows.source[kept]),
                np.append(work, flows.target[kept]),
            )
        )
        categories = [_LAUNCH_FLOW] * len(work) + trace.strings(flows.category[kept])
        points = events.thread[pairs].tolist(), events.start_ns[pairs].tolist()
        for number, category, threads, times_ns in zip(count(1), map(_text, categories), *points):
            for phase, thread, time_ns in zip(
                ('"s"', '"f","bp":"e"'), threads, times_ns, strict=True
            ):
                yield (
                    f'{{"ph":{phase},"id":{number},"cat":{category},"name":{category},'
                    f'{self._places[thread]},"ts":{_us(time_ns)}}}'
                )

    def _readings(self, counter: int) -> Iterator[str]:
        lanes, (process, name) = self._trace.counter_lanes, self._trace.counters[counter]
        start = f'{{"ph":"C","name":{_text(name)},"pid":{self._pids[process]},"tid":0'
        for row in self._readings_of(counter):
            time_ns, value = max(int(lanes.time_ns[row]), self._start_ns), lanes.value.values[row]
            yield f'{start},"ts":{_us(time_ns)},"args":{{"value":{float(value)!r}}}}}'

    def _readings_of(self, counter: int) -> range:
        """Those in the window, and the one that holds as it opens."""
        lanes = self._trace.counter_lanes
        first, stop = lanes.offsets[counter : counter + 2].tolist()
        edges_ns = self._start_ns + 1, self._end_ns
        opened, closed = np.searchsorted(lanes.time_ns[first:stop], edges_ns).tolist()
        return range(first + max(opened - 1, 0), first + closed)


def _said(scope: str, place: str, **values: str | int | None) -> Iterator[str]:
    for key, value in values.items():
        if value is not None:
            args = json.dumps({key: value}, separators=_COMPACT)
            yield f'{{"ph":"M","name":"{scope}_{key}",{place},"args":{args}}}'


def _args(texts: list[str], added: dict[str, str]) -> str:
    """The file's own text where that is valid, so that no digit of a number changes."""
    if len(texts) == 1 and not added and _is_object(texts[0]):
        return " ".join(line.strip() for line in texts[0].split("\n"))
    args, raw_args = parse_texts(texts)
    if raw_args:
        salvaged = parse_args(raw_args.encode()).items()
        args |= {key: _number(value) for key, value in salvaged} | {"Unreadable args": raw_args}
    return _strict_json(args | added)


def _is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _strict_json(value: Any) -> str:
    """Python reads NaN and Infinity, which JSON lacks, so they become text."""
    plain = json.loads(json.dumps(value), parse_constant=str)
    return json.dumps(plain, separators=_COMPACT)


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value) else value


def _identifier(text: str) -> str:
    return json.dumps(_number(text))


def _text(text: str) -> str:
    return orjson.dumps(text).decode()


def _us(time_ns: int) -> str:
    whole, rest = divmod(abs(time_ns), 1000)
    return f"{'-' * (time_ns < 0)}{whole}.{rest:03}"
