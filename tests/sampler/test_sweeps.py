from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_plugin.sampler.arrays import NO_ROW, prefix_sums
from tb_plugin.sampler.grid import Grid
from tb_plugin.sampler.ordering import order_intervals, partition
from tb_plugin.sampler.pyramid import Pyramid
from tb_plugin.sampler.slices import SliceLanes
from tb_plugin.sampler.sweeps import Intervals, Role, find_parents, pack_lanes
from tests.reading import extensions

both_ways = pytest.mark.parametrize("native", [True, False], ids=["c", "python"])
# Group, start, duration and role. The ranges are small, so that ties are common.
row_lists = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-5, 30), st.integers(0, 25), st.integers(0, 2)),
    max_size=60,
)


def ordered(rows):
    rows = sorted(rows, key=lambda row: (row[0], row[1], -row[2]))
    group, start, duration, role = np.array(rows, np.int64).reshape(-1, 4).T
    return Intervals(group, start, duration), role


@both_ways
@given(rows=row_lists)
def test_intervals_are_ordered_by_group_and_start_with_the_longest_first(native, rows):
    keys = [(group, start, -duration, tiebreak) for group, start, duration, tiebreak in rows]
    with extensions(native):
        order = order_intervals(*np.array(rows, np.int64).reshape(-1, 4).T)
    assert order.tolist() == sorted(range(len(rows)), key=keys.__getitem__)


@pytest.mark.parametrize("runs", [1, 2, 7, 100, 5000])
def test_runs_in_time_order_are_merged(runs):
    chance = np.random.default_rng(runs)
    start = np.concatenate(
        [np.sort(run) for run in np.array_split(chance.integers(0, 3000, 5000), runs)]
    )
    group, duration, tiebreak = chance.integers(0, 2, (3, 5000))
    expected = np.lexsort((tiebreak, -duration, start, group))
    assert (order_intervals(group, start, duration, tiebreak) == expected).all()


@both_ways
@given(groups=st.lists(st.sampled_from([0, 1, 2, 5, 65_536]), max_size=30))
def test_a_partition_keeps_the_order_within_each_group(native, groups):
    with extensions(native):
        order, offsets = partition(np.array(groups, np.int32))
    assert len(offsets) == max(groups, default=-1) + 2
    for group in set(groups):
        rows = [row for row, its in enumerate(groups) if its == group]
        assert order[offsets[group] : offsets[group + 1]].tolist() == rows


@both_ways
@given(rows=row_lists, slack=st.integers(0, 2))
def test_the_parent_is_the_last_container_that_holds_a_row(native, rows, slack):
    intervals, role = ordered(rows)
    group, start, end = intervals.lists()

    def holds(outer, row):
        return (
            role[outer] == Role.CONTAINER
            and role[row] != Role.IGNORED
            and group[outer] == group[row]
            and start[row] < end[outer]
            and end[row] <= end[outer] + slack
        )

    expected = [
        max((outer for outer in range(row) if holds(outer, row)), default=NO_ROW)
        for row in range(len(rows))
    ]
    with extensions(native):
        assert find_parents(intervals, role, slack).tolist() == expected


@both_ways
@given(rows=row_lists)
def test_a_row_takes_the_first_free_lane_below_its_parent(native, rows):
    intervals, role = ordered(rows)
    group, start, end = intervals.lists()
    parent = find_parents(intervals, role)
    expected = []
    for row in range(len(rows)):
        of_other_groups = [expected[i] for i in range(row) if group[i] != group[row]]
        above = max(of_other_groups, default=-1) if parent[row] == NO_ROW else expected[parent[row]]
        busy = {expected[i] for i in range(row) if end[i] > start[row]}
        expected.append(min(set(range(above + 1, above + row + 2)) - busy))
    with extensions(native):
        assert pack_lanes(intervals, role, np.zeros(len(rows), np.uint8)).tolist() == expected


