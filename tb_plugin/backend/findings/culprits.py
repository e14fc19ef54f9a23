"""Finds where time was lost, and names the events and the code behind it."""

import re

import numpy as np

from tb_plugin.backend.analysis.call_stacks import LIBRARY_FRAME
from tb_plugin.backend.analysis.columns import names_match
from tb_plugin.backend.analysis.frames import enclosing_frames
from tb_plugin.backend.analysis.overlap import ATEN
from tb_plugin.backend.analysis.steps import STEP_NAME
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.model.wording import shorten
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.interval_set import IntervalSet


def name_of(trace: StoredTrace, row: int) -> str:
    return shorten(trace.string(int(trace.events.name[row])))


def stem_of(name: str) -> str:
    """Equal for names that differ only in a number, such as a layer's or an iteration's."""
    return re.sub(r"\d+", "#", name)


def callers_of(trace: StoredTrace, rows: Ints) -> Ints:
    """The operator around each event that a program would call, or NO_ROW.

    That is `aten::item`, and not the `aten::_local_scalar_dense` in it.
    """
    parent = trace.events.parent
    callers = parent[rows]
    climbing = np.flatnonzero(callers != NO_ROW)
    callers[climbing[names_match(trace, callers[climbing], STEP_NAME)]] = NO_ROW
    while len(climbing):
        climbing = climbing[(callers[climbing] != NO_ROW) & (parent[callers[climbing]] != NO_ROW)]
        climbing = climbing[names_match(trace, parent[callers[climbing]], ATEN)]
        callers[climbing] = parent[callers[climbing]]
    return callers


def costliest_name(trace: StoredTrace, rows: Ints, cost_ns: Ints) -> Ints:
    """The positions of the events with the name that costs the most, the costliest first."""
    names, name_at = np.unique(trace.events.name[rows], return_inverse=True)
    numbers: dict[str, int] = {}
    stems = [numbers.setdefault(stem_of(name), len(numbers)) for name in trace.strings(names)]
    stem = np.array(stems)[name_at]
    positions = np.flatnonzero(stem == np.argmax(np.bincount(stem, cost_ns)))
    return positions[np.argsort(-cost_ns[positions], kind="stable")]


def format_source(trace: StoredTrace, row: int) -> str:
    """A clause with the innermost Python function around an event that is not PyTorch's."""
    events = trace.events
    is_frame = events.kind[row] == Kind.PYTHON_FRAME
    frame = int(events.parent[row] if is_frame else enclosing_frames(events, np.array([row]))[0])
    while frame != NO_ROW and LIBRARY_FRAME.search(trace.string(int(events.name[frame]))):
        frame = int(events.parent[frame])
    return "" if frame == NO_ROW else f", called from {name_of(trace, frame)}"


def name_with_source(trace: StoredTrace, row: int) -> str:
    return name_of(trace, row) + format_source(trace, row)


def densest_stretch(lost: IntervalSet, min_share: float) -> tuple[int, int]:
    """The stretch whose lost time most exceeds that share of its length."""
    at_start, at_end = lost.start_ns * -min_share, lost.end_ns * -min_share
    at_start += lost.before_ns[:-1]
    at_end += lost.before_ns[1:]
    at_end -= np.minimum.accumulate(at_start, out=at_start)
    last = int(np.argmax(at_end))
    end_ns = lost.start_ns[last] + lost.before_ns[last + 1] - lost.before_ns[last]
    return int(lost.start_ns[np.argmin(at_start[: last + 1])]), int(end_ns)
