"""Kernel classes, operators against the peaks of their GPU, and each step's FLOP/s."""

from collections.abc import Iterator

import numpy as np

from tb_plugin.backend.analysis.grouping import Cells, Tally, group_by, names_of, ratio, regroup
from tb_plugin.backend.analysis.roofline import Roofline, RooflineKey
from tb_plugin.backend.linking.rooflines import RunRooflines
from tb_plugin.backend.model.gpu_peaks import GPU_MODELS
from tb_plugin.backend.model.kernel_classes import MATRIX_CLASSES
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.operator_inputs import MAX_SHAPES_CHARACTERS, TOO_LONG
from tb_plugin.backend.model.tensor_cores import uses_tensor_cores
from tb_plugin.backend.model.wording import format_duration, format_number, format_share
from tb_plugin.backend.runs.class_totals import total_classes
from tb_plugin.backend.runs.options import SCOPE_OPTIONS, Option
from tb_plugin.backend.runs.peaks import PEAK_OPTIONS
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.runs.scope import Scope, has_gpu_work, scopes_of
from tb_plugin.backend.runs.step_flops import flops_by_step
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.backend.views.columns import EVENT, FILE, RANK, START, STEP
from tb_plugin.backend.views.stacking import stacked
from tb_plugin.backend.views.table import Column, Table
from tb_plugin.backend.views.tally import SLOWEST_CALL, absence, graph_notes
from tb_plugin.backend.views.view import View
from tb_plugin.sampler.arrays import Array, Floats

_KEY_OPTIONS = [
    Option(f"row_{name}", str, "TEXT", "a cell of the row") for name in RooflineKey._fields
]

_KERNEL_TOTALS = (
    Column("calls", "count", "How many kernels, copies and memsets ran"),
    Column("total_us", "us", "The sum of their durations"),
)
_CLASSES = (
    Column("class", None, "By the launching operator, or else by the kernel's name"),
    *_KERNEL_TOTALS,
    Column("share_pct", "%", "Its share of the summed durations of all GPU work"),
    *SLOWEST_CALL,
)
_ROOFLINE = (
    Column("family", None, "The class of its kernels"),
    Column("name", None, "The operator; the kernel, for work that no operator launched"),
    Column("shapes", None, "The sizes of its inputs, as JSON; [] is not a tensor"),
    Column("dtype", None, "The dtype whose peak applies; tf32 is fp32 on Tensor Cores"),
    Column("calls", "count", "How many calls of it launched GPU work"),
    Column("flops", "FLOP", "Over all calls; a multiply-add is two, and causal attention half"),
    Column("bytes", "bytes", "Over all calls, with each input read and each result written once"),
    Column("device_us", "us", "The GPU work of all calls"),
    Column("tflops", "TFLOP/s", "FLOPs over GPU time"),
    Column("of_peak_pct", "%", "Its share of peak FLOP/s; with no FLOPs, of peak bandwidth"),
    Column("bound", None, "Whether compute or memory would limit it at the roof"),
    Column("bandwidth_gbps", "GB/s", "Bytes over GPU time"),
    Column("flops_per_byte", "number", "Its arithmetic intensity"),
    Column("of_roof_pct", "%", "Its time at the roof, as a share of its GPU time"),
    Column("saving_us", "us", "The GPU time that running at the roof would save"),
    Column("peak_tflops", "TFLOP/s", "The GPU's dense peak for its dtype"),
    Column("peak_gbps", "GB/s", "The GPU's peak memory bandwidth"),
    *SLOWEST_CALL,
)
_KERNELS = (
    Column("name", None, "Its full name"),
    *_KERNEL_TOTALS,
    Column("tensor_cores", None, "Whether its name says that it uses Tensor Cores"),
    *SLOWEST_CALL,
)
_STEP_FLOPS = (
    RANK,
    STEP,
    Column("span_us", "us", "The step's length, or that of the work it launched if that is longer"),
    Column("flops", "FLOP", "Of the GEMMs, attention and convolutions that it launched"),
    Column("tflops", "TFLOP/s", "FLOPs over the step's time, for each GPU"),
    Column("of_peak_pct", "%", "The time that its FLOPs take at their peaks, over the step's"),
    Column("covered_pct", "%", "The share of those classes' GPU time whose FLOPs are known"),
    *(FILE, START, EVENT),
)
_EXECUTED = (
    "This counts the work that was executed, recomputation included, so it is hardware FLOP "
    "utilisation (HFU) and can exceed MFU."
)
_OVER_ROOF = (
    "Some rows are over the roof. Their inputs may have been in the GPU's cache, or their kernels "
    "may do less work than the formula counts, as Winograd convolutions do."
)


