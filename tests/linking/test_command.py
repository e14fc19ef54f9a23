import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tb_plugin.cli import main
from tests.linking.pairs import et_document, op, ops, trace_events, write_pair

FOREST = [
    op("linear", op("addmm", own_us=10, kernel_us=30, shapes=[[2, 2]]), kernel_us=7),
    op("relu"),
]
REAL_PAIRS = [
    ("linear/*_et.*", "linear/*_kineto.*", "Optimizer.step#SGD.step", 928, "aten::addmm", 6005),
    ("resnet/*_et.*", "resnet/*_kineto.*", "DataLoader", 1310, "aten::convolution", 3746),
    ("dlrm*/*_eg_0.*", "dlrm*/worker0_*", "DataLoader", 1672, "aten::addmm", 310),
    ("simple-add/*_et.*", "simple-add/*_trace.*", "DataLoader", 36, "aten::add", 676),
]


def tbtrace_link(et, trace, *flags):
    return main(["link", "--et-file", str(et), "--kineto-file", str(trace), *map(str, flags)])


def written(et, trace, folder, *flags):
    assert tbtrace_link(et, trace, "--output", folder / "out.json", *flags) == 0
    return json.loads((folder / "out.json").read_text())


@pytest.fixture
def pair(tmp_path):
    return write_pair(tmp_path, et_document(FOREST, is_flat=True), trace_events((1, FOREST)))


def test_params_form_changes_nothing_but_dur(pair, tmp_path, capsys):
    before = [path.read_bytes() for path in pair]
    assert tbtrace_link(*pair) == 0
    result = json.loads((tmp_path / "host_plus.json").read_text())
    assert [node.pop("dur") for node in result["nodes"]] == [14, 10, 12, 2, 14]
    assert json.dumps(result).encode() == before[0]
    assert [path.read_bytes() for path in pair] == before
    assert "Linked 3 of 3 operators (100%): 3 by exact order" in capsys.readouterr().err


def test_nanoseconds_are_kept_and_old_durations_are_not(tmp_path, capsys):
    document, events = et_document(ops("a b gone c")), trace_events((1, ops("a b c")))
    events[0]["dur"] = 1.001
    for node in document["nodes"]:
        node["dur"] = 99
    nodes = written(*write_pair(tmp_path, document, events), tmp_path)["nodes"]
    assert [node.get("dur") for node in nodes] == [6, 1.001, 2, None, 2, 6]
    assert "1 unlinked: the trace has no operator of this name" in capsys.readouterr().err


def test_a_damaged_gzipped_et_is_written_as_valid_json(pair, tmp_path):
    text = pair[0].read_text().replace("relu", 're"lu')
    et = tmp_path / "job.et.json.gz"
    et.write_bytes(gzip.compress(text[: text.rindex('{"name"')].encode()))
    assert tbtrace_link(et, pair[1]) == 0
    assert json.loads((tmp_path / "job.et_plus.json").read_text())["nodes"][-1]["name"] == 're"lu'
    assert written(et, pair[1], tmp_path, "--format", "chakra")["finish_ts"] == 5


def test_chakras_form_has_gpu_work_straight_after_its_host(pair, tmp_path):
    result = written(*pair, tmp_path, "--format", "chakra")
    assert result["schema"] == "1.0.2-chakra.0.0.4"
    keys = ("id", "ctrl_deps", "inclusive_dur", "exclusive_dur", "ts", "cat", "stream")
    assert [(node["name"][-7:], *map(node.get, keys)) for node in result["nodes"]] == [
        ("rocess]", 0, 0, 14, 0, 1000, None, None),
        ("thread]", 1, 0, 14, 0, 1000, None, None),
        ("linear", 2, 1, 12, 2, 1000, None, None),
        ("gemm", 3, 2, 7, 7, 1005, "kernel", 7),
        ("addmm", 4, 2, 10, 10, 1001, None, None),
        ("gemm", 5, 4, 30, 30, 1006, "kernel", 7),
        ("relu", 6, 1, 2, 2, 1012, None, None),
    ]
    host, work = result["nodes"][4:6]
    assert host["inputs"] == work["inputs"]
    assert host["inputs"]["shapes"] == [[2, 2]]
    names = [attribute["name"] for attribute in host["attrs"]]
    assert names == ["rf_id", "fw_parent", "seq_id", "scope", "tid", "fw_tid", "op_schema"]


