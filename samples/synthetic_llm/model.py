"""A Llama-like model, as the operators of its forward and backward passes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from synthetic_llm import gpu
from synthetic_llm.actions import BFLOAT16, FLOAT, Action, Operator, Shape

LAYERS, WIDTH, FFN_WIDTH, HEADS, VOCABULARY, TOKENS = 12, 2048, 5632, 16, 32000, 4096
_HIDDEN, _FFN, _LOGITS = (TOKENS, WIDTH), (TOKENS, FFN_WIDTH), (TOKENS, VOCABULARY)


class Function(NamedTuple):
    """One node of the autograd graph."""

    forward: Operator
    backward_name: str
    backward: Sequence[Action]
    output: Shape
    parameters: int = 0


class Module(NamedTuple):
    """Its parameters are gathered, and its gradients scattered, as one."""

    name: str
    functions: Sequence[Function]

    @property
    def parameters(self) -> int:
        return sum(function.parameters for function in self.functions)


def modules() -> list[Module]:
    square, add = _linear(WIDTH, WIDTH), _pointwise("add", "CUDAFunctor_add", _HIDDEN, 2)
    rotary = _pointwise("mul", "MulFunctor", _HIDDEN, 2)
    attention = [_norm(), square, square, square, rotary, rotary, _attention(), square, add]
    up, down = _linear(WIDTH, FFN_WIDTH), _linear(FFN_WIDTH, WIDTH)
    silu, gate = (
        _pointwise("silu", "SiluFunctor", _FFN, 1),
        _pointwise("mul", "MulFunctor", _FFN, 2),
    )
    feed_forward = [_norm(), up, silu, up, gate, down, add]
    return [
        Module("embedding", [_embedding()]),
        *(Module(f"layers.{layer}", attention + feed_forward) for layer in range(LAYERS)),
        Module("output", [_norm(), _linear(WIDTH, VOCABULARY), _log_softmax()]),
    ]


def _mm(rows: int, inner: int, columns: int, layout: str) -> Operator:
    kernel = gpu.gemm(rows, inner, columns, layout)
    return Operator("aten::mm", [(rows, inner), (inner, columns)], [kernel])


def _linear(inputs: int, outputs: int) -> Function:
    weight = (outputs, inputs)
    transpose = Operator("aten::t", [weight], [Operator("aten::transpose", [weight])])
    body = [transpose, _mm(TOKENS, inputs, outputs, "tn")]
    forward = Operator("aten::linear", [(TOKENS, inputs), weight], body)
    backward = [_mm(outputs, TOKENS, inputs, "nt"), transpose, _mm(TOKENS, outputs, inputs, "nn")]
    return Function(forward, "MmBackward0", backward, (TOKENS, outputs), prod(weight))


def _pointwise(name: str, functor: str, shape: Shape, inputs: int) -> Function:
    forward = Operator(f"aten::{name}", [shape] * inputs, [gpu.elementwise(functor, shape, inputs)])
    silu_kernel = gpu.elementwise("SiluBackwardFunctor", shape, 2)
    backward = {
        "add": [],  # its gradient passes straight through
        "mul": [forward, forward],
        "silu": [Operator("aten::silu_backward", [shape, shape], [silu_kernel])],
    }
    return Function(forward, f"{name.title()}Backward0", backward[name], shape)


def _norm() -> Function:
    types, inputs = "<c10::BFloat16, float, true>", [_HIDDEN, (WIDTH,)]
    kernel = gpu.memory_bound(f"vectorized_layer_norm_kernel{types}", prod(_HIDDEN), 2)
    gradients = [
        gpu.memory_bound(f"layer_norm_grad_input_kernel_vectorized{types}", prod(_HIDDEN), 3),
        gpu.memory_bound(f"GammaBetaBackwardCUDAKernel{types}", prod(_HIDDEN), 2),
    ]
    forward = Operator("aten::_fused_rms_norm", inputs, [kernel])
    backward = Operator("aten::_fused_rms_norm_backward", [_HIDDEN, *inputs], gradients)
    return Function(forward, "FusedRmsNormBackward0", [backward], _HIDDEN, WIDTH)


def _attention() -> Function:
    name, shape = "aten::_scaled_dot_product_flash_attention", (1, HEADS, TOKENS, WIDTH // HEADS)
    forward = Operator(name, [shape] * 3, [gpu.flash_attention("flash_fwd_kernel", shape, 2)])
    gradients: list[Action] = [
        gpu.memset(prod(shape) * FLOAT.item_bytes),
        gpu.flash_attention("flash_bwd_dq_dk_dv_loop_seqk_parallel_kernel", shape, 5),
    ]
    backward = Operator(f"{name}_backward", [shape] * 5, gradients)
    return Function(forward, "ScaledDotProductFlashAttentionBackward0", [backward], shape)


def _embedding() -> Function:
    table = (VOCABULARY, WIDTH)
    select = gpu.memory_bound("indexSelectLargeIndex<c10::BFloat16, long>", prod(_HIDDEN), 2)
    gradients: list[Action] = [
        gpu.memset(prod(table) * BFLOAT16.item_bytes),
        gpu.memory_bound("compute_grad_weight<c10::BFloat16, long>", prod(_HIDDEN), 6),
    ]
    forward = Operator("aten::embedding", [table, (TOKENS,)], [select])
    backward = Operator("aten::embedding_dense_backward", [_HIDDEN, (TOKENS,)], gradients)
    return Function(forward, "EmbeddingBackward0", [backward], _HIDDEN, prod(table))


def _log_softmax() -> Function:
    kernel = gpu.memory_bound("cunn_SoftMaxForward<8, c10::BFloat16, float>", prod(_LOGITS), 3)
    gradient = gpu.memory_bound("cunn_SoftMaxBackward<8, c10::BFloat16, float>", prod(_LOGITS), 4)
    forward = Operator("aten::_log_softmax", [_LOGITS], [kernel])
    backward = Operator("aten::_log_softmax_backward_data", [_LOGITS, _LOGITS], [gradient])
    return Function(forward, "LogSoftmaxBackward0", [backward], _LOGITS)
