"""The Python stack under which each operator was called."""

import re
from collections.abc import Sequence

import numpy as np

from tb_plugin.backend.analysis.backward import link_backward
from tb_plugin.backend.analysis.columns import Columns
from tb_plugin.backend.analysis.frames import enclosing_frames
from tb_plugin.backend.analysis.grouping import number_distinct
from tb_plugin.backend.model.args import CALL_STACK, Coded
from tb_plugin.backend.model.trace import OPERATORS, Flows, Kind, is_kind, rows_of_kind
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints
from tb_plugin.sampler.blocks import blocks, gather
from tb_plugin.sampler.forest import Forest, positions_in
from tb_plugin.sampler.paths import merge_paths

AT_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # would give each call of a method its own stack
LIBRARY_FRAME = re.compile(r"^<|^nn\.Module: |^\(backward\)$|(^|[/\\])torch[/\\]")
_BACKWARD = "(backward)"


def call_stacks(trace: Columns, flows: Flows, rows: Ints) -> Coded:
    """Each value is a tuple of frames' names, outermost first. `rows` are operators, ascending.

    Autograd's own threads run no Python, so their operators get their forward operator's stack.
    """
    kind = trace.events.kind
    find = _of_frames if _count(kind, [Kind.PYTHON_FRAME]) else _of_args
    if len(rows) == _count(kind, OPERATORS):  # so the forward operators are among them
        code, stacks = find(trace, rows)
        if len(stacks) == 1:
            return Coded(code, stacks)
        linked, forward = _forward_operators(trace, flows, rows, rows)
        forward_code = code[np.searchsorted(rows, forward)]
    else:
        linked, forward = _forward_operators(trace, flows, rows_of_kind(kind, OPERATORS), rows)
        code, stacks = find(trace, np.append(rows, forward))
        code, forward_code = code[: len(rows)], code[len(rows) :]
    borrows = (code[linked] == 0) & (forward_code != 0)
    place, borrowed = number_distinct(forward_code[borrows], len(stacks))
    code[linked[borrows]] = len(stacks) + place
    return Coded(code, [*stacks, *((*stacks[at], _BACKWARD) for at in borrowed.tolist())])


def _count(kind: Array, wanted: Sequence[Kind]) -> int:
    return sum(int(np.count_nonzero(is_kind(kind[block], wanted))) for block in blocks(len(kind)))


def caller_of(stack: tuple[str, ...]) -> str:
    """The innermost frame outside PyTorch, else the innermost one in a file, else the innermost."""
    in_files = [frame for frame in stack if ".py(" in frame]
    own = [frame for frame in in_files if not LIBRARY_FRAME.search(frame)]
    return (own or in_files or stack)[-1]


def _forward_operators(
    trace: Columns, flows: Flows, operators: Ints, rows: Ints
) -> tuple[Ints, Ints]:
    """Which of `rows` are within a call of autograd, and that call's forward operator."""
    events, backward = trace.events, link_backward(trace, flows)
    position = positions_in(operators, len(events.kind))
    forward = np.full(len(operators) + 1, NO_ROW, np.int32)  # the last stands for NO_ROW
    forward[position[backward.row]] = backward.forward
    forest = Forest(gather(position, gather(events.parent, operators)))
    found = gather(forward, gather(forest.nearest(forward[:-1] != NO_ROW), gather(position, rows)))
    linked = np.flatnonzero(found != NO_ROW)
    return linked, found[linked]


def _of_args(trace: Columns, rows: Ints) -> Coded:
    code, texts = trace.pick_args(rows, CALL_STACK).coded[CALL_STACK]
    innermost_first = [text.split(";") if isinstance(text, str) else [] for text in texts]
    stacks = [tuple(filter(None, reversed(names))) for names in innermost_first]
    known = np.flatnonzero([bool(stack) for stack in stacks])
    if len(stacks) > 1:
        code = gather(positions_in(known, len(stacks)) + 1, code)
    return Coded(code, [None, *filter(None, stacks)])


def _of_frames(trace: Columns, rows: Ints) -> Coded:
    events = trace.events
    frames = np.flatnonzero(events.kind == Kind.PYTHON_FRAME)
    labels: dict[str, int] = {}
    is_used = np.bincount(events.name[frames]).astype(bool)
    label = np.zeros(len(is_used), np.int32)
    names = (AT_ADDRESS.sub("", name) for name in trace.strings(np.flatnonzero(is_used)))
    label[is_used] = [labels.setdefault(name, len(labels)) for name in names]
    paths = merge_paths(Forest.among(frames, events.parent).parent, label[events.name[frames]])
    innermost = positions_in(frames, len(events.kind))[enclosing_frames(events, rows)]
    path = gather(np.append(paths.of_node, np.int32(NO_ROW)), innermost)
    code, wanted = number_distinct(np.append(path + 1, np.int32(0)), len(paths.label) + 1)

    texts, above, last = list(labels), paths.forest.parent.tolist(), paths.label.tolist()

    def stack_of(path: int) -> tuple[str, ...]:
        found = []
        while path != NO_ROW:
            found.append(texts[last[path]])
            path = above[path]
        return tuple(reversed(found))

    return Coded(code[:-1], [None, *map(stack_of, (wanted[1:] - 1).tolist())])
