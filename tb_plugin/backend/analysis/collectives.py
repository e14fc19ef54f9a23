"""Finds a trace's collectives: communication kernels, and gloo's calls on the CPU."""

import re
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.analysis.collective_args import (
    BACKEND_CALL,
    Description,
    Source,
    describe,
    only_group,
)
from tb_plugin.backend.analysis.columns import Columns, names_match, processes_of
from tb_plugin.backend.analysis.steps import NO_STEP, Steps
from tb_plugin.backend.communication import communication_pattern
from tb_plugin.backend.model import NO_STRING, Kind
from tb_plugin.sampler.arrays import NO_ROW, Ints

_GLOO = re.compile(r"^gloo:")
_PLUMBING = re.compile(r"^(nccl:|rccl:|gloo:|c10d::|record_param_comms$)")
_MOST_ANCESTORS = 6


@dataclass(frozen=True)
class Collectives:
    """Parallel lists, in time order."""

    event: list[int]
    process: list[int]
    stream: list[int | None]  # counts the trace's streams that communicate; None on the CPU
    start_ns: list[int]
    duration_ns: list[int]
    step: list[int | None]  # the one that launched it
    name: list[str]
    operator: list[str | None]
    description: list[Description]


def find_communication(trace: Columns, operators: Ints) -> Ints:
    """The rows of the collectives, in time order."""
    events = trace.events
    kernels = np.flatnonzero(events.kind == Kind.KERNEL)
    is_named = names_match(trace, kernels, communication_pattern())
    on_gpu = kernels[is_named | (events.collective[kernels] != NO_STRING)]
    rows = np.append(on_gpu, operators[names_match(trace, operators, _GLOO)])
    return rows[np.argsort(events.start_ns[rows], kind="stable")]


def describe_collectives(trace: Columns, rows: Ints, steps: Steps) -> Collectives:
    events = trace.events
    is_kernel = events.kind[rows] == Kind.KERNEL
    launch = np.where(is_kernel, events.launch[rows], rows)
    launch = np.where(launch == NO_ROW, events.parent[rows], launch)
    step = np.where(launch == NO_ROW, NO_STEP, steps.at(events.start_ns[launch]))
    stream = np.searchsorted(np.unique(events.thread[rows[is_kernel]]), events.thread[rows])

    levels = [rows]
    for _ in range(_MOST_ANCESTORS):
        levels.append(np.where(levels[-1] == NO_ROW, NO_ROW, events.parent[levels[-1]]))
    chains = [[row for row in chain if row != NO_ROW] for chain in np.column_stack(levels).tolist()]
    related = np.setdiff1d(np.concatenate(levels), [NO_ROW])
    names = dict(zip(related.tolist(), trace.strings(events.name[related]), strict=True))
    return Collectives(
        event=rows.tolist(),
        process=processes_of(trace, rows).tolist(),
        stream=[
            n if on_gpu else None for n, on_gpu in zip(stream.tolist(), is_kernel, strict=True)
        ],
        start_ns=events.start_ns[rows].tolist(),
        duration_ns=events.duration_ns[rows].tolist(),
        step=[None if number == NO_STEP else number for number in step.tolist()],
        name=[names[chain[0]] for chain in chains],
        operator=[_caller([names[row] for row in chain[1:]]) for chain in chains],
        description=_describe_all(trace, chains, names),
    )


def _caller(ancestors: list[str]) -> str | None:
    """The operator that asked for the collective; the layers of c10d say nothing of who did."""
    callers = [name for name in ancestors if not _PLUMBING.match(name)]
    if callers and not callers[0].startswith("ProfilerStep#"):
        return callers[0]
    layers = [name for name in ancestors if _PLUMBING.match(name)]
    return layers[-1] if layers else None


def _describe_all(
    trace: Columns, chains: list[list[int]], names: dict[int, str]
) -> list[Description]:
    pattern = communication_pattern()
    knowing = {
        name for name in set(names.values()) if _PLUMBING.match(name) or pattern.search(name)
    }
    own = trace.args_of(np.array([chain[0] for chain in chains], np.int64))
    # Today's kernels carry their args. Only for the others is the operators' text inflated.
    above = [
        [row for row in chain[1:] if names[row] in knowing]
        if "In msg nelems" not in args and not BACKEND_CALL.match(names[chain[0]])
        else []
        for chain, args in zip(chains, own, strict=True)
    ]
    wanted = sorted({row for rows in above for row in rows})
    args_of = dict(zip(wanted, trace.args_of(np.array(wanted, np.int64)), strict=True))
    group = only_group(trace.metadata)
    return [
        describe(
            [Source(names[chain[0]], args), *(Source(names[r], args_of[r]) for r in rows)], group
        )
        for chain, args, rows in zip(chains, own, above, strict=True)
    ]
