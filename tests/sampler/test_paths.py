import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_plugin.sampler.arrays import NO_ROW
from tb_plugin.sampler.paths import merge_paths
from tests.reading import extensions

both_ways = pytest.mark.parametrize("native", [True, False], ids=["c", "python"])


def labels_up_from(node, parent, label):
    return () if node == NO_ROW else (label[node], *labels_up_from(parent[node], parent, label))


@both_ways
@given(seed=st.integers(0, 10**6), nodes=st.integers(0, 150))
def test_nodes_merge_where_their_whole_paths_are_equal(native, seed, nodes):
    random = np.random.default_rng(seed)
    order, parent = random.permutation(nodes), np.empty(nodes, np.int64)
    parent[order] = [random.choice([NO_ROW, *order[:at]]) for at in range(nodes)]
    label = random.integers(0, 3, nodes)
    with extensions(native):
        paths = merge_paths(parent, label)
    expected = [labels_up_from(node, parent, label) for node in range(nodes)]
    assert [labels_up_from(p, paths.forest.parent, paths.label) for p in paths.of_node] == expected
    assert len(paths.label) == len(set(expected))
    assert (paths.forest.parent < np.arange(len(paths.label))).all()


@both_ways
def test_a_long_chain_needs_no_recursion(native):
    parent = np.append(np.arange(1, 20_000), NO_ROW)
    with extensions(native):
        paths = merge_paths(parent, np.zeros(20_000, np.int64))
    assert paths.of_node.tolist() == list(range(19_999, -1, -1))
