import json
import random

import networkx as nx
import pytest

import tb_plugin
from tests.execution_traces.programs import DIAMOND, Call, Tensor, group, write_both, write_et

A, B, C = Tensor(1, 11), Tensor(2, 12), Tensor(3, 13)


@pytest.fixture
def edges(tmp_path):
    def find(*calls):
        graph = tb_plugin.dependency_graph(write_both(tmp_path, calls))
        return {" > ".join(graph.nodes[end]["name"] for end in edge) for edge in graph.edges}

    return find


def path_of(graph):
    return [node for node, is_on in graph.nodes(data="on_longest_path") if is_on]


def test_the_graph_has_the_outermost_operators_with_durations_and_sizes(tmp_path):
    graph = tb_plugin.dependency_graph(write_both(tmp_path, DIAMOND))
    assert graph.graph == {"step": 7, "measure": "device"}
    assert sorted(graph.edges(data="bytes")) == [(4, 5, 8), (4, 7, 8), (5, 8, 16), (7, 8, 24)]
    assert graph.nodes[5] == {
        "name": "aten::left",
        "shapes": "[2]",
        "dtypes": "float",
        "host_total_us": 50,
        "device_total_us": 5,
        "on_longest_path": False,
    }
    assert path_of(graph) == [4, 7, 8]
    assert path_of(tb_plugin.dependency_graph(tmp_path, measure="host")) == [4, 5, 8]


def test_graphml_keeps_everything_even_with_a_control_character_in_a_name(tmp_path):
    graph = tb_plugin.dependency_graph(write_et(tmp_path / "et.json", [Call("<a\x01>", (), (A,))]))
    nx.write_graphml(graph, tmp_path / "out")
    read = nx.read_graphml(tmp_path / "out", node_type=int)
    assert read.nodes[3]["name"] == "<a\ufffd>"
    assert "host_total_us" not in read.nodes[3]


def test_a_write_through_a_view_reaches_readers_of_its_base(edges):
    view = Tensor(2, A.storage)
    assert edges(
        Call("make", (), (A,)),
        Call("view", (A,), (view,)),
        Call("fill", (view,), (), schema="fill(Tensor(a!)[] self, int[2] pad=[0, 0]) -> ()"),
        Call("read", (A,), (C,)),
    ) == {"make > view", "make > fill", "view > fill", "make > read", "fill > read"}


def test_an_address_that_comes_back_ties_nothing(edges):
    assert edges(
        Call("first", (), (A,)),
        Call("second", (), (Tensor(2, A.storage),)),
        Call("read", (A,), (C,)),
    ) == {"second > read"}


def test_a_collective_writes_its_first_argument_though_its_schema_does_not_say(edges):
    schema = "c10d::alltoall_base_(Tensor output, Tensor input) -> Work"
    inner = (group("nccl:all_to_all", reads=(B,)),)
    assert edges(
        Call("alltoall", (A, B), schema=schema, inner=inner), Call("a", (A,)), Call("b", (B,))
    ) == {"alltoall > a"}


def test_a_compiled_kernel_may_write_any_of_its_tensors(edges):
    compiled = group("CompiledFunction", group("triton", reads=(A, B)), reads=(A,))
    assert edges(Call("make", (), (A,)), compiled, Call("read", (B,))) == {
        "make > triton",
        "triton > read",
    }


def test_a_custom_function_counts_if_it_launches_work_itself(edges):
    custom = group("Flash", Call("empty", (), (B,)), reads=(A,))._replace(device_us=9)
    passing = group("autograd::engine::evaluate_function: Add", group("Add", reads=(B,)))
    assert edges(Call("make", (), (A,)), custom, passing, Call("read", (B,))) == {
        "make > Flash",
        "Flash > read",
    }


def test_sparse_tensors_tie_operators_and_empty_or_undefined_ones_do_not(edges):
    sparse, empty = Tensor(1, 0), Tensor(2, 12, (0,))
    undefined = Tensor(3, 0, (), "Tensor(nullptr (uninitialized))")
    made = Call("make", (), (sparse, empty, undefined))
    assert edges(made, Call("a", (sparse,)), Call("b", (empty, undefined))) == {"make > a"}


