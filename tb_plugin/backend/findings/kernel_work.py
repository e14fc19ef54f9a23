"""One GPU's work with its classes and roofline, from which the findings on kernels are detected."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.event_search import NameTable
from tb_plugin.backend.analysis.roofline import Figures, RooflineKey
from tb_plugin.backend.linking.rooflines import RunRooflines
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.sampler.arrays import Bools, Floats, Ints
from tb_plugin.sampler.blocks import blocks, find_rows
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_Some = Ints | Bools | slice
_ALL = slice(None)


class Saving(NamedTuple):
    """The positions in a KernelWork that a finding is about, in order, and what each saves."""

    at: Ints
    saved_ns: Floats


class KernelWork:
    """One GPU's work that is no communication, by stream and then by start.

    `at` stands for positions in that order. Most columns are read only where they are asked for.
    """

    def __init__(self, run: Run, owner: RunTrace, device: int, window: IntervalSet) -> None:
        """Keeps the work that starts in the window. `device` is a position in the summary's."""
        self.trace, process = owner.open(), owner.summary().devices[device].process
        self._roofline = roofline = RunRooflines(run).of(owner, self.trace)
        self.peaks, self.keys = roofline.peaks, roofline.keys
        events, every = self.trace.events, roofline.work.row
        is_own_thread = np.array([thread.process == process for thread in self.trace.threads])
        is_kept, is_in_order = ~roofline.work.is_of("communication"), True
        for block in blocks(len(every)):
            rows = every[block.start : block.stop + 1]
            thread, start_ns = take(events.thread, rows), take(events.start_ns, rows)
            is_own = take(is_own_thread, thread) & window.holds(start_ns)
            is_kept[block] &= is_own[: block.stop - block.start]
            # Rows are in order, unless overlapping work has taken a second lane.
            is_in_order &= not np.any((start_ns[1:] < start_ns[:-1]) & (thread[1:] == thread[:-1]))
        at = find_rows(is_kept.__getitem__, len(every))
        if not is_in_order:
            at = at[np.lexsort((events.start_ns[every[at]], events.thread[every[at]]))]
        self._at, self.group = at, take(roofline.group, at)
        self._savings: dict[Callable[[KernelWork], Saving], Saving] = {}

    def rows(self, at: _Some = _ALL) -> Ints:
        return take(self._roofline.work.row, _select(self._at, at))

    def durations_ns(self, at: _Some = _ALL) -> Ints:
        return take(self.trace.events.duration_ns, self.rows(at))

    def is_of(self, *classes: str) -> Bools:
        return self.has_key(lambda key: key.family in classes)

    def has_key(self, test: Callable[[RooflineKey], object], at: _Some = _ALL) -> Bools:
        """By the operator and its inputs."""
        return take(np.array([bool(test(key)) for key in self.keys], bool), _select(self.group, at))

    def has_name(self, test: Callable[[str], object], at: _Some = _ALL) -> Bools:
        """By the kernel's own name."""
        return NameTable.testing(self.trace, test).passes(self.rows(at))

    def streams(self, at: Ints) -> Ints:
        return take(self.trace.events.thread, self.rows(at))

    def calls(self, at: _Some) -> Ints:
        """A number that the work of one call shares."""
        return take(self._roofline.call, _select(self._at, at))

    def figures(self, at: Ints) -> Figures:
        return self._roofline.figures(self._at[at])

    def sum_by_key(self, at: Ints, values: Floats | Ints) -> Floats:
        return np.bincount(self.group[at], values, len(self.keys)).astype(np.float64)

    def saving(self, find: Callable[["KernelWork"], Saving]) -> Saving:
        """`find(self)`, worked out once, since one rule leaves out what another has found."""
        if find not in self._savings:
            self._savings[find] = find(self)
        return self._savings[find]

    def spread(self, saving: Saving) -> Floats:
        """The time saved, for every position."""
        saved_ns = np.zeros(len(self.group))
        saved_ns[saving.at] = saving.saved_ns
        return saved_ns


def _select(column: Ints, at: _Some) -> Ints:
    return column[at] if isinstance(at, slice) or at.dtype == bool else take(column, at)


def function_of(kernel: str) -> str:
    """A part of a kernel's name, without its namespaces, templates and arguments."""
    head = re.split(r"[<(]", re.sub(r"^void |\(anonymous namespace\)|<unnamed>", "", kernel))[0]
    return head.rpartition("::")[2].strip()[:60]
