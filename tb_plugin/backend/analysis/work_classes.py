"""The class of each kernel, copy and memset, and the operator's call that it counts towards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.analysis.collectives import is_communication
from tb_plugin.backend.analysis.event_search import NameTable, find_events
from tb_plugin.backend.analysis.graph_replays import GraphReplays, WorkSource
from tb_plugin.backend.model.kernel_classes import (
    KERNEL_CLASSES,
    MATRIX_CLASSES,
    OPTIMIZER_STEP,
    Classifier,
)
from tb_plugin.backend.model.operator_costs import FORMULAS
from tb_plugin.backend.model.trace import GPU_WORK, Kind
from tb_plugin.backend.store.trace import StoredTrace
from tb_plugin.sampler.arrays import NO_ROW, Bools, Ints
from tb_plugin.sampler.blocks import blocks
from tb_plugin.sampler.take import take

_UNDECIDED = -1
_PLAIN, _PRODUCT, _OPTIMIZER = 0, 1, 2  # bits: what an operator means for the work within it
_MAX_LEVELS = 64  # of operators above a launch that are looked at; real ones nest about ten deep


@dataclass(frozen=True)
class ClassifiedWork:
    """All of a trace's GPU work, as parallel columns."""

    row: Ints
    kernel_class: Ints  # a position in KERNEL_CLASSES
    # Each `operator` is the work's owner: the outermost GEMM, attention or convolution with a
    # formula around its launch, else the innermost operator. NO_ROW for a mere annotation.
    owners: list[WorkSource]

    def is_of(self, *classes: str) -> Bools:
        return _is_of(self.kernel_class, classes)


def classify_work(trace: StoredTrace, replays: GraphReplays) -> ClassifiedWork:
    """By the operator first, and by the kernel's name where that does not tell.

    Within `Optimizer.step`, all but communication and matrix products is the optimizer's.
    """
    classifier, rows = Classifier(), find_events(trace, GPU_WORK, dtype=np.int32)
    by_kernel = NameTable(trace, _position_by(classifier.of_kernel))
    kernel_class, owners = np.empty(len(rows), np.int8), []
    for source in replays.sources(trace, rows):
        roles, owner = NameTable(source.trace, _role_of), source.operator.copy()
        by_operator = NameTable(source.trace, _position_by(classifier.of_operator))
        for block in blocks(len(owner)):
            at, operator = source.at[block], owner[block]
            operator[:], met = roles.climb(operator, _PRODUCT, _MAX_LEVELS)
            found = np.where(operator == NO_ROW, _UNDECIDED, by_operator.of(operator))
            undecided = np.flatnonzero(found == _UNDECIDED)
            kind = source.trace.events.kind[operator[undecided]]
            operator[undecided[kind != Kind.OPERATOR]] = NO_ROW
            work = rows[at[undecided]]
            is_kernel = trace.events.kind[work] == Kind.KERNEL
            found[undecided] = np.where(is_kernel, by_kernel.of(work), KERNEL_CLASSES.index("copy"))
            is_in_optimizer = (met & _OPTIMIZER != 0) & ~_is_of(found, MATRIX_CLASSES)
            found[is_in_optimizer] = KERNEL_CLASSES.index("optimizer")
            kernel_class[at] = found
        owners.append(source._replace(operator=owner))
    kernel_class[is_communication(trace, rows)] = KERNEL_CLASSES.index("communication")
    return ClassifiedWork(rows, kernel_class, owners)


def _is_of(kernel_class: Ints, classes: Sequence[str]) -> Bools:
    return take(np.array([name in classes for name in KERNEL_CLASSES]), kernel_class.view(np.uint8))


def _role_of(operator: str) -> int:
    if operator in FORMULAS and FORMULAS[operator].family in MATRIX_CLASSES:
        return _PRODUCT
    return _OPTIMIZER if OPTIMIZER_STEP.match(operator) else _PLAIN


def _position_by(class_of: Callable[[str], str | None]) -> Callable[[str], int]:
    return lambda name: KERNEL_CLASSES.index(found) if (found := class_of(name)) else _UNDECIDED
