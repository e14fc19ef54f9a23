import numpy as np
import pytest

from tb_plugin.sampler.blocks import gather, mark_used
from tb_plugin.sampler.take import put, take

TYPES = [bool, np.uint8, np.int16, np.int32, np.int64, np.float64]


@pytest.mark.parametrize("row_type", [np.uint8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("count", [0, 5, 3000, 600_000])
def test_gathering_equals_indexing(row_type, count):
    random = np.random.default_rng(count)
    rows = random.integers(0 if row_type is np.uint8 else -200, 200, count).astype(row_type)
    for dtype in TYPES:
        values = random.integers(0, 3, 400).astype(dtype)
        for column, chosen in ((values[:200], rows), (values[::2], rows[::-1])):
            found = gather(column, chosen)
            assert found.dtype == dtype
            assert np.array_equal(found, column[chosen])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("count", [5, 3000])
def test_putting_equals_assigning(dtype, count):
    random = np.random.default_rng(count)
    rows, values = random.permutation(count + 9)[:count] - 9, random.integers(0, 3, count)
    column, expected = np.ones((2, count + 9), dtype)
    put(column, rows.astype(np.int32), values)
    expected[rows] = values
    assert np.array_equal(column, expected)


@pytest.mark.parametrize(("length", "row"), [(3, 3), (3, -4), (0, 0), (0, -1), (3, -(2**63))])
def test_a_row_outside_the_column_is_an_error(length, row):
    with pytest.raises(IndexError):
        take(np.zeros(length), np.full(3000, row))
    with pytest.raises(IndexError):
        put(np.zeros(length), np.full(3000, row), np.zeros(3000))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_numbers_in_use_are_marked(dtype):
    assert mark_used(np.array([3, 0, 3], dtype), 5).tolist() == [True, False, False, True, False]
    with pytest.raises(IndexError):
        mark_used(np.array([5], dtype), 5)
