"""Shapes that run far below what the GPU can do, for no reason that another rule names."""

import numpy as np

from tb_plugin.backend.analysis.grouping import ratio
from tb_plugin.backend.findings import (
    fusable_kernels,
    no_tensor_cores,
    unaligned_gemms,
    unfused_attention,
)
from tb_plugin.backend.findings.kernel_rule import Wording, rule_for_kernels
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving
from tb_plugin.backend.model.kernel_classes import MATRIX_CLASSES

_FAMILIES = *MATRIX_CLASSES, "normalisation", "reduction"
_MAX_OF_ROOF, _REACHABLE_OF_ROOF = 0.25, 0.5
_MIN_KERNEL_NS = 5000  # a kernel takes about this long however little it does


def _find_saving(work: KernelWork) -> Saving:
    at = np.flatnonzero(work.has_key(lambda key: key.family in _FAMILIES and key.dtype))
    duration_ns, roof_ns = work.durations_ns(at), work.figures(at).roof_ns
    of_roof = ratio(work.sum_by_key(at, roof_ns), work.sum_by_key(at, duration_ns))
    is_left = np.ones(len(work.group), bool)
    for other in (fusable_kernels, no_tensor_cores, unaligned_gemms, unfused_attention):
        saving = work.saving(other.find_saving)
        is_left[saving.at[saving.saved_ns != 0]] = False
    is_affected = (of_roof < _MAX_OF_ROOF)[work.group[at]] & is_left[at]
    left_ns = np.maximum(roof_ns[is_affected] / _REACHABLE_OF_ROOF, _MIN_KERNEL_NS)
    return Saving(at[is_affected], np.fmax(duration_ns[is_affected] - left_ns, 0))


RULE = rule_for_kernels(
    "under_roof",
    _find_saving,
    Wording(
        "Some shapes run far under the roof",
        "Operators at under a quarter of the roof",
        "Try a larger batch, another backend or memory layout, or autotuning: cudnn.benchmark, "
        'TunableOp or torch.compile(mode="max-autotune"). The roofline view lists the shapes.',
        "They reach half of the roof, and no kernel takes less than 5 µs.",
    ),
)
