"""The sampler's invariants, through `Trace.window`, against clipping every slice to every pixel."""

import random
from collections import Counter, defaultdict
from itertools import pairwise, product
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builder import STREAM, complete, counter, kernel, operator
from tests.reading import all_events, extensions, open_events

CATEGORIES = ["cpu_op", "user_annotation", "python_function", "kernel"]
durations_ns = st.integers(0, 6) | st.integers(0, 300)
slice_lists = st.lists(
    st.tuples(st.sampled_from(CATEGORIES), st.integers(0, 300), durations_ns),
    min_size=1,
    max_size=50,
)
windows = st.tuples(st.integers(-40, 400), st.integers(1, 700), st.integers(1, 40))


def open_slices(slices):
    return open_events(
        [
            complete(category, str(i), start_ns / 1000, duration_ns / 1000)
            for i, (category, start_ns, duration_ns) in enumerate(slices)
        ]
    )


def lanes_of(trace):
    lanes = defaultdict(list)
    for event in all_events(trace):
        lanes[event["track"], event["lane"]].append(
            (event["id"], event["start_ns"], event["start_ns"] + event["duration_ns"])
        )
    return lanes


def rows(columns, *names):
    return list(zip(*[list(columns[name]) for name in names], strict=True))


def edges_of(start_ns, span_ns, pixels):
    pixels = min(pixels, span_ns)
    return [start_ns + pixel * span_ns // pixels for pixel in range(pixels + 1)]


def touching(slices, left, right):
    return [(i, a, b) for i, a, b in slices if left <= a < right or a < left < b]


def check_window(trace, lanes, start_ns, span_ns, pixels):
    reply = trace.window(start_ns, start_ns + span_ns, pixels)
    edges = edges_of(start_ns, span_ns, pixels)
    pixel_ns = max(right - left for left, right in pairwise(edges))
    sampled = {(lane["track"], lane["lane"]): lane for lane in reply["lanes"]}
    assert sampled.keys() == {key for key in lanes if touching(lanes[key], edges[0], edges[-1])}
    for key, lane in sampled.items():
        seen = touching(lanes[key], edges[0], edges[-1])
        wide = [(i, a, b - a) for i, a, b in seen if b - a >= pixel_ns]
        assert rows(lane["slices"], "id", "start_ns", "duration_ns") == wide
        assert len(wide) <= pixels + 1

        narrow, expected = [(i, a, b) for i, a, b in seen if b - a < pixel_ns], []
        longest_ids = iter(lane["buckets"]["longest_id"])
        for pixel, (left, right) in enumerate(pairwise(edges)):
            if here := touching(narrow, left, right):
                started = sum(a >= left for _, a, _ in here)
                busy_ns = sum(min(b, right) - max(a, left) for _, a, b in here)
                longest_ns = max(b - a for _, a, b in here)
                expected.append((pixel, started, busy_ns, longest_ns))
                assert next(longest_ids) in [i for i, a, b in here if b - a == longest_ns]
        assert rows(lane["buckets"], "pixel", "count", "busy_ns", "longest_ns") == expected


def test_a_window_by_hand():
    durations = {0: 1, 2: 3, 8: 4, 15: 20, 39: 0}
    trace = open_events([operator(f"at {ts}", ts, dur) for ts, dur in durations.items()])
    reply = trace.window(0, 40_000, 4)
    [lane] = reply["lanes"]
    assert rows(lane["slices"], "start_ns", "duration_ns") == [(15_000, 20_000)]
    assert rows(lane["buckets"], "pixel", "count", "busy_ns", "longest_ns") == [
        (0, 3, 6000, 4000),
        (1, 0, 2000, 4000),
        (3, 1, 0, 0),
    ]
    names = [reply["labels"][label]["name"] for label in lane["buckets"]["label"]]
    assert names == ["at 8", "at 8", "at 39"]


@given(slice_lists, st.lists(windows, min_size=1, max_size=5))
def test_every_pixel_equals_brute_force_in_c_and_in_python(slices, zooms):
    trace = open_slices(slices)
    lanes = lanes_of(trace)
    for native, zoom in product((True, False), zooms):
        with extensions(native):
            check_window(trace, lanes, *zoom)


def test_dense_lanes_equal_brute_force_at_every_zoom():
    rng = random.Random(1)
    trace = open_slices(
        [("cpu_op", rng.randrange(10**6), int(rng.paretovariate(0.7) * 20)) for _ in range(1500)]
    )
    lanes = lanes_of(trace)
    for level in range(22):
        check_window(trace, lanes, rng.randrange(10**6) - 2**level // 2, 2**level + level, 13)


@settings(max_examples=50)
@given(slice_lists)
def test_lanes_are_disjoint_and_hold_every_slice(slices):
    trace = open_slices(slices)
    kept = {
        int(event["name"]): (event["start_ns"] + trace.origin_ns, event["duration_ns"])
        for event in all_events(trace)
    }
    assert kept == {i: (start, duration) for i, (_, start, duration) in enumerate(slices)}
    for lane in lanes_of(trace).values():
        assert all(end <= start for (_, _, end), (_, start, _) in pairwise(lane))


def totals(reply):
    buckets = [lane["buckets"] for lane in reply["lanes"]]
    wide = [duration for lane in reply["lanes"] for duration in lane["slices"]["duration_ns"]]
    return (
        len(wide) + sum(sum(each["count"]) for each in buckets),
        sum(wide) + sum(sum(each["busy_ns"]) for each in buckets),
        max([*wide, *(longest for each in buckets for longest in each["longest_ns"])]),
    )


@settings(max_examples=50)
@given(slice_lists, st.integers(1, 700))
def test_totals_add_up_and_the_longest_slice_is_present(slices, pixels):
    trace = open_slices(slices)
    durations = [duration for _, _, duration in slices]
    reply = trace.window(0, trace.duration_ns + 1, pixels)
    assert totals(reply) == (len(slices), sum(durations), max(durations))


@settings(max_examples=50)
@given(slice_lists, st.integers(0, 6), st.integers(-1, 3))
def test_adjacent_power_of_two_windows_compose(slices, level, tile):
    trace, pixels = open_slices(slices), 8
    span_ns = pixels << level

    def cells(first_tile, tiles):
        reply = trace.window(first_tile * span_ns, (first_tile + tiles) * span_ns, tiles * pixels)
        found = set()
        for lane in reply["lanes"]:
            key = lane["track"], lane["lane"]
            found.update((*key, event_id) for event_id in lane["slices"]["id"])
            for pixel, *rest in rows(lane["buckets"], "pixel", "count", "busy_ns", "longest_ns"):
                found.add((*key, first_tile * pixels + pixel, *rest))
        return found

    assert cells(tile, 1) | cells(tile + 1, 1) == cells(tile, 2)


def test_the_reply_is_bounded_by_pixels_whatever_the_number_of_slices():
    trace = open_events([kernel("k", 4 * i, 1) for i in range(20_000)])
    [lane] = trace.window(0, 80_000_000, 100)["lanes"]
    assert len(lane["slices"]["id"]) == 0
    assert Counter(rows(lane["buckets"], "count", "busy_ns")) == {(200, 200_000): 100}


def test_the_widest_window_allowed_does_not_overflow():
    trace = open_events([operator("a", 0, 5), kernel("k", 7, 2, STREAM)])
    assert totals(trace.window(-(2**62) + 1, 2**62 - 1, 16_383)) == (2, 7000, 5000)


readings = st.lists(st.tuples(st.integers(0, 300), st.integers(-9, 9)), min_size=1, max_size=40)


@given(readings, readings, windows)
def test_counters_equal_brute_force(first, second, zoom):
    series = {"a": first, "b": second}
    trace = open_events(
        [counter(name, ns / 1000, value=value) for name in series for ns, value in series[name]]
    )
    start_ns, span_ns, pixels = zoom
    reply = trace.window(start_ns, start_ns + span_ns, pixels)
    edges = [trace.origin_ns + edge for edge in edges_of(*zoom)]
    for track, sampled in zip(trace.tracks(), reply["counters"], strict=True):
        in_order = sorted(series[track["name"]], key=lambda reading: reading[0])
        earlier = [value for ns, value in in_order if ns < edges[0]]
        assert sampled["before"] == (earlier[-1] if earlier else None)
        assert rows(sampled, "pixel", "min", "max", "last") == [
            (pixel, min(here), max(here), here[-1])
            for pixel, (left, right) in enumerate(pairwise(edges))
            if (here := [value for ns, value in in_order if left <= ns < right])
        ]


@settings(max_examples=50)
@given(slice_lists, windows)
def test_lanes_that_are_shared_among_threads_equal_brute_force(slices, zoom):
    trace = open_slices(slices)
    with (
        patch("tb_plugin.sampler.slices.THREADS_FROM_SLICES", 0),
        patch("tb_plugin.sampler.blocks.usable_cores", lambda: 3),
    ):
        check_window(trace, lanes_of(trace), *zoom)
