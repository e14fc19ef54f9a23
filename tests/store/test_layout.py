from tests.builder import annotation, complete, kernel, launch, operator
from tests.reading import by_name, open_events


def lanes(*events):
    return {name: event["lane"] for name, event in by_name(open_events(events)).items()}


def test_children_lie_below_their_parents():
    events = operator("outer", 0, 10), operator("inner", 1, 4), launch(2, 1, 5)
    expected = {"outer": 0, "inner": 1, "cudaLaunchKernel": 2, "next": 0}
    assert lanes(*events, operator("next", 10, 5)) == expected


def test_kernels_that_overlap_take_another_lane_and_give_it_back():
    events = kernel("a", 0, 10), kernel("b", 5, 10), kernel("c", 10, 1)
    assert lanes(*events) == {"a": 0, "b": 1, "c": 0}


def test_annotations_operators_and_python_frames_are_laid_out_apart():
    frame = complete("python_function", "frame", 3, 10)
    trace = open_events([operator("op", 0, 10), annotation("note", 5, 10), frame])
    places = {name: (event["track"], event["lane"]) for name, event in by_name(trace).items()}
    assert places == {"note": (0, 0), "op": (0, 1), "frame": (1, 0)}
    tracks = [(track["type"], track["main_lane"]) for track in trace.tracks()]
    assert tracks == [("slices", 1), ("python", 0)]
