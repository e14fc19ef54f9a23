"""Warns where the profiler itself takes much of the host's time."""

import re
from collections.abc import Iterator

import numpy as np

from tb_plugin.backend.analysis.event_search import count_events, find_events
from tb_plugin.backend.findings.rule import Finding
from tb_plugin.backend.findings.stats import DeviceStats
from tb_plugin.backend.model.notes import Note, warning
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.model.wording import format_count, format_duration, format_share

_TRIVIAL = re.compile(r"^aten::as_strided$")  # it only makes a view, and calls no other operator
_TRIVIAL_NS, _MIN_CALLS = 2000, 20
_NOTABLE_SHARE = 0.1


def note_overhead(findings: list[Finding]) -> Iterator[Note]:
    """At most one note, and only where a finding blames the host."""
    blamed = [each.loss.cause for each in findings if each.rule.part in ("launches", "stalls")]
    if not blamed:
        return
    device: DeviceStats = blamed[0]
    trace = device.open()
    events, rows = trace.events, find_events(trace, [Kind.OPERATOR], _TRIVIAL)
    trivial_ns = events.duration_ns[rows[device.window.holds(events.start_ns[rows])]]
    if len(trivial_ns) < _MIN_CALLS or (median_ns := float(np.median(trivial_ns))) < _TRIVIAL_NS:
        return
    operators = count_events(trace, Kind.OPERATOR, device.window)
    overhead_ns = min((median_ns - _TRIVIAL_NS) * operators, device.span_ns)
    if overhead_ns >= _NOTABLE_SHARE * device.span_ns:
        yield warning(
            "profiler_overhead",
            f"The profiler seems to slow the host: the median aten::as_strided takes "
            f"{format_duration(median_ns)}, and about 1 µs is usual. Over "
            f"{format_count(operators, 'operator')} that is "
            f"{format_share(overhead_ns, device.span_ns)} of the time, so gains on the host are "
            "overstated. Profile without stacks, shapes, memory or an execution trace to check.",
        )