def kernel_classes(run: Run) -> Table:
    scopes = scopes_of(run)
    table = stacked(_CLASSES, [total_classes(scopes)]).sorted_by("total_us", descending=True)
    if not len(table):
        return _with_reason_for_no_rows(table, scopes)
    total_us = sum(table["total_us"])
    shares = [f"{r['class']} {format_share(1000 * r['total_us'], 1000 * total_us)}" for r in table]
    text = f"GPU work takes {format_duration(1000 * total_us)}: {', '.join(shares[:4])}."
    table.add_notes(info("verdict", text), *_several_traces(scopes))
    return table


def roofline(run: Run) -> Table:
    scopes, tally, notes = scopes_of(run), Tally(), list[Note]()
    for scope, trace, found in _rooflines(run, scopes, notes):
        slowest, sums = found.totals(scope.holds(trace.events, found.work.row))
        rows, groups = found.work.row[slowest], regroup(found.group[slowest], found.keys)
        duration_ns = trace.events.duration_ns[rows]
        tally.add(scope.trace.file, trace.events, rows, groups, duration_ns, sums)
    table = stacked(_ROOFLINE, [_roofline_cells(tally)]).sorted_by("device_us", descending=True)
    if not len(table):
        return _with_reason_for_no_rows(table, scopes)
    table = table.sorted_by("saving_us", descending=True)
    table.add_notes(*_judge(table, scopes), *_several_traces(scopes), *notes)
    return table


def _roofline_cells(tally: Tally) -> Cells:
    flops, size_bytes, device_ns = tally["flops"], tally["size_bytes"], tally["device_ns"]
    compute_ns, memory_ns, roof_ns = tally["compute_ns"], tally["memory_ns"], tally["roof_ns"]
    bound = np.where(compute_ns > memory_ns, "compute", "memory").astype(object)
    bound[np.isnan(roof_ns) & ~(np.isnan(flops) & ~np.isnan(size_bytes))] = None
    return tally.cells(*RooflineKey._fields) | {
        "calls": tally["calls"].round().astype(np.int64),
        "flops": _whole(flops),
        "bytes": _whole(size_bytes),
        "device_ns": device_ns,
        "tflops": ratio(flops, 1000 * device_ns),
        "of_peak_pct": 100 * ratio(np.where(np.isnan(flops), memory_ns, compute_ns), device_ns),
        "bound": bound,
        "bandwidth_gbps": ratio(size_bytes, device_ns),
        "flops_per_byte": ratio(flops, size_bytes),
        "of_roof_pct": 100 * ratio(roof_ns, device_ns),
        "saving_ns": np.maximum(device_ns - roof_ns, 0).round(),
        "peak_tflops": ratio(flops, 1000 * compute_ns).round(3),
        "peak_gbps": ratio(size_bytes, memory_ns).round(3),
    }


def _whole(counts: Floats) -> Array:
    """Integers where they fit 64 bits, as any real count does."""
    if (counts >= 2**63).any():
        return counts
    return np.ma.masked_array(np.nan_to_num(counts).round().astype(np.int64), np.isnan(counts))


def _judge(table: Table, scopes: list[Scope]) -> Iterator[Note]:
    rows = [row for row in table if row["family"] != "communication"]
    all_ns = 1000 * sum(row["device_us"] for row in rows)
    covered_ns = 1000 * sum(row["device_us"] for row in rows if row["bytes"] is not None)
    products = [row for row in rows if row["flops"] is not None]
    sentences = []
    if products_us := sum(row["device_us"] for row in products):
        tflops = format_number(sum(row["flops"] for row in products) / products_us / 1e6)
        sentences.append(f"The operators with known FLOPs run at {tflops} TFLOP/s.")
    if savings_us := [row["saving_us"] for row in rows if row["saving_us"] is not None]:
        judged_us = sum(row["device_us"] for row in rows if row["saving_us"] is not None)
        saving, whole = format_duration(1000 * sum(savings_us)), format_duration(1000 * judged_us)
        sentences.append(f"Of the {whole} that can be judged, the roof would save {saving}.")
    if sentences:
        yield info("verdict", " ".join(sentences))
    if not any(row["shapes"] for row in rows):
        yield absence("no_shapes", scopes)
    text = f"Figures cover {format_share(covered_ns, all_ns)} of GPU time outside communication."
    if any(row["bytes"] is None for row in rows):
        text += " The rest has no operator in the trace, no formula, or too few recorded inputs."
    yield info("coverage", text)
    if any(row["shapes"] == TOO_LONG for row in rows):
        text = f"Shapes of over {MAX_SHAPES_CHARACTERS:,} characters are not shown or used."
        yield warning("shapes_too_long", text)
    if any((row["of_roof_pct"] or 0) > 100 for row in rows):
        yield info("over_roof", _OVER_ROOF)


