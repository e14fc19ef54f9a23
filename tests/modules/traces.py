"""A small training step, whose numbers can be checked by hand."""

from tests.builder import HOST, annotation, frame, kernel, launch, operator

AUTOGRAD = {"pid": 100, "tid": 101}


def module(name, ts, dur, place=HOST):
    return frame(f"nn.Module: {name}", ts, dur, place)


def working(name, ts, dur, gpu_us, place=HOST, **args):
    """An operator that launches a kernel, which runs much later."""
    return [
        operator(name, ts, dur, place, **args),
        launch(ts + 1, 1, correlation=ts, place=place),
        kernel(f"{name}_kernel", 5000 + 100 * ts, gpu_us, correlation=ts),
    ]


def forward(name, ts, dur, gpu_us, number, place=HOST):
    return working(name, ts, dur, gpu_us, place, **{"Sequence number": number, "Fwd thread id": 0})


def backward(name, ts, dur, gpu_us, number):
    args = {"Sequence number": number, "Fwd thread id": 1}
    return [
        operator(f"autograd::engine::evaluate_function: {name}", ts, dur, AUTOGRAD, **args),
        *working(name, ts + 1, dur - 2, gpu_us, AUTOGRAD, **args),
    ]


def arrow(number, from_us, to_us):
    shared = {"cat": "fwdbwd", "name": "fwdbwd", "id": number}
    return [
        {"ph": "s", **shared, **HOST, "ts": from_us},
        {"ph": "f", "bp": "e", **shared, **AUTOGRAD, "ts": to_us},
    ]


def training_step():
    """Step 1 is the forward pass and step 2 the backward pass."""
    return [
        frame("train.py(1): main", 0, 400),
        annotation("ProfilerStep#1", 0, 200),
        module("Net_0", 10, 100),
        frame("net.py(5): forward", 11, 98),
        module("Linear_0", 20, 20),
        *forward("aten::mm", 25, 10, gpu_us=7, number=1),
        module("Linear_1", 50, 30),
        *forward("aten::mm", 55, 20, gpu_us=9, number=2),
        *forward("aten::add", 90, 10, gpu_us=1, number=3),
        *forward("aten::sum", 120, 10, gpu_us=2, number=4),
        annotation("ProfilerStep#2", 200, 200),
        *backward("SumBackward0", 210, 10, gpu_us=3, number=4),
        *backward("MmBackward0", 230, 40, gpu_us=18, number=2),
        *backward("MmBackward0", 280, 20, gpu_us=14, number=1),
    ]
