"""Chains of eager, memory-bound kernels, each of which reads and writes a whole tensor."""

import numpy as np

from tb_plugin.backend.analysis.roofline import RooflineKey
from tb_plugin.backend.findings import unfused_attention
from tb_plugin.backend.findings.kernel_rule import Wording, rule_for_kernels
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving
from tb_plugin.backend.model.trace import Kind
from tb_plugin.sampler.arrays import argmax_by
from tb_plugin.sampler.blocks import find_rows
from tb_plugin.sampler.take import take

_REDUCING = "normalisation", "reduction"


def find_saving(work: KernelWork) -> Saving:
    """All but the longest kernel of each chain.

    A normalisation or reduction needs all of its input first, so each one starts a new chain.
    """
    is_member = work.has_key(_may_fuse)
    is_member[work.saving(unfused_attention.find_saving).at] = False
    at = find_rows(is_member.__getitem__, len(is_member))
    at = at[take(work.trace.events.kind, work.rows(at)) == int(Kind.KERNEL)]
    stream = work.streams(at)
    follows = np.zeros(len(at) + 1, bool)  # the one before it, in a chain
    follows[1:-1] = (at[1:] == at[:-1] + 1) & (stream[1:] == stream[:-1])
    follows[:-1] &= ~work.has_key(lambda key: key.family in _REDUCING, at)
    is_chained = follows[:-1] | follows[1:]
    at, is_first = at[is_chained], ~follows[:-1][is_chained]
    duration_ns = work.durations_ns(at)
    saved_ns, chain = duration_ns.astype(np.float64), np.cumsum(is_first, dtype=np.int32) - 1
    saved_ns[argmax_by(chain, duration_ns, int(is_first.sum()))] = 0
    return Saving(at, saved_ns)


def _may_fuse(key: RooflineKey) -> bool:
    is_eager = key.name.startswith("aten::") or "at::native" in key.name
    return is_eager and key.family in (*_REDUCING, "elementwise", "copy")


RULE = rule_for_kernels(
    "fusable_kernels",
    find_saving,
    Wording(
        "Memory-bound kernels could be fused",
        "Chains of elementwise, copy and reduction kernels",
        "Compile the model, or its repeated block, with torch.compile. Or use fused kernels for "
        "its norms, rotary embedding and activations.",
        "Each chain becomes one kernel, which takes as long as its longest one does now. The "
        "host takes as long as before, though fewer launches would save more.",
    ),
)