@both_ways
@given(rows=row_lists, seed=st.integers(0, 99))
def test_each_layer_is_packed_as_a_group_of_its_own(native, rows, seed):
    intervals, role = ordered(rows)
    layer = np.random.default_rng(seed).choice([0, 2, 7], len(rows))
    order = np.lexsort((layer, intervals.group))
    group = 8 * intervals.group + layer
    apart = Intervals(group[order], intervals.start[order], intervals.duration[order])
    expected = pack_lanes(apart, role[order], np.zeros_like(layer))
    with extensions(native):
        assert pack_lanes(intervals, role, layer)[order].tolist() == expected.tolist()


@both_ways
@pytest.mark.parametrize("is_nested", [True, False], ids=["nested", "staggered"])
def test_100_000_slices_open_at_once_get_a_lane_each(native, is_nested):
    start = np.arange(100_000)
    duration = 300_000 - 2 * start * is_nested
    intervals = Intervals(np.zeros_like(start), start, duration)
    with extensions(native):
        parent = find_parents(intervals, role := np.full(len(start), Role.CONTAINER))
        lane = pack_lanes(intervals, role, np.zeros_like(start))
    assert (parent == (start - 1 if is_nested else NO_ROW)).all()
    assert (lane == start).all()


@given(st.lists(st.integers(-50, 50), min_size=1, max_size=70))
def test_a_pyramid_finds_the_largest_of_every_range(values):
    first, stop = np.triu_indices(len(values) + 1, 1)
    rows = Pyramid.build(np.array(values)).argmax(first, stop)
    assert ((first <= rows) & (rows < stop)).all()
    largest = [max(values[a:b]) for a, b in zip(first, stop, strict=True)]
    assert [values[row] for row in rows] == largest


@both_ways
@pytest.mark.parametrize("pixels", [1, 2, 3, 128, 257, 1600])
@pytest.mark.parametrize("count", [0, 1, 2, 100, 20_000])
def test_each_edge_finds_the_first_time_that_is_not_before_it(native, pixels, count):
    times_ns = np.sort(np.random.default_rng(count).integers(0, 6000, count))
    for start_ns, end_ns in ((-50, 7000), (1000, 4000), (5, 9), (6000, 9000)):
        grid = Grid(start_ns, end_ns, pixels)
        with extensions(native):
            found = grid.first_rows(times_ns)
        assert found.tolist() == [(times_ns < edge).sum() for edge in grid.edges_ns]


@pytest.mark.parametrize("count", [1, 2, 3, 64, 1000, 4097])
def test_c_and_python_pick_the_same_row_among_equals(count):
    chance = np.random.default_rng(count)
    pyramid = Pyramid.build(values := chance.integers(-3, 40, count))
    first, last = np.sort(chance.integers(0, count, (2, 1000)), axis=0)
    found = []
    for native in (True, False):
        with extensions(native):
            found.append(pyramid.argmax(first, last + 1))
    assert (found[0] == found[1]).all()
    assert ((first <= found[0]) & (found[0] <= last)).all()
    largest = [values[low : high + 1].max() for low, high in zip(first, last, strict=True)]
    assert values[found[0]].tolist() == largest


@pytest.mark.parametrize("pixels", [1, 2, 17, 129, 1600])
@pytest.mark.parametrize("seed", range(4))
def test_both_ways_sample_lanes_alike(seed, pixels):
    chance, sizes = np.random.default_rng(seed), [5000, 0, 1, 40, 3000]
    steps = [(chance.pareto(1.2, (size, 2)) * 4).astype(np.int64) for size in sizes]
    start_ns = np.concatenate([each.cumsum()[::2] for each in steps])
    duration_ns = np.concatenate([each[:, 1] for each in steps])
    pyramid, busy_ns = Pyramid.build(duration_ns), prefix_sums(duration_ns)
    lanes = SliceLanes(prefix_sums(np.array(sizes)), start_ns, pyramid, busy_ns)
    for level, chosen in product(range(19), ([], [1], [4, 0, 1, 2, 3])):
        from_ns = int(chance.choice(start_ns)) - 2**level // 2
        grid, samples = Grid(from_ns, from_ns + 2**level + level, pixels), []
        for native in (True, False):
            with extensions(native):
                samples.append([column.tolist() for column in lanes.sample(chosen, grid)])
        assert samples[0] == samples[1]
