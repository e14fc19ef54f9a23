import random

import pytest

import tb_plugin
from tb_plugin.sampler import blocks
from tests.builder import annotation, complete, frame, kernel, launch, operator, write_trace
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


@pytest.mark.parametrize("block_rows", [1, 7, 64])
def test_the_size_of_blocks_changes_no_byte_of_the_index(block_rows, tmp_path, monkeypatch):
    chance, events = random.Random(block_rows), []
    for number in range(1, 60):
        ts, dur = chance.randrange(500), chance.randint(2, 50)
        events += [operator(f"op{number % 5}", ts, dur), launch(ts + 1, 1, number)]
        events += [kernel("k", ts + 9, dur, correlation=number), frame("f", ts, dur + 1)]
    path = write_trace(tmp_path / "trace.json", events)

    def index_in(folder):
        tb_plugin.open_trace(path, cache_dir=folder)
        return next(folder.glob("*.index")).read_bytes()

    whole = index_in(tmp_path / "whole")
    monkeypatch.setattr(blocks, "BLOCK_ROWS", block_rows)
    assert index_in(tmp_path / "in blocks") == whole
