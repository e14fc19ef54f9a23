"""What an event is called and what sort of thing it is, for display."""

import numpy as np

from tb_plugin.backend.communication import CPU_COLLECTIVE, communication_pattern
from tb_plugin.backend.model import NO_STRING, OPERATORS, Events, Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Ints

_KIND_NAMES = [kind.name.lower() for kind in Kind]


def label_events(trace: StoredTrace, rows: Ints) -> tuple[list[tuple[str, str]], Ints]:
    """The distinct pairs of name and kind among the rows, and each row's position in those."""
    distinct, positions = np.unique(label_keys(trace.events, rows), return_inverse=True)
    labels, pattern = [], communication_pattern()
    for name, key in zip(trace.strings(distinct >> 8), distinct.tolist(), strict=True):
        kind = (key & 0xFF) >> 1
        on_gpu = kind == Kind.KERNEL and (key & 1 or pattern.search(name))
        on_host = kind == Kind.HOST_COLLECTIVE or (kind in OPERATORS and CPU_COLLECTIVE.match(name))
        communicates = on_gpu or on_host or (kind == Kind.TENSOR_PHASE and key & 1)
        labels.append((name, "communication" if communicates else _KIND_NAMES[kind]))
    return labels, positions


def label_keys(events: Events, rows: Ints) -> Ints:
    """Events with one key have one label."""
    has_collective = events.collective[rows] != NO_STRING
    keys: Ints = events.name[rows].astype(np.int64) << 8 | events.kind[rows] << 1 | has_collective
    return keys
