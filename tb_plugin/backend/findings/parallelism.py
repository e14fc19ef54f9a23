"""Tells what a job's communication is for, by what the job calls, and what to try for each."""

import re

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.analysis.event_search import has_event, is_within_event
from tb_plugin.backend.findings.stats import DeviceStats
from tb_plugin.backend.model.trace import OPERATORS
from tb_plugin.sampler.arrays import Bools, Ints, sum_by
from tb_plugin.sampler.interval_set import IntervalSet

_BACKWARD = re.compile(r"^autograd::engine|Backward\d*$|AccumulateGrad")
_TRAINING = re.compile(rf"{_BACKWARD.pattern}|^Optimizer\.step#")
_DDP = re.compile(r"DistributedDataParallel|torch::distributed::reducer|ddp\.reducer")
_FSDP = re.compile(r"FSDP|FullyShardedDataParallel")
_EMBEDDINGS = re.compile(r"(?i)all2all|alltoall_(fwd|bwd)|torchrec|SplitLookup|split_embedding")
_SHARDED = "all_gather", "reduce_scatter"
_MAX_SORTS = 2
_MIN_SHARE_OF_CALLS = 0.25  # a few all-reduces of a loss or a norm are no tensor parallelism

ADVICE = {
    "ddp": (
        "For gradients, as in DDP, tune bucket_cap_mb, reduce in bf16 with a communication "
        "hook, or accumulate under no_sync()."
    ),
    "ddp_buffers": (
        "DDP broadcasts the buffers before each forward pass. Set broadcast_buffers=False if the "
        "ranks need not share them."
    ),
    "fsdp": (
        "For sharded parameters, as in FSDP, prefetch the next layer's, reduce in "
        "bf16, reshard less often, or shard within a node only (HSDP)."
    ),
    "tensor": (
        "For tensor parallelism, keep the group within one NVLink domain, "
        "use a smaller degree, or overlap the collectives with the GEMMs (async TP)."
    ),
    "inference": (
        "For tensor-parallel inference, use the smallest degree that fits the "
        "model, within one NVLink domain, and the engine's fused or custom all-reduce."
    ),
    "expert": (
        "For the all-to-alls of expert parallelism, balance the experts' load, keep the "
        "group within a node, or overlap dispatch and combine with another microbatch."
    ),
    "embedding": (
        "For sharded embeddings, pipeline the all-to-alls with the previous "
        "batch's compute, send them in fewer bits, or balance the shards."
    ),
    "transfer": (
        "In a pipeline, use more microbatches and balance the stages. An all-to-all shows as "
        "sendrecv too: overlap it with other compute."
    ),
    "barrier": "Remove the barrier, or call it less often.",
    "unknown": "Start the collective earlier, with async_op=True, so that compute hides it.",
}


def is_inference(device: DeviceStats) -> bool:
    """Whether the trace has a serving engine's steps, or operators and no sign of training."""
    summary = device.scope.trace.summary()
    if (summary.serving_steps.phase != UNKNOWN).any():
        return True
    return summary.has_operators and not has_event(device.open(), OPERATORS, _TRAINING)


def costliest_collectives(device: DeviceStats, exposed: IntervalSet) -> list[Ints]:
    """The positions of its calls of each type and group that is much exposed, the most first."""
    found, numbers = device.scope.trace.summary().collectives, dict[object, int]()
    keys = [(what.collective, what.group, what.on_cpu) for what in found.descriptions]
    sort = np.array([numbers.setdefault(key, len(numbers)) for key in keys])[found.description]
    counts = np.array([what.on_cpu == (device.gpu is None) for what in found.descriptions])
    exposed_ns = exposed.within(found.start_ns, found.start_ns + found.duration_ns)
    total_ns = sum_by(sort, exposed_ns * counts[found.description], len(numbers))
    order = np.argsort(-total_ns, kind="stable")[:_MAX_SORTS]
    return [np.flatnonzero(sort == each) for each in order if 2 * total_ns[each] >= total_ns.max()]


def purpose_of(device: DeviceStats, calls: Ints) -> str:
    """A key of ADVICE, for some calls of one type and group."""
    found, trace = device.scope.trace.summary().collectives, device.open()
    what = found.descriptions[found.description[calls[0]]]
    collective = what.collective or ""
    if collective.startswith("alltoall"):
        return "embedding" if has_event(trace, OPERATORS, _EMBEDDINGS) else "expert"
    if collective in ("send", "recv", "sendrecv"):
        return "transfer"
    if collective == "broadcast" and _DDP.search(what.operator or ""):
        return "ddp_buffers"
    if collective not in ("all_reduce", *_SHARDED):
        return collective if collective in ADVICE else "unknown"
    launched_ns = trace.events.start_ns[found.launch]
    in_backward = is_within_event(trace, OPERATORS, _BACKWARD, launched_ns)
    if collective == "all_reduce":
        in_both = _is_in_both_passes(in_backward[calls])
        if not in_both and (in_backward[calls].mean() > 0.5 or has_event(trace, OPERATORS, _DDP)):
            return "ddp"
    else:
        # FSDP scatters only gradients, and sequence parallelism scatters in both passes.
        scatters = [
            (w.collective, w.group) == (_SHARDED[1], what.group) for w in found.descriptions
        ]
        in_both = _is_in_both_passes(in_backward[np.array(scatters)[found.description]])
        if not in_both and (has_event(trace, OPERATORS, _FSDP) or _scatters_gradients(device)):
            return "fsdp"
    if in_both:
        return "tensor"
    is_in_each_layer = not what.on_cpu and len(calls) > 2 * device.steps
    return "inference" if is_in_each_layer and is_inference(device) else "unknown"


def _is_in_both_passes(in_backward: Bools) -> bool:
    share = in_backward.mean() if len(in_backward) else 0
    return bool(_MIN_SHARE_OF_CALLS <= share <= 1 - _MIN_SHARE_OF_CALLS)


def _scatters_gradients(device: DeviceStats) -> bool:
    descriptions = device.scope.trace.summary().collectives.descriptions
    return any(w.collective == "reduce_scatter" for w in descriptions) and not is_inference(device)
