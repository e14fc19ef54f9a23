"""The FLOP/s that each step of a trace achieves."""

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.analysis.grouping import Cells, ratio
from tb_plugin.backend.analysis.operators import causes_of, launched_at_ns
from tb_plugin.backend.analysis.roofline import Roofline
from tb_plugin.backend.analysis.steps import Steps
from tb_plugin.backend.model.kernel_classes import MATRIX_CLASSES
from tb_plugin.backend.model.trace import Kind, is_kind
from tb_plugin.backend.runs.scope import Scope
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array
from tb_plugin.sampler.interval_set import IntervalSet


def flops_by_step(scope: Scope, trace: StoredTrace, roofline: Roofline) -> Cells:
    """A row for each step in the scope. A range, or a trace without steps, is one row.

    A step has the FLOPs of the work that it launched, over the longer of its own window and that
    work's, so that a host which runs ahead cannot inflate the rate.
    """
    events, steps = trace.events, scope.steps
    products = np.flatnonzero(roofline.work.is_of(*MATRIX_CLASSES))
    rows, figures = roofline.work.row[products], roofline.figures(products)
    if scope.is_range or not len(steps.number):
        steps = Steps.of_windows(*np.array([[UNKNOWN], [NO_ROW], [scope.start_ns], [scope.end_ns]]))
        step = np.zeros(len(rows), np.int64)
    else:
        are_on_gpu = is_kind(events.kind[steps.event], (Kind.GPU_ANNOTATION, Kind.KERNEL)).any()
        at_ns = events.start_ns[rows] if are_on_gpu else launched_at_ns(events, rows)
        step = steps.position_at(at_ns)
    is_product = (step != NO_ROW) & scope.holds(events, rows)
    is_known = is_product & ~np.isnan(figures.flops)

    def total(values: Array, is_counted: Array) -> Array:
        return np.bincount(step[is_counted], values[is_counted], len(steps.number)).astype(float)

    duration_ns = events.duration_ns[rows]
    known_ns, product_ns = total(duration_ns, is_known), total(duration_ns, is_product)
    # Work that was queued before the trace began takes a step's time, and its FLOPs are not known.
    queued = rows[step == NO_ROW]
    queued = queued[causes_of(events, queued) == NO_ROW]
    start_ns = events.start_ns[queued]
    running = IntervalSet.union(start_ns, start_ns + events.duration_ns[queued])
    product_ns += running.within(steps.start_ns, steps.end_ns)
    flops = np.where(known_ns > 0, total(figures.flops, is_known), np.nan)
    span_ns = np.maximum(steps.end_ns - steps.start_ns, steps.gpu_end_ns - steps.gpu_start_ns)
    gpu_ns = span_ns * sum(device.number is not None for device in scope.trace.summary().devices)
    return {
        "rank": scope.trace.facts.rank,
        "step": np.ma.masked_equal(steps.number, UNKNOWN),
        "span_ns": span_ns,
        "flops": flops,
        "tflops": ratio(flops, 1000 * gpu_ns),
        "of_peak_pct": np.where(
            known_ns > 0, 100 * ratio(total(figures.compute_ns, is_known), gpu_ns), np.nan
        ),
        "covered_pct": 100 * ratio(known_ns, product_ns),
        "file": scope.trace.file,
        "start_ns": steps.start_ns,
        "event_id": np.ma.masked_equal(steps.event, NO_ROW),
    }
