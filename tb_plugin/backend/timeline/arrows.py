"""The arrows of a selected event: from launch to kernel, and from forward to backward."""

from typing import NamedTuple

import numpy as np

from tb_plugin.backend.model import OPERATORS, Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.timeline.relatives import (
    MOST_LINKED,
    calls_in,
    in_time_order,
    launched_by,
)
from tb_plugin.sampler.arrays import NO_ROW


class Passes(NamedTuple):
    """An operator, and the one that computes its gradient."""

    forward: int
    backward: int
    is_backward: bool  # which of them the selected event is part of


class Arrow(NamedTuple):
    kind: str
    source: int
    target: int


class Arrows(NamedTuple):
    drawn: list[Arrow]
    cause: int  # the event to go back to, or NO_ROW
    effect: int


def find_passes(trace: StoredTrace, operators: list[int]) -> Passes | None:
    """For the first of the operators that has a counterpart."""
    source, target = trace.flows.source, trace.flows.target
    for row in operators:
        if len(forward := source[target == row]):
            return Passes(int(forward[0]), row, is_backward=True)
        if len(backward := target[source == row]):
            return Passes(row, int(backward[0]), is_backward=False)
    return None


def find_arrows(trace: StoredTrace, row: int, passes: Passes | None) -> Arrows:
    events, flows = trace.events, trace.flows
    arrows, causes, effects = list[Arrow](), list[int](), list[int]()

    def add(arrow: Arrow, leads_here: bool) -> None:
        if all(arrow[1:] != known[1:] for known in arrows):
            arrows.append(arrow)
            (causes if leads_here else effects).append(arrow.source if leads_here else arrow.target)

    if (launch := int(events.launch[row])) != NO_ROW:
        add(Arrow("launch", launch, row), leads_here=True)
    can_launch = events.kind[row] in (*OPERATORS, Kind.RUNTIME_CALL, Kind.PYTHON_FRAME)
    calls = np.union1d(calls_in(trace, row), [row]) if can_launch else np.array([row])
    for work in launched_by(trace, calls)[:MOST_LINKED].tolist():
        add(Arrow("launch", int(events.launch[work]), work), leads_here=False)
    if passes:
        add(Arrow("backward", passes.forward, passes.backward), leads_here=passes.is_backward)
    for source in in_time_order(trace, flows.source[flows.target == row])[:MOST_LINKED].tolist():
        add(Arrow("flow", source, row), leads_here=True)
    for target in in_time_order(trace, flows.target[flows.source == row])[:MOST_LINKED].tolist():
        add(Arrow("flow", row, target), leads_here=False)
    # So that `]` undoes `[`: from a forward operator it goes to the backward one.
    if passes and row == passes.forward:
        effects.insert(0, passes.backward)
    return Arrows(arrows, next(iter(causes), NO_ROW), next(iter(effects), NO_ROW))
