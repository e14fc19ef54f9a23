import numpy as np
import pytest

from tb_plugin.sampler.interval_set import IntervalSet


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
