import networkx as nx
import numpy as np
import pytest

from tb_plugin.sampler.dag import longest_paths, order_edges, path_to


@pytest.fixture(params=["c", "python"], autouse=True)
def _engine(request, monkeypatch):
    monkeypatch.setenv("TBTRACE_NO_EXTENSIONS", str(int(request.param == "python")))


def random_graph(seed, has_cycles):
    """Firm edges run forwards in a hidden order. With cycles, the others run either way."""
    random = np.random.default_rng(seed)
    nodes = int(random.integers(2, 25))
    ends = random.integers(0, nodes, (2, int(random.integers(1, 60))))
    is_firm = random.random(ends.shape[1]) < 0.5
    ends = np.where(is_firm | (not has_cycles), np.sort(ends, axis=0), ends)
    is_kept = ends[0] != ends[1]
    source, target = random.permutation(nodes)[ends[:, is_kept]]
    return nodes, source, target, is_firm[is_kept], random.integers(-9, 10, len(source))


@pytest.mark.parametrize("has_cycles", [False, True])
def test_longest_paths_equal_relaxing_until_nothing_changes(has_cycles):
    for seed in range(150):
        nodes, source, target, is_firm, cost = random_graph(seed, has_cycles)
        order = order_edges(source, target, is_firm, nodes)
        assert set(np.flatnonzero(is_firm | (not has_cycles))) <= set(order)
        assert nx.is_directed_acyclic_graph(nx.DiGraph(list(np.c_[source, target][order].tolist())))
        initial = np.random.default_rng(seed).integers(-20, 5, nodes)
        is_used = np.random.default_rng(seed).random(len(source)) < 0.8
        expected, used = initial.copy(), order[is_used[order]]
        for _ in range(nodes):
            np.maximum.at(expected, target[used], expected[source[used]] + cost[used])
        length, via = longest_paths(order, is_used, source, target, cost, initial)
        assert length.tolist() == expected.tolist()
        for node, edge in enumerate(via.tolist()):
            reached = initial[node] if edge < 0 else length[source[edge]] + cost[edge]
            assert length[node] == reached
            path = path_to(node, via, source)
            visited = [*source[path], node]
            assert target[path].tolist() == visited[1:]
            assert initial[visited[0]] + cost[path].sum() == length[node]


def test_a_cycle_of_firm_edges_is_refused():
    with pytest.raises(ValueError, match="cycle"):
        order_edges(np.array([0, 1]), np.array([1, 0]), np.ones(2, bool), 2)
