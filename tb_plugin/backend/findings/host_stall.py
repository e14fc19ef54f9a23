"""The GPU waits for the host for a millisecond or more at a time."""

import re
from collections import Counter
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.activity import (
    HOST_KINDS,
    ShortSlices,
    SliceInWindow,
    innermost_slice,
    slices_during,
)
from tb_plugin.backend.analysis.overlap import longest_intervals
from tb_plugin.backend.analysis.parts import launching_threads
from tb_plugin.backend.findings.culprits import name_of, name_with_source, stem_of
from tb_plugin.backend.findings.fix import scale_fix
from tb_plugin.backend.findings.rule import MIN_SHARE_IF_ROUTINE, Explanation, rule_for_part
from tb_plugin.backend.findings.stats import DeviceStats, Location
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.model.wording import format_count, format_duration, format_share
from tb_plugin.backend.replay.changes import STALL_NS
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Ints


class _OneOff(NamedTuple):
    pattern: re.Pattern[str]  # of a slice that shows it
    title: str
    advice: str


_LOADING = _OneOff(
    re.compile(r"Lazy Function|Module Loading|^(cu|hip)(Module|Library)Load"),
    "kernels seem to load on first use",
    "Warm up with the same shapes before profiling. On CUDA, CUDA_MODULE_LOADING=EAGER loads all "
    "kernels at the start.",
)
# Loading often has no slice of its own. It then shows as one of these before a new kernel.
_MAY_LOAD = re.compile(r"^(cuda|hip|cu)\w*Launch\w*Kernel|^aten::(\w*mm|_scaled_mm)$")
_ONE_OFFS = (
    _OneOff(
        re.compile(r"_compile\.compile_inner|entire_frame_compile|\(dynamo_timed\)|[aA]utotun"),
        "torch.compile compiles or tunes",
        "Profile later steps. If it recurs, TORCH_LOGS=recompiles says why.",
    ),
    _LOADING,
    _OneOff(
        re.compile(r"^ncclCommInit|^ncclCommSplit"),
        "NCCL sets up a communicator",
        "Run a few steps before profiling starts.",
    ),
)
_NO_STALLS = scale_fix("no-host-stalls")
_STALLS_NAMED = 100
# By the name of what the host was in. The first that matches wins.
_STALL_ADVICE = {
    r"^(cuda|hip|cu)\w*(Malloc|Free|MemMap|HostAlloc)": (
        "The allocator went to the driver. In a first step that is warm-up: profile a later one. "
        "Otherwise avoid empty_cache(), or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
    ),
    r"^(cuda|hip|cu)[A-Z]": (
        "A runtime call this slow usually sets something up on first use. Warm up before "
        "profiling starts."
    ),
    r"Activity Buffer|Buffer Flush": "This is the profiler's own cost. Profile more steps.",
    r"(?i)dynamo|compile_|_compile|autotun": (
        "This looks like compiling. Profile later steps; if it recurs, TORCH_LOGS=recompiles "
        "says why."
    ),
    r"^aten::(cudnn|miopen)_convolution": (
        "A convolution picks its algorithm on first use of each shape. Warm up before profiling, "
        "and keep the shapes fixed."
    ),
    r"^(gloo:|c10d::)": "The host waits for other ranks. Make that collective rarer, or async.",
}
_ANY_STALL = "Move that work off the thread that launches, or do it while the GPU has work queued."
_UNNAMED_STALL = (
    "Record with with_stack=True, or put record_function round the step's parts, to see what the "
    "host does there. Logging, checkpoints and garbage collection are usual causes."
)
_UNNAMED_STALL_IN_NVTX = (
    "Put NVTX ranges round the step's parts, to see what the host does there. Logging, checkpoints "
    "and garbage collection are usual causes."
)


def _explain(device: DeviceStats) -> Explanation:
    trace, lost, work = device.open(), device.lost("stalls"), cache(device.work)
    launchers = (launching_threads(trace.events, rows).tolist() for rows in device.scan_work())
    threads = set(chain.from_iterable(launchers)) or set(range(len(trace.threads)))
    kinds = *HOST_KINDS, Kind.OVERHEAD
    by_stem_ns, longest = Counter[str](), dict[str, Location]()
    short, by_one_off_ns = ShortSlices(), Counter[_OneOff]()
    for start_ns, end_ns in longest_intervals(lost, _STALLS_NAMED):
        slices = slices_during(trace, threads, kinds, start_ns, end_ns)
        found = innermost_slice(slices, end_ns - start_ns)
        stem = stem_of(found.name) if found else ""
        if not found:
            short.add(trace, slices, end_ns - start_ns)
        one_off = _one_off_in(slices, end_ns - start_ns)
        may_load = found and _MAY_LOAD.search(found.name)
        if found and may_load and _launches_new_kernel(trace, work(), found.row):
            one_off = _LOADING
        if one_off:
            by_one_off_ns[one_off] += end_ns - start_ns
        by_stem_ns[stem] += end_ns - start_ns
        longest.setdefault(stem, device.place(start_ns, end_ns, found.row if found else None))
    [(stem, named_ns)] = by_stem_ns.most_common(1)
    place, stalls, longest_ns = longest[stem], len(lost.start_ns), lost.length_ns.max()
    is_from_pytorch = device.scope.trace.summary().is_from_pytorch
    doing = short.describe()
    advice = _UNNAMED_STALL if is_from_pytorch else _UNNAMED_STALL_IN_NVTX
    if place.event is not None:
        name, doing = name_of(trace, place.event), f"in {name_with_source(trace, place.event)}"
        known = (advice for pattern, advice in _STALL_ADVICE.items() if re.search(pattern, name))
        advice = next(known, _ANY_STALL)
    share = format_share(named_ns, lost.total_ns)
    if stalls > _STALLS_NAMED:  # those that were not looked into might add to it
        share = f"at least {share}"
    evidence = [
        f"The GPU waited {device.format_loss('stalls')} in {format_count(stalls, 'stall')} of "
        f"{format_duration(STALL_NS)} or more, the longest {format_duration(longest_ns)}.",
        f"For {share} of that, the host was {doing}.",
    ]
    for one_off, time_ns in by_one_off_ns.most_common(1):
        share = format_share(time_ns, lost.total_ns)
        evidence.append(f"In {share} of the stalls' time {one_off.title}, a one-off cost.")
        if 2 * time_ns >= lost.total_ns:
            title = f"A one-off cost: {one_off.title}"
            return Explanation(title, evidence, one_off.advice, place, _NO_STALLS, is_one_off=True)
    return Explanation("The host stalls", evidence, advice, place, _NO_STALLS)


def _launches_new_kernel(trace: StoredTrace, work: Ints, call: int) -> bool:
    """Whether a call launches the trace's first kernel of some name."""
    events = trace.events
    own = work[(events.launch[work] == call) | (events.parent[work] == call)]
    own = own[events.kind[own] == Kind.KERNEL]
    earlier = work[events.start_ns[work] < events.start_ns[call]]
    return not np.isin(events.name[own], events.name[earlier]).all()


def _one_off_in(slices: list[SliceInWindow], stall_ns: int) -> _OneOff | None:
    """The first whose slices fill a quarter of the stall. What prepares them has no slice."""
    by_name_ns = Counter[str]()
    for each in slices:
        by_name_ns[each.name] += each.shared_ns
    for one_off in _ONE_OFFS:
        if (
            4 * sum(ns for name, ns in by_name_ns.items() if one_off.pattern.search(name))
            >= stall_ns
        ):
            return one_off
    return None


RULE = rule_for_part("host_stall", "stalls", MIN_SHARE_IF_ROUTINE, _explain)
