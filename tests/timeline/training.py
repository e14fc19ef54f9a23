"""One linear layer, forward and backward, with its Python stack. Times are microseconds."""

from tests.builder import annotation, kernel, launch, operator
from tests.timeline.served import flow, frame

AUTOGRAD = {"pid": 100, "tid": 101}
SHAPES = {
    "Input Dims": [[64], [8, 32], [], []],
    "Input type": ["float", "c10::Half", "Scalar", "long"],
}


def training_step(with_flows=True):
    forward = operator("aten::addmm", 120, 60, **SHAPES, **{"Sequence number": 9})
    numbers = {"Sequence number": 9, "Fwd thread id": 1}
    backward = operator("AddmmBackward0", 510, 100, AUTOGRAD, **numbers)
    return [
        annotation("ProfilerStep#3", 0, 1000),
        frame("train.py(40): main", 0, 900),
        frame("nn.Module: Net_0", 50, 300),
        frame("nn.Module: Linear_1", 90, 150),
        frame("torch/nn/linear.py(125): forward", 100, 120),
        frame("train.py(7): not_yet_called", 400, 50),
        operator("aten::linear", 110, 100),
        forward,
        launch(140, 20, correlation=1),
        kernel("forward_gemm", 200, 150, correlation=1),
        operator(
            "autograd::engine::evaluate_function: AddmmBackward0", 500, 200, AUTOGRAD, **numbers
        ),
        backward,
        launch(520, 40, 2, AUTOGRAD),
        kernel("backward_gemm", 550, 150, correlation=2),
        operator("aten::sum", 620, 50, AUTOGRAD),
        launch(630, 10, 3, AUTOGRAD),
        kernel("bias_reduce", 800, 100, correlation=3),
        *(flow("fwdbwd", 1, forward, backward) if with_flows else ()),
    ]
