"""How well kernels use each GPU: utilisation, SM efficiency, occupancy and Tensor Cores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.analysis.columns import processes_of
from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.analysis.overlap import bounds_of, states_within
from tb_plugin.backend.analysis.summary import Summary
from tb_plugin.backend.model.args import BLOCKS_PER_SM, OCCUPANCY_PCT
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.tensor_cores import uses_tensor_cores
from tb_plugin.backend.model.trace import Events, Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import Floats, Ints, float_sum_by
from tb_plugin.sampler.blocks import blocks, fill_blocks
from tb_plugin.sampler.interval_set import IntervalSet
from tb_plugin.sampler.take import take

_NOTABLE_SHARE = 0.25
_NO_ESTIMATES = info(
    "no_occupancy",
    "The kernels carry no blocks per SM, so SM efficiency and occupancy are unknown. The PyTorch "
    "profiler estimates them for NVIDIA GPUs only.",
)
_SOME_ESTIMATES = warning(
    "partial_occupancy",
    "Occupancy leaves out kernels for which the profiler had no estimate, and they take much of "
    "the time.",
)


@dataclass
class GpuUse:
    device: int
    kernels: int
    utilisation_pct: float | None = None
    sm_efficiency_pct: float | None = None
    occupancy_pct: float | None = None
    tensor_core_pct: float | None = None
    caveat: Note | None = None


def measure_gpus(trace: StoredTrace, summary: Summary, window: IntervalSet) -> Iterator[GpuUse]:
    """One for each GPU with work. Each kernel counts for its time within the window."""
    kernels = find_events(trace, [Kind.KERNEL], dtype=np.int32)
    process = processes_of(trace, kernels)
    for gpu in summary.devices:
        if gpu.number is not None:
            own = kernels[process == gpu.process]
            use = _measure(gpu.number, trace, own, summary.collectives.event, window)
            if window.total_ns:
                *with_kernel_ns, _ = states_within(gpu, window)
                use.utilisation_pct = 100 * sum(with_kernel_ns) / window.total_ns
            yield use


def _measure(
    gpu: int, trace: StoredTrace, kernels: Ints, collectives: Ints, window: IntervalSet
) -> GpuUse:
    events = trace.events
    weight_ns = fill_blocks(
        lambda at: window.within(*bounds_of(events, kernels[at])), len(kernels), np.int64
    )
    if not (is_in := weight_ns > 0).all():
        kernels, weight_ns = kernels[is_in], weight_ns[is_in]
    use = GpuUse(gpu, len(kernels))
    if not len(kernels):
        return use
    use.tensor_core_pct = _tensor_core_pct(trace, kernels, weight_ns, collectives)
    picked = trace.pick_args(kernels, BLOCKS_PER_SM, OCCUPANCY_PCT)
    use.occupancy_pct, estimated_ns = _weighted_mean(picked.occupancy_pct(), weight_ns)
    share = np.minimum(picked.blocks_per_sm(), 1)
    if (has_blocks := ~np.isnan(share)).any():
        if weight_ns.sum() - estimated_ns > _NOTABLE_SHARE * weight_ns.sum():
            use.caveat = _SOME_ESTIMATES
        del picked, weight_ns
        kernels, share = kernels[has_blocks], share[has_blocks]
        used_ns = _capped_sum_ns(events, kernels, share, window)
        use.sm_efficiency_pct = 100 * used_ns / window.total_ns
    else:
        use.caveat = _NO_ESTIMATES
    return use


def _weighted_mean(values: Floats, weight_ns: Ints) -> tuple[float | None, int]:
    """Of those that are not NaN, and the sum of their weights."""
    if not (is_known := ~np.isnan(values)).all():
        values, weight_ns = values[is_known], weight_ns[is_known]
    mean = float(np.average(values, weights=weight_ns)) if len(values) else None
    return mean, int(weight_ns.sum())


def _tensor_core_pct(
    trace: StoredTrace, kernels: Ints, weight_ns: Ints, collectives: Ints
) -> float | None:
    """Of the kernels that are no collective."""
    weight_ns = np.where(np.isin(kernels, collectives), 0, weight_ns)
    by_name_ns = float_sum_by(take(trace.events.name, kernels), weight_ns, trace.string_count)
    if not len(names := np.flatnonzero(by_name_ns)):
        return None
    uses = np.array([uses_tensor_cores(name) for name in trace.strings(names)])
    return float(100 * by_name_ns[names[uses]].sum() / by_name_ns.sum())


def _capped_sum_ns(events: Events, kernels: Ints, share: Floats, window: IntervalSet) -> float:
    """The sum of share x time, but kernels that run at once cannot have more than all the SMs."""
    count = len(kernels)
    edges_ns = np.empty(2 * count, np.int64)  # the starts, and then the ends
    take(events.start_ns, kernels, out=edges_ns[:count])
    take(events.duration_ns, kernels, out=edges_ns[count:])
    edges_ns[count:] += edges_ns[:count]
    order, level = np.argsort(edges_ns, kind="stable"), np.zeros(1)
    used_ns = np.empty(2 * count - 1)
    for block in blocks(len(used_ns)):
        edge = order[block]
        is_end = edge >= count
        change = take(share, edge - count * is_end) * (1 - 2 * is_end.astype(np.int8))
        level = np.cumsum(np.append(level[-1], change))[1:]
        within_ns = window.between_times(take(edges_ns, order[block.start : block.stop + 1]))
        used_ns[block] = np.clip(level, 0, 1) * within_ns
    return float(used_ns.sum())
