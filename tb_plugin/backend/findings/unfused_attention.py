"""Attention that runs as two batched GEMMs, with a softmax over the whole score matrix between."""

import re

import numpy as np

from tb_plugin.backend.findings.kernel_rule import Wording, rule_for_kernels
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving
from tb_plugin.backend.model.kernel_classes import MATRIX_CLASSES
from tb_plugin.sampler.segments import rows_of

_SOFTMAX = re.compile(r"^aten::_?(safe_)?softmax")
_BATCHED = re.compile(r"^aten::(bmm|baddbmm)")
_MAX_KERNELS_BETWEEN = 12  # to scale, mask, cast and drop out


def find_saving(work: KernelWork) -> Saving:
    """All that runs between the two GEMMs. The backward pass has the same form."""
    products = np.flatnonzero(work.is_of(*MATRIX_CLASSES))
    is_batched = work.has_key(lambda key: _BATCHED.match(key.name), products)
    pairs = np.flatnonzero(is_batched[:-1] & is_batched[1:])
    first, last = products[pairs], products[pairs + 1]
    softmaxes = np.flatnonzero(work.has_key(lambda key: _SOFTMAX.match(key.name)))
    is_attention = softmaxes.searchsorted(last, "right") > softmaxes.searchsorted(first, "right")
    is_attention &= last - first <= 1 + _MAX_KERNELS_BETWEEN
    is_attention &= work.streams(first) == work.streams(last)
    between = rows_of(first[is_attention] + 1, last[is_attention])
    return Saving(between, work.durations_ns(between).astype(np.float64))


RULE = rule_for_kernels(
    "unfused_attention",
    find_saving,
    Wording(
        "Attention is not fused",
        "The softmax and other passes over the attention scores",
        "Use scaled_dot_product_attention in bf16 or fp16, or FlexAttention for a custom mask or "
        "bias. If you do, sdpa_kernel(SDPBackend.FLASH_ATTENTION) says why it falls back.",
        "A fused kernel takes as long as attention's GEMMs alone do now.",
    ),
)
