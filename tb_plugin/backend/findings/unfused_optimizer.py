"""An optimizer that has a fused form, and runs as many kernels instead."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.analysis.operators import launched_at_ns
from tb_plugin.backend.analysis.overlap import bounds_of
from tb_plugin.backend.findings.culprits import name_of
from tb_plugin.backend.findings.fix import scale_fix
from tb_plugin.backend.findings.kernel_rule import which_gpu
from tb_plugin.backend.findings.rule import MIN_SHARE, Explanation, Loss, Rule
from tb_plugin.backend.findings.stats import RunStats
from tb_plugin.backend.model.trace import OPERATORS
from tb_plugin.backend.model.wording import format_count, format_duration
from tb_plugin.sampler.arrays import Ints
from tb_plugin.sampler.interval_set import IntervalSet

_STEP = re.compile(r"^Optimizer\.step#(AdamW?|SGD|Adagrad)\.step")
_FUSED = re.compile(r"(?i)fused|adam|adagrad|sgd|^triton_")
_FACTOR = 0.33
_ADVICE = "Pass fused=True to the optimizer, or compile its step with torch.compile."
_ASSUMPTION = "The optimizer's kernels and its host code take a third as long."


class _OptimizerSteps(NamedTuple):
    rows: Ints
    kernels: int
    work_ns: int
    idle_ns: int


def _detect(run: RunStats) -> Iterator[Loss[_OptimizerSteps]]:
    if not (work := run.kernels) or not (device := run.busiest):
        return
    if not len(at := np.flatnonzero(work.is_of("optimizer"))):
        return
    events, rows = work.trace.events, find_events(work.trace, OPERATORS, _STEP)
    rows = rows[device.window.within(*bounds_of(events, rows)) > 0]
    during = IntervalSet.union(*bounds_of(events, rows))
    at = at[during.holds(launched_at_ns(events, work.rows(at)))]
    work_ns = int(work.durations_ns(at).sum())
    is_fused = work.has_name(_FUSED.search, at)
    is_fused |= work.has_key(lambda key: _FUSED.search(key.name), at)
    if 2 * work.durations_ns(at[is_fused]).sum() >= work_ns:
        return
    judged = during.inside(device.window)
    idle_ns = int(device.parts().host.within(judged.start_ns, judged.end_ns).sum())
    if (saved_ns := (1 - _FACTOR) * (work_ns + idle_ns)) >= MIN_SHARE * device.span_ns:
        yield Loss(saved_ns, device.span_ns, _OptimizerSteps(rows, len(at), work_ns, idle_ns))


def _explain(loss: Loss[_OptimizerSteps], run: RunStats) -> Explanation:
    assert run.busiest
    trace, steps = run.busiest.open(), loss.cause
    longest = steps.rows[trace.events.duration_ns[steps.rows].argmax()]
    evidence = [
        f"In {format_count(len(steps.rows), 'call')}, {name_of(trace, longest)} launched "
        f"{format_count(steps.kernels, 'kernel')}, which ran for {format_duration(steps.work_ns)}."
    ]
    if steps.idle_ns:
        evidence.append(f"The GPU waited {format_duration(steps.idle_ns)} more for their launches.")
    start_ns = trace.events.start_ns[longest]
    place = run.busiest.place(start_ns, start_ns + trace.events.duration_ns[longest], longest)
    changes = (f"{kind}:{_STEP.pattern}={_FACTOR}" for kind in ("op", "host"))
    fix = scale_fix(*changes, assumption=_ASSUMPTION)
    return Explanation("The optimizer is not fused", evidence + which_gpu(run), _ADVICE, place, fix)


RULE = Rule("unfused_optimizer", _detect, _explain, reads_kernels=True)
