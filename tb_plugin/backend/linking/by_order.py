"""Links without ids: by the order of each thread's operators."""

import numpy as np

from tb_plugin.backend.linking.pairs import Pairs
from tb_plugin.backend.linking.repeats import occurrences
from tb_plugin.backend.linking.result import Method, MismatchError
from tb_plugin.backend.linking.sides import Sides


def link_by_order(sides: Sides, nodes: int, annotation: str | None, exact: bool) -> Pairs:
    pairs = Pairs.none(nodes)
    for ours in sides.et:
        places = [
            theirs.between(first, first + len(ours))
            for theirs in sides.trace
            for first in occurrences(ours.text, theirs.text, 0, len(theirs))
        ]
        if not places:
            raise MismatchError("no thread of the trace runs the same operators")
        best = max(places, key=lambda place: int(np.sum(place.sequence == ours.sequence)))
        pairs.add(ours.row, best.row, Method.EXACT)
    pairs.chosen_by = "sequence numbers"
    return pairs
