"""Pairs operators that run in exactly the same order."""

from bisect import bisect_left
from functools import cached_property

import numpy as np
from rapidfuzz.distance import Prefix

from tb_plugin.backend.linking.places import Place
from tb_plugin.backend.linking.repeats import occurrences
from tb_plugin.backend.linking.sides import Operators, as_text
from tb_plugin.sampler.arrays import NO_ROW, Ints


class Order:
    """A thread's operators but for some names. Starts count only those that are left."""

    def __init__(self, operators: Operators, ignored: list[int]) -> None:
        self.operators = operators
        is_kept = ~np.isin(operators.name, ignored)
        self.kept = np.flatnonzero(is_kept | ~is_kept.any())

    def __len__(self) -> int:
        return len(self.kept)

    @cached_property
    def text(self) -> str:
        return as_text(self.operators.name[self.kept])

    def starts_in(self, theirs: "Order") -> Ints:
        return np.array(occurrences(self.text, theirs.text, 0, len(theirs)), np.int64)

    def agreeing_shapes(self, theirs: "Order", starts: Ints) -> Ints:
        """For each start, how many of ours have the shapes of their partners."""
        shapes = theirs.operators.shapes[theirs.kept[starts[:, None] + np.arange(len(self))]]
        agreeing: Ints = (shapes == self.operators.shapes[self.kept]).sum(axis=1)
        return agreeing

    def start_at(self, theirs: "Order", place: Place) -> int:
        """Where ours would begin, going by the first point of `place`."""
        return int(
            theirs.kept.searchsorted(place.theirs[0]) - self.kept.searchsorted(place.ours[0])
        )

    def nearest_start(self, theirs: "Order", start: int, reach: int) -> int | None:
        later = theirs.text.find(self.text, max(0, start), max(0, start + reach + len(self)))
        earlier = theirs.text.rfind(self.text, max(0, start - reach), max(0, start + len(self)))
        found = [at for at in (later, earlier) if at >= 0]
        return min(found, key=lambda at: abs(at - start), default=None)

    def partners(self, theirs: "Order", start: int) -> Ints:
        """For each of our operators, a position in theirs, or NO_ROW."""
        our_names, their_names = self.operators.name, theirs.operators.name
        partner = np.full(len(our_names), NO_ROW)
        partner[self.kept] = theirs.kept[start : start + len(self)]
        left_out = np.flatnonzero(partner == NO_ROW).tolist()
        # What was left out pairs with what stands before the next link, or else after the last.
        taken = set[int]()
        for side, positions in ((1, left_out[::-1]), (-1, left_out)):
            for i in positions:
                beside = partner[i + side] if 0 <= i + side < len(partner) else NO_ROW
                j = int(beside) - side
                is_free = partner[i] == NO_ROW != beside and j not in taken
                if is_free and 0 <= j < len(their_names) and their_names[j] == our_names[i]:
                    partner[i] = j
                    taken.add(j)
        return partner

    def first_difference(self, theirs: "Order", start: int | None) -> tuple[int, int | None]:
        """Positions among the operators. Without a start, it goes by where ours gets furthest."""
        if start is None or start < 0:
            lengths = range(1, len(self) + 1)
            longest = bisect_left(lengths, True, key=lambda n: self.text[:n] not in theirs.text)
            start = theirs.text.find(self.text[:longest])
        same = Prefix.similarity(self.text[:-1], theirs.text[start : start + len(self)])
        is_over = start + same >= len(theirs)
        return int(self.kept[same]), None if is_over else int(theirs.kept[start + same])
