"""Groups a trace's GPU work by operator and shapes, and holds each against its GPU's peaks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.event_search import NameTable
from tb_plugin.backend.analysis.grouping import group_by, names_of, number_distinct, recoded
from tb_plugin.backend.analysis.work_classes import ClassifiedWork
from tb_plugin.backend.model import args
from tb_plugin.backend.model.args import Coded
from tb_plugin.backend.model.gpu_peaks import Peaks
from tb_plugin.backend.model.kernel_classes import KERNEL_CLASSES, MATRIX_CLASSES
from tb_plugin.backend.model.operator_costs import cost_of
from tb_plugin.backend.model.operator_inputs import TOO_LONG, OperatorInputs, format_shapes
from tb_plugin.backend.model.tensor_cores import uses_tensor_cores
from tb_plugin.backend.model.trace import Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Floats, Ints, argmax_by, float_sum_by
from tb_plugin.sampler.blocks import blocks, mark_used
from tb_plugin.sampler.take import take

InputsOf = Callable[[Ints], Coded]  # the OperatorInputs of some rows, from outside the trace

_INPUT_ARGS = args.INPUT_SHAPES, args.INPUT_TYPES, args.INPUT_VALUES, args.INPUT_STRIDES
_WITHIN_DEVICE = re.compile("DtoD")
# AMD's Matrix Cores also run true FP32, so there only the name of the narrower format tells.
_AMD_KERNEL = re.compile(r"Cijk_|igemm_|xdl|mfma|ck_tile", re.IGNORECASE)
_AMD_TF32 = re.compile(r"xf32|tf32|_S_MX_", re.IGNORECASE)


class RooflineKey(NamedTuple):
    family: str  # one of KERNEL_CLASSES
    name: str  # the operator's; the kernel's for work that has none
    shapes: str | None
    dtype: str | None  # the one whose peak applies; None exactly where the row has no figures


class Figures(NamedTuple):
    """Columns with an item for each of some work. NaN is unknown.

    A call's FLOPs, bytes and time at the roof are shared among its kernels by their durations, so
    they can be summed over any part of the trace.
    """

    flops: Floats
    size_bytes: Floats
    compute_ns: Floats  # the time that its FLOPs take at the peak
    memory_ns: Floats  # the time that its bytes take at the peak

    @property
    def roof_ns(self) -> Floats:
        """The least time that each could take."""
        longer_ns = np.maximum(self.compute_ns, self.memory_ns)
        return np.where(np.isnan(self.flops), self.memory_ns, longer_ns)


class _CallCosts(NamedTuple):
    """What each call costs, and how its work shares that."""

    call: Ints  # for each row of work
    row: Ints  # the same
    duration_ns: Ints  # for each of the trace's rows
    variant: Ints  # for each call
    weight: Floats  # the same: the sum of `_weight` over its work that has figures
    flops: Floats  # for each variant
    size_bytes: Floats  # the same

    def durations_ns(self, at: Ints | Bools | slice) -> Ints:
        return take(self.duration_ns, self.row[at])

    def share(self, at: Ints) -> tuple[Floats, Floats]:
        """The FLOPs and bytes of some work, all of which has figures."""
        call = take(self.call, at)
        share = _weight(self.durations_ns(at)) / take(self.weight, call)
        variant = take(self.variant, call)
        return take(self.flops, variant) * share, take(self.size_bytes, variant) * share


@dataclass(frozen=True)
class Roofline:
    """Columns with an item for each row of `work`."""

    work: ClassifiedWork
    group: Ints  # a position in `keys`
    keys: list[RooflineKey]
    peaks: Peaks
    _costs: _CallCosts

    @property
    def call(self) -> Ints:
        """A number that the work of one call shares."""
        return self._costs.call

    @cached_property
    def has_figures(self) -> Bools:
        return take(np.array([key.dtype is not None for key in self.keys], bool), self.group)

    def figures(self, at: Ints) -> Figures:
        """Of the work at some positions."""
        found = Figures(*np.full((len(Figures._fields), len(at)), np.nan))
        tflops = np.array([self.peaks.tflops.get(key.dtype or "", np.nan) for key in self.keys])
        for block in blocks(len(at)):
            is_known = take(self.has_figures, at[block])
            known = at[block][is_known]
            flops, size_bytes = self._costs.share(known)
            compute_ns = flops / take(1000 * tflops, take(self.group, known))
            memory_ns = size_bytes / (self.peaks.bandwidth_gbps or np.nan)
            columns = flops, size_bytes, compute_ns, memory_ns
            for column, values in zip(found, columns, strict=True):
                column[block][is_known] = values
        return found

    def totals(self, is_counted: Bools) -> tuple[Ints, dict[str, Array]]:
        """For each key that has some of that work: the position of its slowest, and its sums."""
        at = slice(None) if is_counted.all() else np.flatnonzero(is_counted)
        group, call, duration_ns = self.group[at], self.call[at], self._costs.durations_ns(at)
        keys, slowest = len(self.keys), argmax_by(group, duration_ns, len(self.keys))
        sums = {
            "calls": np.bincount(group, take(1 / np.maximum(np.bincount(call), 1), call), keys),
            "device_ns": float_sum_by(group, duration_ns, keys),
        }
        known = np.flatnonzero(is_counted & self.has_figures)
        group, figures = self.group[known].astype(np.intp), self.figures(known)
        has_figures = np.array([key.dtype is not None for key in self.keys], bool)
        for name, values in (*figures._asdict().items(), ("roof_ns", figures.roof_ns)):
            sums[name] = np.where(has_figures, np.bincount(group, values, keys), np.nan)
        used = np.flatnonzero(slowest != NO_ROW)
        slowest = slowest[used] if isinstance(at, slice) else at[slowest[used]]
        return slowest, {name: values[used] for name, values in sums.items()}


def build_roofline(
    trace: StoredTrace, work: ClassifiedWork, peaks: Peaks, other_inputs: InputsOf | None = None
) -> Roofline:
    """`other_inputs` is asked for the operators whose shapes the trace lacks.

    Python runs once for each distinct operator and inputs, and never for each call.
    """
    call, variant, variants = _find_calls(trace, work, other_inputs)
    costs = [cost_of(name, inputs) if shapes else None for name, shapes, inputs in variants]
    variant_of_work, duration_ns = take(variant, call), trace.events.duration_ns
    has_cost = take(np.array([cost is not None for cost in costs], bool), variant_of_work)
    has_cost &= ~work.is_of("communication")
    if has_cost.any():
        has_cost &= ~take(mark_used(call[_find_transfers(trace, work)], len(variant)), call)

    weight = float_sum_by(call[has_cost], _weight(take(duration_ns, work.row[has_cost])), 0)
    figures = [(None, None) if cost is None else cost[:2] for cost in costs]
    flops, size_bytes = np.array(figures, float).reshape(-1, 2).T.copy()
    by_call = _CallCosts(call, work.row, duration_ns, variant, weight, flops, size_bytes)

    variant_of_work += 1  # the code of a Coded, which begins with None
    dtypes = recoded(Coded(variant_of_work, [None, *costs]), lambda cost: cost and cost.dtype)
    dtypes.code[~has_cost] = 0
    dtypes = _with_tf32(trace, work, by_call, dtypes, peaks)
    labels = recoded(Coded(variant_of_work, [None, *variants]), itemgetter(0, 1), in_place=True)
    classes = Coded(work.kernel_class.astype(np.int32), list(KERNEL_CLASSES))
    group, used = group_by(classes, labels, dtypes, out=classes.code)
    keys = [RooflineKey(family, name, shapes, dtype) for family, (name, shapes), dtype in used]
    return Roofline(work, group, keys, peaks, by_call)


def _weight(duration_ns: Ints) -> Floats:
    weight: Floats = np.maximum(duration_ns, 1e-6)
    return weight


class _Variant(NamedTuple):
    name: str
    shapes: str | None
    inputs: OperatorInputs


def _find_calls(
    trace: StoredTrace, work: ClassifiedWork, other_inputs: InputsOf | None
) -> tuple[Ints, Ints, list[_Variant]]:
    """The number of each work's call, each call's position in the list of variants, and that."""
    call, calls = np.empty(len(work.row), np.int32), 0
    variant, variants = list[Ints](), list[_Variant]()
    for source in work.owners:
        is_owned = source.operator != NO_ROW
        at, rows = source.at, source.operator
        if not is_owned.all():
            at, rows = at[is_owned], rows[is_owned]
        if source.begin_ns is None:
            call_of_work, operators = number_distinct(rows, len(trace.events.kind))
            group, found = _describe(trace, operators, other_inputs)
        else:
            call_of_work, operators = _replayed_calls(trace, work.row[at], rows, source.trace)
            group, found = _describe(source.trace, operators, None)
        call_of_work += calls
        group += len(variants)
        call[at] = call_of_work
        variant.append(group)
        calls, variants = calls + len(operators), variants + found

        at = source.at[~is_owned]
        code, names = names_of(trace, work.row[at])
        call[at] = calls + np.arange(len(at))
        variant.append(len(variants) + code - 1)
        calls += len(at)
        variants += [_Variant(name, None, OperatorInputs()) for name in names[1:]]
    return call, np.concatenate(variant), variants


def _replayed_calls(
    trace: StoredTrace, work: Ints, operators: Ints, capture: StoredTrace
) -> tuple[Ints, Ints]:
    """Each work's call, and each call's operator. A captured operator has a call in each replay."""
    rows = len(capture.events.kind)
    call, distinct = number_distinct(trace.events.launch[work].astype(np.int64) * rows + operators)
    return call, distinct % max(rows, 1)


def _describe(
    trace: StoredTrace, operators: Ints, other_inputs: InputsOf | None
) -> tuple[Ints, list[_Variant]]:
    """Groups operators by name and inputs."""
    coded = trace.pick_args(operators, *_INPUT_ARGS).coded
    others = Coded(np.zeros(len(operators), np.int32), [None])
    if other_inputs and (is_bare := coded[args.INPUT_SHAPES].code == 0).any():
        found = other_inputs(operators[is_bare])
        if found.code.any():
            others.code[is_bare] = found.code
        others = others._replace(values=found.values)
    names = names_of(trace, operators)
    groups = group_by(names, others, *(coded[arg] for arg in _INPUT_ARGS), out=names.code)
    variants, texts = [], dict[int, str]()
    for name, other, *own in groups.keys:
        inputs = other or OperatorInputs(*own)
        if (
            inputs.shapes is not None and id(inputs.shapes) not in texts
        ):  # equal ones are one object
            texts[id(inputs.shapes)] = format_shapes(inputs.shapes)
        shapes = texts.get(id(inputs.shapes))
        variants.append(_Variant(name, shapes, OperatorInputs() if shapes == TOO_LONG else inputs))
    return groups.group, variants


def _find_transfers(trace: StoredTrace, work: ClassifiedWork) -> Ints:
    """The positions of copies to or from another memory, which the bus bounds and not the GPU.

    Those within a matrix product are left out.
    """
    is_copy = take(trace.events.kind, work.row) == Kind.COPY
    at = np.flatnonzero(is_copy & ~work.is_of(*MATRIX_CLASSES))
    return np.compress(~NameTable.testing(trace, _WITHIN_DEVICE.search).passes(work.row[at]), at)


def _with_tf32(
    trace: StoredTrace, work: ClassifiedWork, costs: _CallCosts, dtypes: Coded, peaks: Peaks
) -> Coded:
    """A call's FP32 inputs count as TF32 where a kernel's name says so, and where a GEMM runs
    faster than FP32 can."""
    code, names = dtypes
    if "fp32" not in names:
        return dtypes
    has_flops = take(take(~np.isnan(costs.flops), costs.variant), costs.call)
    at = np.flatnonzero((code == names.index("fp32")) & has_flops)
    is_tf32 = NameTable.testing(trace, _runs_tf32).passes(work.row[at])
    if {"tf32", "fp32"} <= peaks.tflops.keys():
        fp32_ns = costs.share(at)[0] / (1000 * peaks.tflops["fp32"])
        is_tf32 |= work.is_of("gemm")[at] & (fp32_ns > costs.durations_ns(at))
    call = costs.call[at]
    code[at[mark_used(call[is_tf32], len(costs.variant))[call]]] = len(names)
    return Coded(code, [*names, "tf32"])


def _runs_tf32(kernel: str) -> bool:
    if _AMD_KERNEL.search(kernel):
        return _AMD_TF32.search(kernel) is not None
    return uses_tensor_cores(kernel)
