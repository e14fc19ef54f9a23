import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_plugin.sampler.arrays import NO_ROW, argmax_by, sum_by
from tb_plugin.sampler.segments import count_edges
from tests.reading import extensions


@pytest.mark.parametrize("native", [True, False], ids=["c", "python"])
@pytest.mark.parametrize("groups", [1, 7, 1500])
def test_sums_and_first_maxima_equal_those_of_each_group_alone(native, groups):
    random = np.random.default_rng(groups)
    group, values = random.integers(0, groups, 2000, np.int32), random.integers(-5, 5, 2000) << 33
    with extensions(native):
        sums, best = sum_by(group, values, groups + 1), argmax_by(group, values, groups + 1)
    members = [np.flatnonzero(group == each) for each in range(groups + 1)]
    assert sums.tolist() == [values[rows].sum() for rows in members]
    assert best.tolist() == [
        rows[values[rows].argmax()] if len(rows) else NO_ROW for rows in members
    ]


def test_a_group_out_of_range_is_treated_as_numpy_treats_it():
    group, ones = np.full(2000, 2, np.int32), np.ones(2000, np.int64)
    assert sum_by(group, ones, 2).tolist() == [0, 0, 2000]
    with pytest.raises(IndexError):
        argmax_by(group, ones, 2)
    with pytest.raises(ValueError, match="negative"):
        sum_by(-group, ones, 2)


@given(st.lists(st.integers(-9, 9)), st.lists(st.integers(-10, 10)), st.booleans())
def test_edges_are_counted_up_to_each_value(edges, values, native):
    with extensions(native):
        found = count_edges(np.array(sorted(edges), np.int64), np.array(values, np.int64))
    assert found.tolist() == [sum(edge <= value for edge in edges) for value in values]
