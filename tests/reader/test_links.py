"""Parents, launches and flows."""

import random

import pytest

from tests.builder import HOST, STREAM, annotation, complete, kernel, launch, operator
from tests.reading import all_events, by_name, links, open_events

CALL = "cudaLaunchKernel"
OTHER_THREAD = {"pid": 100, "tid": 101}


def flow(phase, category, flow_id, ts, place=HOST):
    return {"ph": phase, "cat": category, "name": "flow", "id": flow_id, **place, "ts": ts}


def external(value, key="External id"):
    return {key: value}


def parents(*events):
    return links(open_events(events), "parent")


def test_the_parent_is_the_innermost_operator_or_annotation_of_the_thread():
    assert parents(
        *(launch(3, 1, 1), operator("mm", 2, 3), operator("linear", 2, 5)),
        *(annotation("step", 0, 20), operator("relu", 7, 1)),
        operator("elsewhere", 3, 1, OTHER_THREAD),
    ) == {CALL: "mm", "mm": "linear", "linear": "step", "relu": "step"}


def test_with_equal_times_the_earlier_operator_holds_the_later_and_both_a_call():
    events = launch(0, 5, 1), operator("first", 0, 5), operator("second", 0, 5)
    assert parents(*events) == {"second": "first", CALL: "second"}


def test_python_frames_nest_only_in_each_other():
    main, helper = (complete("python_function", *each) for each in [("main", 0, 9), ("f", 2, 4)])
    events = main, operator("outer", 1, 7), helper, operator("inner", 3, 1)
    assert parents(*events) == {"f": "main", "inner": "outer"}


def test_a_child_may_overrun_by_a_microsecond_only_in_a_whole_microsecond_file():
    assert parents(operator("a", 0, 10), operator("b", 5, 6)) == {"b": "a"}
    assert parents(operator("a", 0, 10), operator("b", 5, 7)) == {}
    assert parents(operator("a", 0, 10), operator("b", 5, 5.001)) == {}


def test_a_kernel_is_never_a_kernels_child():
    assert parents(kernel("long", 0, 10), kernel("short", 2, 1)) == {}


@pytest.mark.parametrize("correlation", [7, "7", 2**64 - 1, "0xabc"])
def test_gpu_work_belongs_to_the_call_with_its_correlation(correlation):
    trace = open_events(
        [
            *(operator("mm", 10, 5), launch(11, 1, correlation)),
            kernel("early", 9, 1, correlation=correlation),
            complete("gpu_memcpy", "copy", 30, 1, STREAM, correlation=correlation),
            kernel("stranger", 40, 1, correlation=2**64 - 2),
            complete("gpu_user_annotation", "note", 9, 30, STREAM, correlation=correlation),
        ]
    )
    assert links(trace, "launch") == {"early": CALL, "copy": CALL}
    assert links(trace, "parent") == {"early": "mm", "copy": "mm", CALL: "mm"}


def test_a_repeated_correlation_means_the_last_call_before_the_kernel():
    events = []
    for i in range(5):
        events += [operator(f"op{i}", 10 * i, 3), launch(10 * i + 1, 1, 7)]
        events.append(kernel(f"k{i}", 10 * i + 5, 1, correlation=7))
    found = parents(*events)
    assert [found[f"k{i}"] for i in range(5)] == [f"op{i}" for i in range(5)]


@pytest.mark.parametrize("category", ["ac2g", "async_cpu_to_gpu", "async"])
def test_without_a_correlation_the_launch_flow_links(category):
    trace = open_events(
        [
            *(operator("mm", 0, 5), complete("cuda_runtime", "hipLaunchKernel", 1, 1)),
            *(kernel("k", 10, 1), kernel("unlinked", 20, 1)),
            *(flow("f", category, 4, 10, STREAM), flow("s", category, 4, 1)),
        ]
    )
    assert links(trace, "launch") == {"k": "hipLaunchKernel"}
    assert links(trace, "parent")["k"] == "mm"


