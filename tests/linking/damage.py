"""Damages a tree of operators at random, and scores links against the truth."""

import copy
import itertools
from collections import Counter
from typing import NamedTuple

from tests.linking.pairs import walk


class Accuracy(NamedTuple):
    precision: float
    recall: float


def outline(each):
    return each.name, [outline(child) for child in each.children]


def label(forest, path=()):
    """Equal labels mean the same place, where identical adjacent siblings count as one."""
    for number, (_, run) in enumerate(itertools.groupby(forest, outline)):
        for each in run:
            each.label = (*path, number)
            label(each.children, each.label)


def damaged(forest, chance, share=0.05):
    """Below the roots, deletes that share of the subtrees and inserts as many copies of others."""
    donors = [each for root in forest for each in walk(root.children)]

    def inserted(neighbours):
        donor = copy.deepcopy(chance.choice(donors))
        twin = next((each for each in neighbours if outline(each) == outline(donor)), None)
        twins = walk([twin] if twin else [])
        for each in walk([donor]):
            each.label = next(twins).label if twin else None
        return donor

    def visit(parent):
        children = []
        for at, child in enumerate(parent.children):
            if chance.random() < share:
                children.append(inserted(parent.children[max(0, at - 1) : at + 1]))
            if chance.random() >= share:
                children.append(visit(child))
        changed = copy.copy(parent)
        changed.children = children
        return changed

    return [visit(root) for root in forest]


def score(ours, theirs, partners):
    ours = list(walk(ours))
    pairs = [(a, b) for a, b in zip(ours, partners, strict=True) if b]
    assert all(a.name == b.name for a, b in pairs)
    assert len({id(b) for _, b in pairs}) == len(pairs)
    right = sum(a.label is not None and a.label == b.label for a, b in pairs)
    our_labels, their_labels = (
        Counter(each.label for each in side) for side in (ours, walk(theirs))
    )
    possible = sum(count for place, count in (our_labels & their_labels).items() if place)
    return Accuracy(right / len(pairs), right / possible)
