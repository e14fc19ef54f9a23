"""Training waits for the next batch."""

import numpy as np

from tb_plugin.backend.analysis.event_search import find_events
from tb_plugin.backend.analysis.overlap import bounds_of
from tb_plugin.backend.analysis.parts import DATA_LOADER, of_feeding_processes
from tb_plugin.backend.findings.culprits import name_of
from tb_plugin.backend.findings.fix import scale_fix
from tb_plugin.backend.findings.rule import MIN_SHARE, Explanation, rule_for_part
from tb_plugin.backend.findings.stats import DeviceStats
from tb_plugin.backend.model.trace import OPERATORS
from tb_plugin.backend.model.wording import format_duration

_NO_WORKERS = (
    "The DataLoader has no workers. Set num_workers, so that the next batch is made during "
    "this step, and pin_memory=True."
)
_FIRST_BATCH = (
    "One batch takes most of this, as when workers start. Set persistent_workers=True, or start "
    "profiling after the first steps."
)
_SLOW_WORKERS = (
    "Raise num_workers and prefetch_factor. If the CPUs or the disk are the limit, decode and "
    "transform the data ahead of time, or on the GPU."
)


def _explain(device: DeviceStats) -> Explanation:
    trace = device.open()
    events, lost = trace.events, device.lost("data_loader")
    rows = find_events(trace, OPERATORS, DATA_LOADER)
    rows = of_feeding_processes(trace, rows, device.work())
    rows = rows[~np.isin(events.parent[rows], rows)]  # a DataPipe's stages nest
    rows = rows[device.window.within(*bounds_of(events, rows)) > 0]
    start_ns, end_ns = bounds_of(events, rows)
    cost_ns, duration_ns = lost.within(start_ns, end_ns), end_ns - start_ns
    worst = int(np.argmax(cost_ns))
    who = "Training stood still" if device.gpu is None else "The GPU was idle"
    evidence = [f"{who} for {device.format_loss('data_loader')} while the host fetched data."]
    if len(rows) > 1:
        evidence.append(
            f"The median of {len(rows):,} fetches took {format_duration(np.median(duration_ns))}, "
            f"and the longest {format_duration(duration_ns.max())}."
        )
    if "SingleProcess" in name_of(trace, rows[worst]):
        advice = _NO_WORKERS
    else:
        is_first = len(rows) > 2 and start_ns[worst] == start_ns.min()
        advice = _FIRST_BATCH if is_first and 2 * cost_ns[worst] > lost.total_ns else _SLOW_WORKERS
    place = device.place(start_ns[worst], end_ns[worst], rows[worst])
    fix = scale_fix("no-data-loading")
    return Explanation("The DataLoader is too slow", evidence, advice, place, fix)


RULE = rule_for_part("data_loader", "data_loader", MIN_SHARE, _explain)
