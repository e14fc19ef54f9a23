import numpy as np
import pytest

from tb_plugin.sampler.arrays import NO_ROW
from tb_plugin.sampler.tree_totals import Loads, Nodes, total_trees
from tests.reading import extensions


def test_a_label_within_itself_counts_once():
    nodes = Nodes(*np.array([[NO_ROW, 0, 1], [0, 1, 0], [0, 1, 0], [10, 6, 7]]))
    totals = total_trees(nodes, 3, Loads(np.array([2, 1, NO_ROW]), np.array([[20], [3], [99]])))
    assert totals.below.tolist() == [[6, 23], [7, 23], [0, 20]]
    assert totals.sums.tolist() == [[2, 11, 10, 23], [1, 0, 6, 23], [0, 0, 0, 0]]
    assert totals.largest.tolist() == [0, 1, NO_ROW]


@pytest.mark.parametrize("seed", range(40))
def test_c_equals_numpy(seed):
    random = np.random.default_rng(seed)
    count, loads, width = seed * 3, seed % 7 * 10, seed % 4
    order, parent = random.permutation(count), np.empty(count, np.int64)
    parent[order] = [random.choice([NO_ROW, *order[:at][-3:]]) for at in range(count)]
    nodes = Nodes(parent, *random.integers(0, 4, (3, count)))
    hung = Loads(random.integers(NO_ROW, count, loads), random.integers(0, 3, (loads, width)))
    found = []
    for native in (True, False):
        with extensions(native):
            found.append([column.tolist() for column in total_trees(nodes, 5, hung)])
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("parent", "label", "group", "node"),
    [(1, 0, 0, 0), (2, 0, 0, 0), (0, -1, 0, 0), (0, 0, -1, 0), (0, 0, 1, 0), (0, 0, 0, 2)],
)
def test_c_refuses_a_loop_and_any_index_out_of_range(parent, label, group, node):
    nodes = Nodes(*np.array([[NO_ROW, parent], [0, label], [0, group], [1, 1]]))
    with extensions(True), pytest.raises(ValueError, match="out of range"):
        total_trees(nodes, 1, Loads(np.array([node]), np.array([[1]])))
