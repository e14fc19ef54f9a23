import pytest

from tests.builder import complete, kernel, launch, operator
from tests.timeline.served import flow, frame
from tests.timeline.training import AUTOGRAD, training_step

WRAPPER = "autograd::engine::evaluate_function: AddmmBackward0"
STACK = [
    ("forward", "torch/nn/linear.py", 125),
    ("nn.Module: Linear_1", None, None),
    ("nn.Module: Net_0", None, None),
    ("main", "train.py", 40),
]


def stack_of(event):
    return [(each["function"], each["file"], each["line"]) for each in event["stack"]]


def arrows_of(event):
    return [(each["kind"], each["from"]["name"], each["to"]["name"]) for each in event["arrows"]]


def test_a_kernel_has_its_launch_operator_shapes_module_and_stack(serve):
    served = serve(training_step())
    event = served.event("forward_gemm")
    assert event["launch_delay_ns"] == 40_000
    operators = [each["name"] for each in event["operators"]]
    assert operators == ["aten::addmm", "aten::linear", "ProfilerStep#3"]
    assert event["inputs"]["shapes"] == ["float[64]", "Half[8, 32]", "long[]"]
    assert (event["modules"], stack_of(event)) == (["Net_0", "Linear_1"], STACK)
    assert arrows_of(event) == [
        ("launch", "cudaLaunchKernel", "forward_gemm"),
        ("backward", "aten::addmm", WRAPPER),
    ]
    call = event["arrows"][0]["from"]
    place = served.track("thread 100"), 3, 140_000, 20_000
    assert tuple(call[key] for key in ("track", "lane", "start_ns", "duration_ns")) == place


@pytest.mark.parametrize("with_flows", [True, False])
@pytest.mark.parametrize("name", ["backward_gemm", "bias_reduce"])
def test_a_backward_kernel_borrows_from_its_forward_operator(serve, with_flows, name):
    event = serve(training_step(with_flows)).event(name)
    assert (event["forward"]["name"], event["stack_is_of_forward"]) == ("aten::addmm", True)
    assert (event["modules"], stack_of(event)) == (["Net_0", "Linear_1"], STACK)


def test_a_recomputation_keeps_its_own_stack(serve):
    again = frame("checkpoint.py(9): recompute", 615, 60, place=AUTOGRAD)
    event = serve([*training_step(), again]).event("bias_reduce")
    assert stack_of(event) == [("recompute", "checkpoint.py", 9)]
    assert not event["stack_is_of_forward"]


def test_cause_and_effect_lead_along_the_arrows_and_back(serve):
    served = serve(training_step())

    def walk(event, way):
        return [
            event["name"],
            *(walk(served.get("event", id=event[way]["id"]), way) if event[way] else ()),
        ]

    assert walk(served.event("aten::addmm"), "effect") == ["aten::addmm", WRAPPER, "backward_gemm"]
    causes = ["backward_gemm", "cudaLaunchKernel", "aten::addmm"]
    assert walk(served.event("backward_gemm"), "cause") == causes
    assert served.event("cudaLaunchKernel")["effect"]["name"] == "forward_gemm"
    assert arrows_of(served.event("aten::addmm")) == [
        ("backward", "aten::addmm", WRAPPER),
        ("launch", "cudaLaunchKernel", "forward_gemm"),
    ]


def test_any_other_flow_is_an_arrow_too(serve):
    post, handle = operator("post", 0, 5), operator("handle", 10, 5, AUTOGRAD)
    served = serve([post, handle, *flow("queue", 1, post, handle)])
    for name in ("post", "handle"):
        assert arrows_of(served.event(name)) == [("flow", "post", "handle")]


def test_an_old_trace_has_its_stack_in_an_argument(serve):
    stack = {"Call stack": "C:\\m.py(3): inner;t.py(8): <module>;"}
    events = [
        operator("aten::mm", 0, 9, **stack),
        launch(1, 2, 1),
        kernel("k", 5, 1, correlation=1),
    ]
    event = serve(events).event("k", tracks=0)
    assert stack_of(event) == [("inner", "C:\\m.py", 3), ("<module>", "t.py", 8)]


def test_a_lone_kernel_has_nothing_made_up(serve):
    event = serve([kernel("gemm", 0, 5), frame("a.py(1): f", 0, 9)]).event("gemm")
    unknown = "launch_delay_ns", "operators", "inputs", "modules", "stack", "arrows", "cause"
    assert [event[key] for key in unknown] == [None, [], None, [], [], [], None]


def test_neighbours_are_in_the_lane_and_round_and_inside(serve):
    served = serve(
        [
            operator("outer", 0, 100),
            operator("one", 10, 10),
            operator("two", 30, 30),
            complete("cuda_runtime", "inner", 40, 5),
            operator("three", 70, 10),
            kernel("alone", 0, 100),
        ]
    )

    def neighbours(name):
        found = served.event(name, tracks=served.track("thread 100"))["neighbours"]
        return [each and each["name"] for each in found.values()]

    assert neighbours("two") == ["one", "three", "outer", "inner"]
    assert neighbours("one") == [None, "two", "outer", None]
    assert neighbours("outer") == [None, None, None, "one"]
    assert neighbours("inner") == [None, None, "two", None]
