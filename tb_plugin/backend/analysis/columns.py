"""What an analysis needs of a trace, and the questions that several of them ask."""

import re
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tb_plugin.backend.model.args import Arg, PickedArgs
from tb_plugin.backend.model.trace import Events, Process, Thread
from tb_plugin.sampler.arrays import Bools, Ints
from tb_plugin.sampler.blocks import gather, mark_used

UNKNOWN = -1  # in a column of numbers that are never negative


class Columns(Protocol):
    events: Events

    @property
    def metadata(self) -> dict[str, Any]: ...
    @property
    def processes(self) -> list[Process]: ...
    @property
    def threads(self) -> list[Thread]: ...
    def strings(self, positions: Ints) -> list[str]: ...
    def args_of(self, rows: Ints) -> list[dict[str, Any]]: ...
    def pick_args(self, rows: Ints, *args: Arg) -> PickedArgs: ...


def names_match(trace: Columns, rows: Ints, pattern: re.Pattern[str]) -> Bools:
    """Searches each distinct name once."""
    return names_pass(trace, rows, lambda name: pattern.search(name) is not None)


def names_pass(trace: Columns, rows: Ints, test: Callable[[str], bool]) -> Bools:
    """Tests each distinct name once."""
    names = gather(trace.events.name, rows)
    matches = mark_used(names, int(names.max(initial=0)) + 1)
    distinct = np.flatnonzero(matches)
    matches[distinct] = list(map(test, trace.strings(distinct)))
    return gather(matches, names) if matches.any() else np.zeros(len(rows), bool)


def processes_of(trace: Columns, rows: Ints) -> Ints:
    process_of_thread = np.array([thread.process for thread in trace.threads], np.int32)
    return _of_threads(trace, process_of_thread, rows)


def members_of(trace: Columns, rows: Ints) -> Ints:
    member_of_thread = np.array([thread.member for thread in trace.threads], np.int32)
    return _of_threads(trace, member_of_thread, rows)


def _of_threads(trace: Columns, values: Ints, rows: Ints) -> Ints:
    return gather(values, gather(trace.events.thread, rows))


def optional(numbers: Ints) -> list[int | None]:
    return [None if number == UNKNOWN else number for number in numbers.tolist()]
