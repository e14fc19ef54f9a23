"""GEMMs and convolutions that run in FP32 on the ordinary cores."""

import re

import numpy as np

from tb_plugin.backend.findings.kernel_rule import Wording, rule_for_kernels
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving
from tb_plugin.backend.model.tensor_cores import uses_tensor_cores

# A name that is silent on Tensor Cores proves nothing, so one of these or the dtype must say FP32.
_FP32_KERNEL = re.compile(r"sgemm|scudnn|f32f32_f32f32\w*_ffma|simt_s")
_NO_PRODUCT = re.compile(r"(?i)gemv|memset|memcpy|elementwise|reduce")
_OF_PEAK = 0.5
_MIN_SPEEDUP_OF_TF32 = 4  # on desktop GPUs TF32 is no faster than FP32


def find_saving(work: KernelWork) -> Saving:
    """Nothing for a GPU whose peaks are not known, since it may have no Tensor Cores."""
    peaks = work.peaks.tflops
    fp32, tf32 = peaks.get("fp32", 0), peaks.get("tf32", 0)
    fast = tf32 if tf32 >= _MIN_SPEEDUP_OF_TF32 * fp32 else peaks.get("fp16", 0)
    factor = min(1, fp32 / (_OF_PEAK * fast)) if fp32 and fast else 1
    at = np.flatnonzero(work.is_of("gemm", "convolution"))
    is_fp32 = work.has_key(lambda key: key.dtype == "fp32", at)
    is_fp32 |= work.has_name(_FP32_KERNEL.search, at)
    at = at[is_fp32 & ~work.has_name(_NO_PRODUCT.search, at)]
    if len(at):
        at = at[~np.isin(work.calls(at), work.calls(work.has_name(uses_tensor_cores)))]
    duration_ns = work.durations_ns(at)
    left_ns = np.fmax(factor * duration_ns, work.figures(at).memory_ns)
    return Saving(at, np.maximum(duration_ns - left_ns, 0))


RULE = rule_for_kernels(
    "no_tensor_cores",
    find_saving,
    Wording(
        "Matrix products run off the Tensor Cores",
        "GEMMs and convolutions in FP32",
        "Use torch.autocast with bf16 or fp16. From Ampere on, "
        'torch.set_float32_matmul_precision("high") allows TF32.',
        "They speed up by half the ratio of the GPU's peaks, for TF32 or else FP16 against FP32, "
        "as far as memory bandwidth allows.",
    ),
)
