"""The host launches kernels more slowly than the GPU runs them."""

import numpy as np

from tb_plugin.backend.analysis.event_search import has_event
from tb_plugin.backend.findings.culprits import densest_stretch
from tb_plugin.backend.findings.fix import scale_fix
from tb_plugin.backend.findings.parallelism import is_inference
from tb_plugin.backend.findings.rule import MIN_SHARE_IF_ROUTINE, Explanation, rule_for_part
from tb_plugin.backend.findings.stats import DeviceStats
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.model.wording import format_count, format_duration, format_share
from tb_plugin.sampler.interval_set import IntervalSet

_FEWER_LAUNCHES = (
    "Launch fewer and larger kernels: a larger batch, torch.compile, a fused optimizer, or CUDA "
    'graphs (mode="reduce-overhead").'
)
_FEWER_LAUNCHES_IN_INFERENCE = (
    "Launch fewer and larger kernels: CUDA graphs (in vLLM, leave enforce_eager off), "
    "torch.compile, or a larger batch."
)
_PROFILER_COST = "Recording Python stacks slows the host, so check this without with_stack."


def _explain(device: DeviceStats) -> Explanation:
    lost = device.lost("launches")
    start_ns, end_ns = densest_stretch(lost, (1 + device.share("launches")) / 2)
    idle_ns = lost.inside(IntervalSet.between(start_ns, end_ns)).total_ns
    evidence = [
        f"The GPU ran out of work {format_count(len(lost.start_ns), 'time')}, and waited "
        f"{device.format_loss('launches')} for the next launch."
    ]
    if len(duration_ns := device.kernel_durations_ns(start_ns, end_ns)) > 1:
        evidence.append(
            f"In the worst stretch it waited for {format_share(idle_ns, end_ns - start_ns)} of "
            f"{format_duration(end_ns - start_ns)}: a kernel came every "
            f"{format_duration((end_ns - start_ns) / len(duration_ns))}, and the median one ran "
            f"for {format_duration(np.median(duration_ns))}."
        )
    advice = _FEWER_LAUNCHES_IN_INFERENCE if is_inference(device) else _FEWER_LAUNCHES
    if has_event(device.open(), [Kind.PYTHON_FRAME]):
        advice += f" {_PROFILER_COST}"
    place, fix = device.place(start_ns, end_ns), scale_fix("cuda-graphs")
    return Explanation("Launch-bound stretches", evidence, advice, place, fix)


RULE = rule_for_part("launch_bound", "launches", MIN_SHARE_IF_ROUTINE, _explain)
