"""The last steps of linking by order: what ran on other threads, and whether to trust the whole."""

import numpy as np

from tb_plugin.backend.linking.pairs import Pairs
from tb_plugin.backend.linking.result import Method, MismatchError, Reason
from tb_plugin.backend.linking.sides import Operators, Sides
from tb_plugin.sampler.arrays import NO_ROW

LEAST_LINKED = 0.5  # of the operators of the smaller file
LEAST_LIKENESS = 0.6  # of the operators of both, over the stretches that they have in common


def link_strays(sides: Sides, pairs: Pairs, free: list[Operators]) -> None:
    """The ET puts an asynchronous call, such as gloo's, on its caller's thread; the trace does not.

    Those of one name pair in order, if the iteration has as many as the ET.
    """
    linked = pairs.event[pairs.event != NO_ROW]
    if not free or not len(linked):
        return
    start_ns = sides.events.start_ns
    first_ns, last_ns = sides.span_ns(linked)
    rows, names = Operators.joined(sides.et, "row", "name")
    events, event_names = Operators.joined(free, "row", "name")
    is_during = (start_ns[events] >= first_ns) & (start_ns[events] <= last_ns)
    is_settled = (pairs.event[rows] != NO_ROW) | (pairs.reason[rows] == Reason.NO_THREAD)
    unlinked = np.setdiff1d(names, names[is_settled])
    for name in np.intersect1d(unlinked, event_names[is_during]):
        ours, theirs = np.sort(rows[names == name]), events[is_during & (event_names == name)]
        if len(ours) == len(theirs):
            pairs.add(ours, theirs[np.argsort(start_ns[theirs])], Method.APPROXIMATE)


def is_other_iteration(sides: Sides, pairs: Pairs) -> bool:
    sequence_of_event = np.full(len(sides.events.kind) + 1, -1)
    events, event_sequences = Operators.joined(sides.trace, "row", "sequence")
    sequence_of_event[events] = event_sequences
    rows, ours = Operators.joined(sides.et, "row", "sequence")
    theirs = sequence_of_event[pairs.event[rows]]
    is_known = (ours >= 0) & (theirs >= 0)
    return bool(2 * np.sum(is_known & (ours != theirs)) > is_known.sum())


def judge(sides: Sides, pairs: Pairs) -> None:
    """Finds the edit distance, and refuses files that have too little in common."""
    is_used = np.zeros(len(sides.events.kind), bool)
    is_used[pairs.event[pairs.event != NO_ROW]] = True
    passed_over = 0
    for thread in sides.trace:
        if len(used := np.flatnonzero(is_used[thread.row])):
            passed_over += int(used[-1] - used[0]) + 1 - len(used)
    operators, linked = sum(map(len, sides.et)), pairs.linked
    distance = operators - linked - int(np.sum(pairs.reason == Reason.OUTSIDE)) + passed_over
    if (pairs.method == Method.APPROXIMATE).any():
        pairs.edit_distance = distance
    is_enough = linked >= LEAST_LINKED * min(operators, sum(map(len, sides.trace)))
    if not is_enough or 2 * linked < LEAST_LIKENESS * (2 * linked + distance):
        unsure = sum(
            each.size[pairs.reason[each.row] == Reason.AMBIGUOUS].sum() for each in sides.et
        )
        if 2 * unsure > operators:
            raise MismatchError(
                "their loops differ in length, and nothing tells which turns belong together, so "
                f"only {linked:,} of {operators:,} operators link. Record with record_shapes=True"
            )
        raise MismatchError(
            f"they record different work: only {linked:,} of the execution trace's {operators:,} "
            f"operators fit the trace, at an edit distance of {distance:,}"
        )