def test_a_launch_flow_that_ends_on_an_operator_does_not_make_it_its_own_parent():
    arrow = flow("s", "ac2g", 4, 1), flow("f", "ac2g", 4, 4)
    assert parents(operator("mm", 0, 5), launch(1, 1, 4), kernel("k", 9, 1), *arrow) == {CALL: "mm"}


@pytest.mark.parametrize("key", ["External id", "external id"])
def test_external_id_is_the_fallback(key):
    assert parents(
        *(operator("right", 0, 5, **external(1)), operator("named", 6, 1, **external(2))),
        launch(1, 1, 50),
        kernel("launched", 10, 1, correlation=50, **external(2, key)),
        kernel("orphan", 12, 1, correlation=51, **external(2, key)),
    ) == {CALL: "right", "launched": "right", "orphan": "named"}


def test_an_external_id_that_repeats_the_correlation_names_no_operator():
    orphan = kernel("k", 10, 1, correlation=2, **external(2))
    assert parents(operator("wrong", 0, 5, **external(2)), orphan) == {}


def test_an_id_of_zero_links_nothing():
    events = operator("a", 0, 5, **external(0)), launch(1, 1, 0)
    assert parents(*events, kernel("k", 9, 1, correlation=0, **external(0))) == {CALL: "a"}


def arrows(*events):
    found = all_events(open_events(events))
    return {(event["name"], target["name"]) for event in found for target in event["flows_out"]}


def test_flows_are_keyed_by_category_and_id():
    assert arrows(
        *(operator(name, 10 * i, 5) for i, name in enumerate("abcd")),
        *(flow("s", "fwdbwd", 1, 0), flow("s", "other", 1, 10)),
        *(flow("f", "other", 1, 20), flow("f", "fwdbwd", 1, 30)),
    ) == {("a", "d"), ("b", "c")}


def test_a_flow_runs_through_its_steps_and_its_id_can_be_used_again():
    points = [flow(phase, "x", 1, 10 * i) for i, phase in enumerate("stfsf")]
    slices = [operator(name, 10 * i, 5) for i, name in enumerate("abcde")]
    assert arrows(*slices, *reversed(points)) == {("a", "b"), ("b", "c"), ("d", "e")}


def test_a_flow_binds_to_the_slice_round_it_and_not_to_one_that_has_ended():
    trace = open_events(
        [
            *(operator("outer", 0, 10), operator("ended", 1, 2)),
            operator("backward", 20, 5, OTHER_THREAD),
            *(flow("s", "fwdbwd", 1, 6), flow("f", "fwdbwd", 1, 20, OTHER_THREAD)),
        ]
    )
    assert [event["name"] for event in by_name(trace)["backward"]["flows_in"]] == ["outer"]


def test_an_arrow_that_ends_on_no_slice_is_counted_and_a_lone_point_is_not():
    events = [operator("a", 0, 5), flow("s", "fwdbwd", 1, 0), flow("s", "fwdbwd", 2, 1)]
    assert open_events(events).warnings == []
    [warning] = open_events([*events, flow("f", "fwdbwd", 1, 6)]).warnings
    assert "1 flow arrow with an end that lies on no slice" in warning


@pytest.mark.usefixtures("either_reader")
@pytest.mark.filterwarnings("ignore:The C scanner")
@pytest.mark.parametrize("seed", range(5))
def test_flows_bind_as_brute_force_does(seed):
    chance = random.Random(seed)
    slices = [(start, chance.randrange(25)) for start in sorted(chance.sample(range(100), 20))]
    times = [(chance.randrange(120), chance.randrange(120)) for _ in range(30)]

    def holder(time):
        return next((str(s) for s, length in reversed(slices) if s <= time <= s + length), None)

    assert arrows(
        *(operator(str(start), start, length) for start, length in slices),
        *(
            flow(ph, "x", i, ts)
            for i, pair in enumerate(times)
            for ph, ts in zip("sf", pair, strict=True)
        ),
    ) == {(holder(a), holder(b)) for a, b in times if holder(a) and holder(b)}
