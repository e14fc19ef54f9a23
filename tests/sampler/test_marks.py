import numpy as np
import pytest

from tb_plugin.sampler.marks import climb_marked, find_marked, rank_codes


@pytest.fixture(params=["c", "python"], autouse=True)
def _engine(request, monkeypatch):
    monkeypatch.setenv("TBTRACE_NO_EXTENSIONS", str(int(request.param == "python")))


def test_marked_codes_are_found():
    for seed in range(50):
        random = np.random.default_rng(seed)
        table = random.choice(np.array([0, 0, 1, -128], np.int8), 9)
        codes = random.integers(0, 9, seed)
        assert find_marked(codes, table).tolist() == [i for i, c in enumerate(codes) if table[c]]


def test_a_climb_equals_following_each_rows_parents():
    for seed in range(100):
        random = np.random.default_rng(seed)
        parent, code = random.integers(-1, 20, 20), random.integers(0, 8, 20)  # with cycles
        table = random.choice(np.array([0, 0, 0, 1, 2, 3, -128], np.int8), 8)
        rows, levels, expected = random.integers(-1, 20, seed % 30), seed % 7, []
        for start in rows.tolist():
            row, top, met = start, start, 0
            for _ in range(levels):
                if row < 0 or met < 0:
                    break
                mark = int(table[code[row]])
                top = row if mark < 0 or mark & 1 else top
                row, met = parent[row], met | mark
            expected.append((top, met))
        assert [*zip(*climb_marked(rows, parent, code, table, 1, levels), strict=True)] == expected


def test_ranks_equal_those_of_a_sort():
    for seed in range(100):
        random = np.random.default_rng(seed)
        codes = random.integers(0, seed + 1, random.integers(0, 200))
        distinct, rank = np.unique(codes, return_inverse=True)
        found = rank_codes(codes, seed + 1)
        assert [each.tolist() for each in found] == [rank.tolist(), distinct.tolist()]


@pytest.mark.parametrize(
    "call",
    [
        lambda: find_marked(np.array([2]), np.ones(2, np.int8)),
        lambda: rank_codes(np.array([2]), 2),
        lambda: climb_marked(*np.array([[0], [1], [0]]), np.ones(1, np.int8), 1, 2),
        lambda: climb_marked(*np.array([[0], [-1], [1]]), np.ones(1, np.int8), 1, 2),
    ],
)
def test_what_lies_outside_its_table_is_refused(call):
    with pytest.raises(IndexError):
        call()
