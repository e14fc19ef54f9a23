"""Names and orders the processes, threads and counters that have something to show."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tb_plugin.backend.model.trace import Counter, Process, Readings, Thread
from tb_plugin.backend.readers.chrome.batch import MISSING, THREAD_SEPARATOR
from tb_plugin.backend.readers.chrome.collect import RawTrace
from tb_plugin.backend.readers.chrome.json_text import whole_characters
from tb_plugin.backend.readers.chrome.times import Times
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.blocks import mark_used

_Id = tuple[str, str]  # pid and tid; the tid is empty for a whole process


@dataclass(frozen=True)
class Owners:
    processes: list[Process]
    threads: list[Thread]
    thread_of_string: Ints  # NO_ROW for a string that is no thread with events
    counters: list[Counter]
    readings: Readings


def find_owners(raw: RawTrace, times: Times) -> Owners:
    metadata = _Metadata(raw)
    thread = raw.events["thread"]
    kept = thread if times.keeps_event.all() else thread[times.keeps_event]
    used = mark_used(kept, len(raw.strings))
    thread_ids = {string: _split(raw.strings[string]) for string in np.flatnonzero(used).tolist()}

    keys = np.column_stack([raw.readings[name] for name in ("thread", "name", "id", "series")])
    distinct, key_of_reading = np.unique(keys[times.keeps_reading], axis=0, return_inverse=True)
    counter_ids = _name_counters(raw.strings, distinct.tolist())

    pids = {pid for pid, _ in [*thread_ids.values(), *counter_ids]}
    pids_in_order = sorted(pids, key=lambda pid: metadata.sort_key("process", (pid, "")))
    process_of = {pid: position for position, pid in enumerate(pids_in_order)}

    def thread_key(string: int) -> tuple[Any, ...]:
        return process_of[thread_ids[string][0]], metadata.sort_key("thread", thread_ids[string])

    strings_in_order = sorted(thread_ids, key=thread_key)
    thread_of_string = np.full(len(raw.strings), NO_ROW, np.int32)
    thread_of_string[strings_in_order] = np.arange(len(strings_in_order))

    counter_of_key = [Counter(process_of[pid], name) for pid, name in counter_ids]
    counters = {counter: position for position, counter in enumerate(sorted(set(counter_of_key)))}
    counter = np.array([counters[key] for key in counter_of_key], np.int32)[key_of_reading.ravel()]
    time_ns = raw.readings["ts_ns"][times.keeps_reading] - times.origin_ns
    order = np.lexsort((time_ns, counter))
    values = raw.readings["value"][times.keeps_reading]

    return Owners(
        processes=[
            Process(pid, metadata.text("process_name", pid), metadata.text("process_labels", pid))
            for pid in pids_in_order
        ],
        threads=[
            Thread(process_of[pid], tid, metadata.text("thread_name", pid, tid))
            for pid, tid in map(thread_ids.__getitem__, strings_in_order)
        ],
        thread_of_string=thread_of_string,
        counters=list(counters),
        readings=Readings(counter[order], time_ns[order], values[order]),
    )


def _split(thread: str) -> _Id:
    pid, _, tid = thread.partition(THREAD_SEPARATOR)
    return pid, tid


def _name_counters(strings: list[str], keys: list[list[int]]) -> list[tuple[str, str]]:
    """The pid and name for each thread, name, id and series. A process's threads share counters."""
    series_of: defaultdict[int, set[int]] = defaultdict(set)
    for _, name, _, series in keys:
        series_of[name].add(series)
    counters = []
    for thread, name, counter_id, series in keys:
        parts = [strings[name]]
        if counter_id != MISSING:
            parts.append(f"[{counter_id}]")
        if len(series_of[name]) > 1 or strings[series] not in (strings[name], "value"):
            parts.append(strings[series])
        counters.append((_split(strings[thread])[0], " ".join(parts).strip()))
    return counters


class _Metadata:
    """What the `M` events say. The last wins: a thread is first listed by the name it inherited."""

    def __init__(self, raw: RawTrace) -> None:
        self._values: dict[tuple[str, _Id], Any] = {}
        for event in raw.metadata_events:
            scope, _, argument = event.name.partition("_")
            pid, tid = _split(event.thread)
            if argument in event.args:
                owner = (pid, tid if scope == "thread" else "")
                self._values[event.name, owner] = event.args[argument]

    def text(self, name: str, pid: str, tid: str = "") -> str | None:
        value = self._values.get((name, (pid, tid)))
        return None if value is None else whole_characters(str(value)).strip() or None

    def sort_key(self, scope: str, owner: _Id) -> tuple[float, int, str]:
        """By sort index, else by id; ids that are no numbers come last."""
        own_id = owner[1] if scope == "thread" else owner[0]
        index = self._values.get((f"{scope}_sort_index", owner))
        if not isinstance(index, int):
            index = int(own_id) if own_id.isdecimal() and len(own_id) < 20 else float("inf")
        return index, len(own_id), own_id
