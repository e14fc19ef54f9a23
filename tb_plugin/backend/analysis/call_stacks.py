"""The Python stack under which each operator was called."""

import re

import numpy as np

from tb_plugin.backend.analysis.columns import Columns
from tb_plugin.backend.analysis.frames import enclosing_frames
from tb_plugin.backend.args import CALL_STACK, Coded
from tb_plugin.backend.model import Kind
from tb_plugin.sampler.arrays import NO_ROW, Ints
from tb_plugin.sampler.forest import Forest, positions_in
from tb_plugin.sampler.paths import merge_paths

AT_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # would give each call of a method its own stack


def call_stacks(trace: Columns, rows: Ints) -> Coded:
    """Each value is a tuple of frames' names, outermost first."""
    events = trace.events
    frames = np.flatnonzero(events.kind == Kind.PYTHON_FRAME)
    if not len(frames):
        code, texts = trace.pick_args(rows, CALL_STACK).coded[CALL_STACK]
        stacks = [tuple(filter(None, f"{text or ''}".split(";")))[::-1] for text in texts]
        is_known = np.array([bool(stack) for stack in stacks])
        return Coded(code * is_known[code], [None, *(stack or ("",) for stack in stacks[1:])])

    labels: dict[str, int] = {}
    is_used = np.bincount(events.name[frames]).astype(bool)
    label = np.zeros(len(is_used), np.int32)
    names = (AT_ADDRESS.sub("", name) for name in trace.strings(np.flatnonzero(is_used)))
    label[is_used] = [labels.setdefault(name, len(labels)) for name in names]
    paths = merge_paths(Forest.among(frames, events.parent).parent, label[events.name[frames]])
    innermost = positions_in(frames, len(events.kind))[enclosing_frames(events, rows)]
    path = np.append(paths.of_node, NO_ROW)[innermost]
    wanted, code = np.unique(np.append(path, NO_ROW), return_inverse=True)

    texts, above, last = list(labels), paths.forest.parent.tolist(), paths.label.tolist()

    def stack_of(path: int) -> tuple[str, ...]:
        found = []
        while path != NO_ROW:
            found.append(texts[last[path]])
            path = above[path]
        return tuple(reversed(found))

    return Coded(code[:-1], [None, *map(stack_of, wanted[1:].tolist())])
