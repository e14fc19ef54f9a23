import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_plugin.sampler.interval_set import IntervalSet
from tests.reading import extensions

SPANS = st.lists(st.tuples(st.integers(-20, 20), st.integers(-1, 9)), max_size=8)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("stride", [1, 9])
def test_an_interval_holds_its_start_and_not_its_end(direction, stride):
    """Many times in ascending order take a quicker way."""
    intervals = IntervalSet.union(np.array([3, 9, 27]), np.array([5, 18, 99]))
    times = np.arange(0, 30, stride).repeat(2)[::direction]
    expected = [3 <= time < 5 or 9 <= time < 18 or time >= 27 for time in times.tolist()]
    assert intervals.holds(times).tolist() == expected
    assert not IntervalSet.merge().holds(times).any()


def test_the_part_inside_one_window_covers_the_moments_that_both_do():
    for seed in range(200):
        random = np.random.default_rng(seed)
        start_ns = random.integers(0, 30, seed % 7)
        whole = IntervalSet.union(start_ns, start_ns + random.integers(0, 6, len(start_ns)))
        window = IntervalSet.between(*np.sort(random.integers(-2, 38, 2)))
        moments = np.arange(-3, 40)
        both = moments[whole.holds(moments) & window.holds(moments)]
        found, expected = whole.inside(window), IntervalSet.union(both, both + 1)
        assert found.start_ns.tolist() == expected.start_ns.tolist()
        assert found.end_ns.tolist() == expected.end_ns.tolist()


@pytest.mark.parametrize("native", [True, False], ids=["c", "python"])
@given(first=SPANS, second=SPANS, is_ordered=st.booleans())
def test_sets_of_intervals_equal_sets_of_their_moments(native, first, second, is_ordered):
    def union(spans):
        start, length = np.array(sorted(spans) if is_ordered else spans, np.int64).reshape(-1, 2).T
        return IntervalSet.union(start, start + length)

    def moments(intervals):
        assert (intervals.length_ns > 0).all()
        assert (intervals.start_ns[1:] > intervals.end_ns[:-1]).all()
        return {
            at
            for edges in zip(intervals.start_ns, intervals.end_ns, strict=True)
            for at in range(*edges)
        }

    a, b = ({at + n for at, length in spans for n in range(length)} for spans in (first, second))
    with extensions(native):
        of_a, of_b = union(first), union(second)
        assert (moments(of_a), moments(of_b)) == (a, b)
        assert moments(IntervalSet.merge(of_a, of_b)) == a | b
        assert [moments(part) for part in of_a.split_by(of_b)] == [a & b, a - b]