def roofline_kernels(run: Run) -> Table:
    """The kernels of one row of `roofline`."""
    wanted, tally = tuple(run.option(option) or None for option in _KEY_OPTIONS), Tally()
    for scope, trace, found in _rooflines(run, scopes_of(run), []):
        rows = found.work.row[np.array([key == wanted for key in found.keys], bool)[found.group]]
        rows = rows[scope.holds(trace.events, rows)]
        duration_ns, groups = trace.events.duration_ns[rows], group_by(names_of(trace, rows))
        tally.add(scope.trace.file, trace.events, rows, groups, duration_ns, {"ns": duration_ns})
    cells = tally.cells("name") | {"total_ns": tally["ns"]}
    cells["tensor_cores"] = list(map(uses_tensor_cores, cells["name"]))
    return stacked(_KERNELS, [cells]).sorted_by("total_us", descending=True)


def step_flops(run: Run) -> Table:
    scopes, notes = scopes_of(run), list[Note]()
    parts = [flops_by_step(*each) for each in _rooflines(run, scopes, notes)]
    table = stacked(_STEP_FLOPS, [part | {"flops": _whole(part["flops"])} for part in parts])
    if not len(table):
        return _with_reason_for_no_rows(table, scopes)
    if not (known := [row for row in table if row["tflops"] is not None]):
        text = f"No FLOPs are known for the classes {', '.join(MATRIX_CLASSES)}."
        table.add_notes(info("no_flops", f"{text} The roofline view says why."), *notes)
        return table
    spans_us = [row["span_us"] for row in known]
    tflops = format_number(np.average([row["tflops"] for row in known], weights=spans_us))
    text = f"A GPU achieves {tflops} TFLOP/s."
    if None not in (shares_pct := [row["of_peak_pct"] for row in known]):
        share_pct = np.average(shares_pct, weights=spans_us)
        text = f"A GPU achieves {tflops} TFLOP/s, which is {share_pct:.3g}% of its peak."
    table.add_notes(info("verdict", text), info("executed_work", _EXECUTED))
    if any(row["covered_pct"] < 99 for row in known):
        text = "Some GEMMs, attention or convolutions have no FLOPs, so the true figure is higher."
        table.add_notes(warning("flops_incomplete", text))
    table.add_notes(*notes)
    return table


def list_gpus(run: Run) -> Table:
    return Table({Column("model", None, "Its name for --gpu"): [gpu.model for gpu in GPU_MODELS]})


def _rooflines(
    run: Run, scopes: list[Scope], notes: list[Note]
) -> Iterator[tuple[Scope, StoredTrace, Roofline]]:
    """Of each trace with GPU work. Adds to `notes` where its peaks and shapes are from."""
    rooflines = RunRooflines(run)
    for scope in scopes:
        if has_gpu_work([scope]):
            trace = scope.trace.open()
            yield scope, trace, rooflines.of(scope.trace, trace)
    notes += rooflines.notes + graph_notes(scopes)


def _several_traces(scopes: list[Scope]) -> list[Note]:
    text = f"Figures are sums over {len(scopes):,} traces."
    return [info("several_traces", text)] if len(scopes) > 1 else []


def _with_reason_for_no_rows(table: Table, scopes: list[Scope]) -> Table:
    nothing = info("nothing_in_scope", "There is no GPU work in this part of the trace.")
    table.add_notes(nothing if has_gpu_work(scopes) else absence("no_gpu_work", scopes))
    return table


_OPTIONS = *SCOPE_OPTIONS, *PEAK_OPTIONS
VIEWS = {
    "kernel-classes": View(kernel_classes, SCOPE_OPTIONS),
    "roofline": View(roofline, _OPTIONS),
    "step-flops": View(step_flops, _OPTIONS),
    "gpu-list": View(list_gpus, is_public=False),
    "roofline-kernels": View(roofline_kernels, (*_OPTIONS, *_KEY_OPTIONS), is_public=False),
}