def test_an_observer_that_starts_and_stops_within_steps_leaves_them_apart(tmp_path):
    chain = [Call("aten::load", (), (A,)), Call("aten::use", (A,))]
    steps = [group(f"ProfilerStep#{n}", *chain) for n in "23"]
    et = write_et(tmp_path / "et.json", chain + steps)
    document = json.loads(et.read_text())
    document["nodes"] = [node for node in document["nodes"] if node["name"] != "ProfilerStep#3"]
    et.write_text(json.dumps(document))
    assert list(tb_plugin.dependency_graph(et).edges) == [(6, 7)]
    assert list(tb_plugin.dependency_graph(et, step=3).edges) == [(9, 10)]


def test_each_step_has_a_graph_of_its_own(tmp_path):
    chain = (Call("a", (B,), (A,)), Call("b", (A,), (B,)))
    steps = [group("ProfilerStep#1", chain[1])] + [group(f"ProfilerStep#{n}", *chain) for n in "23"]
    write_both(tmp_path, steps)
    assert list(tb_plugin.dependency_graph(tmp_path).edges) == [(6, 7)]  # the first whole one
    assert list(tb_plugin.dependency_graph(tmp_path, step=3).edges) == [(9, 10)]
    with pytest.raises(ValueError, match="step must be one of 1, 2, 3"):
        tb_plugin.dependency_graph(tmp_path, step=4)
    with pytest.raises(ValueError, match="measure must be host or count: there is no GPU work"):
        tb_plugin.dependency_graph(tmp_path, measure="device")


def random_program(chance):
    """Calls on an allocator that reuses few addresses, and who truly gave each call its data."""
    calls, edges, live, writer, returner = [], set(), [], {}, {}
    for node in range(3, 120):
        while len(live) > 5:
            live.pop(chance.randrange(len(live)))
        reads = chance.sample(live, min(len(live), chance.randint(0, 2)))
        edges |= {(by, node) for t in reads for by in (writer[t.storage], returner[t])}
        kind = chance.choice(["new", "view", "write"]) if reads else "new"
        free_id = min(set(range(1, 9)) - {t.id for t in live})
        free_storage = min(set(range(11, 19)) - {t.storage for t in live})
        storage = free_storage if kind == "new" else reads[0].storage
        result = reads[0] if kind == "write" else Tensor(free_id, storage)
        returner[result] = node
        if kind != "view":
            writer[storage] = node
        if kind != "write":
            live.append(result)
        schema = "w(Tensor(a!) self, Tensor other) -> Tensor(a!)" if kind == "write" else None
        calls.append(Call(kind, tuple(reads), (result,), chance.randint(1, 50), schema=schema))
    return calls, edges


@pytest.mark.parametrize("seed", range(10))
def test_random_programs_give_their_true_dependencies_and_longest_path(tmp_path, seed):
    calls, true_edges = random_program(random.Random(seed))
    graph = tb_plugin.dependency_graph(write_both(tmp_path, calls))
    assert set(graph.edges) == true_edges
    weighted = nx.DiGraph()
    for source, target in true_edges | {("start", node) for node in graph}:
        weighted.add_edge(source, target, weight=calls[target - 3].host_us)
    assert nx.is_path(graph, path := path_of(graph))
    assert sum(calls[node - 3].host_us for node in path) == nx.dag_longest_path_length(weighted)


def test_resnets_path_runs_from_its_input_through_every_layer_to_the_optimizer(real_data):
    names = tb_plugin.report("et-path", real_data / "linked/resnet")["name"]
    assert (names[0], names[-1]) == ("aten::to", "aten::_foreach_add_")
    # ResNet-18 has 17 convolutions in a row, and three beside them.
    assert names.count("aten::conv2d") == names.count("aten::convolution_backward") == 17