@pytest.mark.parametrize(
    ("schema", "taken"), [("1.0.4", "1.0.3"), ("1.1.0", "1.1.0"), ("1.2.0", "1.1.1")]
)
def test_chakras_form_names_a_schema_that_its_converter_takes(tmp_path, schema, taken):
    document = et_document(FOREST) | {"schema": f"{schema}-chakra.0.0.4"}
    pair = write_pair(tmp_path, document, trace_events((1, FOREST)))
    assert written(*pair, tmp_path, "--format", "chakra")["schema"] == f"{taken}-chakra.0.0.4"


def test_a_thread_begins_after_the_last_operator_of_another(tmp_path):
    events = trace_events((1, ops("a b")), (2, ops("backward")))
    pair = write_pair(tmp_path, et_document(ops("a b"), ops("backward")), events)
    nodes = {node["name"]: node for node in written(*pair, tmp_path, "--format", "chakra")["nodes"]}
    assert nodes["backward"]["inter_thread_dep"] == nodes["b"]["id"]
    assert nodes["b"]["inter_thread_dep"] is None


def test_a_kernel_that_would_stop_chakras_converter_is_named(tmp_path, capsys):
    events = trace_events((1, FOREST))
    events[2].update(name="ncclDevKernel_Generic")
    events[2]["args"]["Process Group Name"] = "3"
    pair = write_pair(tmp_path, et_document(FOREST), events)
    assert written(*pair, tmp_path, "--format", "chakra")["nodes"][3]["pg_name"] == "3"
    assert "which collective 'ncclDevKernel_Generic' is" in capsys.readouterr().err


@pytest.mark.parametrize("which", [0, 1])
def test_an_input_is_never_overwritten(pair, tmp_path, which, capsys):
    before = pair[which].read_bytes()
    (alias := tmp_path / "alias").symlink_to(pair[which])
    assert tbtrace_link(*pair, "--output", alias) == 1
    assert "is one of the inputs" in capsys.readouterr().err
    assert pair[which].read_bytes() == before


def test_a_failure_is_one_line_and_leaves_the_old_output(tmp_path, capsys):
    et, trace = write_pair(tmp_path, et_document(ops("a b c")), trace_events((1, ops("a x c"))))
    (old := tmp_path / "host_plus.json").write_text("old")
    for arguments, cause in [
        ((et, trace, "--exact-match"), "first difference is at node 4"),
        ((trace, et), "device.json: a Kineto trace, not an execution trace"),
        ((et, et), "host.json: an execution trace, which has no times"),
        ((et, tmp_path / "absent"), "absent: no such file"),
        ((et, trace, "--output", tmp_path / "no/folder.json"), "folder.json: no such file"),
    ]:
        assert tbtrace_link(*arguments) == 1
        [line] = capsys.readouterr().err.splitlines()
        assert cause in line
    assert old.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(("et", "trace", "annotation", "count", "name", "sum_us"), REAL_PAIRS)
def test_real_pairs(real_data, tmp_path, et, trace, annotation, count, name, sum_us):
    [et], [trace] = real_data.glob(f"linked/{et}"), real_data.glob(f"linked/{trace}")
    for flags in ((), ("--annotation", annotation), ("--exact-match",)):
        nodes = written(et, trace, tmp_path, *flags)["nodes"]
        assert sum("dur" in node for node in nodes if node["rf_id"]) == count
        assert sum(node["dur"] for node in nodes if node["name"] == name) == sum_us


@pytest.mark.parametrize(
    ("et", "trace", "cause"),
    [
        ("linear/*_et.*", "resnet/*_kineto.*", "they record different work"),
        ("dlrm*/*_eg_0.*", "dlrm*/worker1_*", "they are of different ranks"),
    ],
)
def test_real_files_that_are_no_pair(real_data, tmp_path, capsys, et, trace, cause):
    [et], [trace] = real_data.glob(f"linked/{et}"), real_data.glob(f"linked/{trace}")
    assert tbtrace_link(et, trace, "--output", tmp_path / "out.json") == 1
    assert cause in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmark_links_both_ways():
    command = [sys.executable, Path(__file__).parents[2] / "benchmarks/link.py", "--nodes", "3000"]
    rows = subprocess.check_output(command, text=True, timeout=300).splitlines()[2:6]
    assert [row.split()[-2] for row in rows] == ["id", "id", "approximately", "approximately"]
