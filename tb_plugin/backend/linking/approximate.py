"""Links one thread to another where their operators differ."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.linking import places
from tb_plugin.backend.linking.places import Place
from tb_plugin.backend.linking.result import Reason
from tb_plugin.backend.linking.sides import Operators
from tb_plugin.backend.linking.trees import Alignment, align_trees
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints
from tb_plugin.sampler.forest import Forest

_MUCH_LONGER = 1.75

Locate = Callable[[Operators, Operators], Place]


class Approximation(NamedTuple):
    partner: Ints  # for each of ours, a position in theirs, or NO_ROW
    reason: Array
    chosen_by: str


def approximate(ours: Operators, theirs: Operators, locate: Locate) -> Approximation:
    """`locate` finds ours in theirs. The `row`s that it is given are positions in these."""
    a, b = _comparable(ours, theirs), _comparable(theirs, ours)
    partner = np.full(len(ours), NO_ROW)
    reason = np.full(len(ours), Reason.NO_COUNTERPART, np.uint8)
    if len(a) > _MUCH_LONGER * len(b) and len(ours) > _MUCH_LONGER * len(theirs):
        # The ET has more iterations than the trace, so the trace is what has to be found.
        place = places.recorded_place(b, a) or _first_alike(b, a)
        their_links, our_links, _, rivals = _align_at(b, a, place)
        reason[: our_links.min(initial=len(ours))] = Reason.OUTSIDE
        reason[our_links.max(initial=-1) + 1 :] = Reason.OUTSIDE
    else:
        place = locate(a, b)
        our_links, their_links, rivals, _ = _align_at(a, b, place)
    partner[our_links] = their_links
    _explain(ours, reason, partner == NO_ROW, rivals, np.isin(ours.name, a.name))
    return Approximation(partner, reason, place.chosen_by)


def _comparable(side: Operators, other: Operators) -> Operators:
    """Without the names that the other lacks, such as a wrapper's, and depth first."""
    side = replace(side, row=np.arange(len(side)))
    return side.only(np.isin(side.name, other.name)).depth_first()


def _first_alike(ours: Operators, theirs: Operators) -> Place:
    starts = places.most_alike(ours, theirs, places.starts_by_repetition(ours, theirs))
    return Place.at(starts[0], "repetition")


def _align_at(ours: Operators, theirs: Operators, place: Place) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows that pair, ours and then theirs; and likewise those that are ambiguous."""
    near = theirs.between(*places.window(ours, theirs, place))
    if (start := near.text.find(ours.text)) >= 0 and near.text.rfind(ours.text) == start:
        found = Alignment(start + np.arange(len(ours)), np.full(len(ours), NO_ROW))
    else:
        found = align_trees(ours, near)
    is_linked, is_rival = found.partner != NO_ROW, found.rival != NO_ROW
    links = ours.row[is_linked], near.row[found.partner[is_linked]]
    return *links, ours.row[is_rival], near.row[found.rival[is_rival]]


def _explain(
    ours: Operators, reason: Array, is_unlinked: Bools, rivals: Ints, is_compared: Bools
) -> None:
    above = np.append(Forest(ours.parent).nearest(is_compared), NO_ROW)[ours.parent]
    is_orphan = (above != NO_ROW) & is_unlinked[above] & (reason != Reason.OUTSIDE)
    reason[is_orphan] = Reason.PARENT_UNLINKED
    reason[rivals] = Reason.AMBIGUOUS
    reason[~is_unlinked] = Reason.NONE
