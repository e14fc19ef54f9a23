"""Says what a late rank was doing while the others waited. It needs only that rank's clock."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from tb_plugin.backend.analysis.steps import STEP_NAME
from tb_plugin.backend.model import GPU_WORK, OPERATORS, Kind, is_kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.views.matching import Match
from tb_plugin.sampler.arrays import NO_ROW, Ints

_MOST_MATCHES = 20
_MOST_CHARACTERS = 80


def describe_meanwhile(matches: list[Match]) -> str:
    """`matches` are those that one trace reached last. The costliest of them speak for it."""
    costliest = sorted(matches, key=lambda match: -match.wait_ns)[:_MOST_MATCHES]
    owner = costliest[0].last.trace
    trace, devices = owner.open(), owner.summary().devices
    late_ns = busy_ns = untraced_ns = 0
    on_device, on_host = Counter[str](), Counter[str]()
    for match in costliest:
        found, at = match.last.found, match.last.position
        end_ns = found.start_ns[at]
        start_ns = end_ns - max(call.duration_ns - match.transfer_ns for call in match.calls)
        untraced_ns += max(0, -start_ns)
        start_ns = max(0, start_ns)
        late_ns += end_ns - start_ns
        window = np.array([start_ns]), np.array([end_ns])
        for device in devices:
            if device.process == found.process[at] and device.number is not None:
                busy_ns += sum(int(state.within(*window)[0]) for state in device.states)
        threads = {
            n for n, thread in enumerate(trace.threads) if thread.process == found.process[at]
        }
        for name, shared_ns, _ in _during(trace, threads, GPU_WORK, start_ns, end_ns):
            on_device[name] += shared_ns
        on_host[_host_activity(trace, found.event[at], start_ns, end_ns)] += end_ns - start_ns
    if untraced_ns >= late_ns:
        return "its trace had not begun for most of that time"
    if on_device and 2 * busy_ns >= late_ns:
        share, name = f"{100 * busy_ns / late_ns:.0f}%", _shorten(on_device.most_common(1)[0][0])
        return f"its GPU was busy for {share} of that time, most of all with {name}"
    idle = f"its GPU was idle for {100 - 100 * busy_ns / late_ns:.0f}% of that time, and "
    is_on_gpu = any(device.number is not None for device in devices)
    return f"{idle * is_on_gpu}its host was mostly {on_host.most_common(1)[0][0]}"


def _host_activity(trace: StoredTrace, event: int, start_ns: int, end_ns: int) -> str:
    """The innermost slice that fills half of the window, on a thread that steps or launched it."""
    events = trace.events
    steps = [
        row for row in _top_rows(trace, end_ns) if STEP_NAME.match(trace.string(events.name[row]))
    ]
    anchors = [row for row in (events.launch[event], *steps) if row != NO_ROW]
    threads = set(events.thread[anchors].tolist()) or set(range(len(trace.threads)))
    kinds = (*OPERATORS, Kind.PYTHON_FRAME, Kind.RUNTIME_CALL)
    filling = [
        (duration_ns, name)
        for name, shared_ns, duration_ns in _during(trace, threads, kinds, start_ns, end_ns)
        if 2 * shared_ns >= end_ns - start_ns and not name.startswith("gloo:")
    ]
    if not filling or STEP_NAME.match(name := min(filling)[1]):
        return "between operators, or in short ones"
    return f"in {_shorten(name)}"


def _top_rows(trace: StoredTrace, time_ns: int) -> Iterator[int]:
    """For each thread, the last slice of its first lane that had begun by then."""
    for track in trace.lane_tracks:
        first, stop = trace.lanes.offsets[track.first_lane : track.first_lane + 2]
        begun = int(np.searchsorted(trace.events.start_ns[first:stop], time_ns, "right"))
        yield int(first) + max(0, begun - 1)


def _during(
    trace: StoredTrace, threads: set[int], kinds: Iterable[Kind], start_ns: int, end_ns: int
) -> Iterator[tuple[str, int, int]]:
    """The name, time within the window and duration of each slice that reaches into it."""
    events, offsets = trace.events, trace.lanes.offsets
    parts: list[Ints] = [np.empty(0, np.int64)]
    for track in trace.lane_tracks:
        for lane in range(
            track.first_lane, track.first_lane + track.lanes * (track.thread in threads)
        ):
            first, stop = offsets[lane : lane + 2]
            low, high = np.searchsorted(events.start_ns[first:stop], [start_ns, end_ns])
            parts.append(first + np.arange(max(0, low - 1), high))
    rows = np.concatenate(parts)
    starts_ns, durations_ns = events.start_ns[rows], events.duration_ns[rows]
    shared_ns = np.minimum(starts_ns + durations_ns, end_ns) - np.maximum(starts_ns, start_ns)
    wanted = (shared_ns > 0) & is_kind(events.kind[rows], kinds)
    names = trace.strings(events.name[rows[wanted]])
    return zip(names, shared_ns[wanted].tolist(), durations_ns[wanted].tolist(), strict=True)


def _shorten(name: str) -> str:
    name = re.sub(r"^void | at 0x[0-9a-f]+", "", name)
    return name if len(name) <= _MOST_CHARACTERS else name[: _MOST_CHARACTERS - 1] + "…"
