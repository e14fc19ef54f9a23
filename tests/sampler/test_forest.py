from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_plugin.sampler import blocks
from tb_plugin.sampler.forest import Forest, find_positions
from tests.reading import extensions


@st.composite
def forests(draw):
    """Parents in any order of positions, and a small number for each node."""
    count = draw(st.integers(0, 25))
    earlier = [
        draw(st.integers(max(-1, node - 3), node - 1) | st.just(-1)) for node in range(count)
    ]
    position = [*draw(st.permutations(range(count))), -1]
    parent = np.empty(count, np.int32)
    for node, above in enumerate(earlier):
        parent[position[node]] = position[above]
    values = draw(st.lists(st.integers(0, 3), min_size=count, max_size=count))
    return parent, np.array(values, np.int64)


def path_up(parent, node):
    return [] if node == -1 else [node, *path_up(parent, parent[node])]


@mock.patch.object(blocks, "BLOCK_ROWS", 4)
@given(forests(), st.booleans())
def test_every_answer_equals_a_walk_up_from_each_node(case, is_in_c):
    parent, values = case
    forest, nodes = Forest(parent), range(len(parent))
    with extensions(is_in_c):
        assert forest.size.sum() == sum(len(path_up(parent, node)) for node in nodes)
        subtree_sums, is_outermost = forest.subtree_sums(values), forest.is_outermost(values)
    paths = [path_up(parent, node) for node in nodes]
    assert forest.child_sums(values).tolist() == [values[parent == node].sum() for node in nodes]
    assert forest.path_sums(values).tolist() == [values[path].sum() for path in paths]
    assert subtree_sums.tolist() == [
        sum(values[path[0]] for path in paths if node in path) for node in nodes
    ]
    assert forest.nearest(values == 0).tolist() == [
        next((node for node in path if values[node] == 0), -1) for path in paths
    ]
    assert is_outermost.tolist() == [values[path[0]] not in values[path[1:]] for path in paths]
    assert forest.preorder.tolist() == sorted(nodes, key=lambda node: paths[node][::-1])


def test_a_negative_key_is_an_error():
    with pytest.raises(ValueError, match=r"key|negative"):
        Forest(np.array([-1, 0])).is_outermost(np.array([0, -1]))


@given(st.sets(st.integers(0, 60)), st.lists(st.integers(-1, 62)), st.booleans())
def test_positions_are_those_of_a_search_from_the_start(rows, wanted, is_in_c):
    rows = sorted(rows)
    with extensions(is_in_c):
        found = find_positions(np.array(rows, np.int32), np.array(wanted, np.int64))
    assert found.tolist() == [rows.index(row) if row in rows else -1 for row in wanted]
