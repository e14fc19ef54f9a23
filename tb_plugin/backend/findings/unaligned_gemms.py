"""16-bit GEMMs whose rows are no multiple of 16 bytes, which rules out the fast kernels."""

import re

import numpy as np

from tb_plugin.backend.analysis.roofline import RooflineKey
from tb_plugin.backend.findings.kernel_rule import Wording, rule_for_kernels
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving

_UNALIGNED_KERNEL = re.compile(r"(f16|_h\d+gemm).*_align[124](?!\d)")
_LAST_SIZE = re.compile(r"\d, (\d{1,18})\](, \[\])*\]$")  # of the last matrix
_ALIGNMENT, _MIN_SIZE, _MAX_OF_ROOF = 8, 64, 0.4


def find_saving(work: KernelWork) -> Saving:
    """The kernel's name says so, or the result's width does and the kernel is slow."""
    at = np.flatnonzero(work.is_of("gemm"))
    duration_ns, roof_ns = work.durations_ns(at), work.figures(at).roof_ns
    is_affected = (roof_ns < _MAX_OF_ROOF * duration_ns) & work.has_key(_is_unaligned, at)
    is_affected |= work.has_name(_UNALIGNED_KERNEL.search, at)
    saved_ns = np.maximum(duration_ns - np.fmax(duration_ns / 2, roof_ns), 0)
    return Saving(at[is_affected], saved_ns[is_affected])


def _is_unaligned(key: RooflineKey) -> bool:
    if key.dtype not in ("fp16", "bf16") or not (found := _LAST_SIZE.search(key.shapes or "")):
        return False
    return int(found[1]) >= _MIN_SIZE and int(found[1]) % _ALIGNMENT != 0


RULE = rule_for_kernels(
    "unaligned_gemms",
    find_saving,
    Wording(
        "GEMMs have unaligned sizes",
        "GEMMs with a size that is no multiple of 8",
        "Pad that size, such as the vocabulary, to a multiple of 64.",
        "With aligned sizes they run twice as fast, as far as the roof allows.",
    ),
)
