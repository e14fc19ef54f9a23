"""Cuts iterations at an operator that runs once in each. An iteration ends when that ends."""

from typing import NamedTuple

import numpy as np

from tb_plugin.backend.linking.sides import Operators, Sides
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.forest import Forest


class Cuts(NamedTuple):
    time_ns: Ints
    et_row: int | None  # the last node of the ET's first iteration, if it has the annotation

    def starts(self, our_rows: Ints, their_start_ns: Ints) -> Ints:
        """Where ours would begin among theirs, for each of the trace's iterations."""
        cuts = np.searchsorted(their_start_ns, self.time_ns)
        if self.et_row is None:
            return np.append(0, cuts)
        return cuts - np.searchsorted(our_rows, self.et_row, "right")


def find_cuts(sides: Sides, annotation: str) -> Cuts | None:
    """`annotation` is a part of a name. None if the trace has no such operator."""
    is_marker = np.array([annotation in name for name in sides.names])
    rows = np.concatenate([thread.row[_outermost(thread, is_marker)] for thread in sides.trace])
    if not len(rows):
        return None
    last_rows = [
        int(thread.row[found[0] + thread.size[found[0]] - 1])
        for thread in sides.et
        if len(found := _outermost(thread, is_marker))
    ]
    end_ns = sides.events.start_ns[rows] + sides.events.duration_ns[rows]
    return Cuts(np.sort(end_ns), min(last_rows, default=None))


def _outermost(thread: Operators, is_marker: Bools) -> Ints:
    is_marked = is_marker[thread.full_name]
    above = np.append(Forest(thread.parent).nearest(is_marked), NO_ROW)[thread.parent]
    return np.flatnonzero(is_marked & (above == NO_ROW))
