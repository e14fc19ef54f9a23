"""Which files make a job, and what is said when some are missing."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import tb_plugin
from tb_plugin.cli import main
from tests.builder import annotation, complete, kernel, launch, operator, write_trace
from tests.server import wait_for
from tests.tables import codes, rows


def step(number=1, at_us=1000, name="gemm", kernel_us=300):
    return [
        annotation(f"ProfilerStep#{number}", at_us, 1000),
        operator(f"aten::{name}", at_us + 10, 50),
        launch(at_us + 20, 5, 11),
        kernel(name, at_us + 100, kernel_us, correlation=11),
    ]


def write_rank(path, rank, events=None, size=2, **metadata):
    job = {"rank": rank, "world_size": size}
    return write_trace(path, events or step(), distributedInfo=job, **metadata)


MARKS = {
    "args, with shared pids": lambda event, rank: {"args": event["args"] | {"rank": rank}},
    "SGLang": lambda event, rank: {"pid": f"[TP0{rank}] {event['pid']}"},
    "pipeline": lambda event, rank: {"pid": f"[TP00-PP0{rank}] {event['pid']}"},
    "prefix": lambda event, rank: {"pid": f"rank{rank}:{event['pid']}"},
}
RANKS = [step(), step(at_us=1003, name="conv", kernel_us=500)]


def write_merged(path, mark="SGLang"):
    return write_trace(path, [e | MARKS[mark](e, rank) for rank in (0, 1) for e in RANKS[rank]])


@pytest.mark.parametrize("mark", MARKS)
def test_a_merged_file_is_its_ranks_and_launches_stay_within_each(tmp_path, mark):
    path = write_merged(tmp_path / "all.json", mark)
    assert rows("overview", path, "rank", "steps", "compute_us") == [(0, 1, 300), (1, 1, 500)]
    assert {("aten::gemm", 300), ("aten::conv", 500)} < set(
        rows("operators", path, "name", "device_total_us")
    )
    [(file, event)] = rows("kernels", path, "file", "event_id", rank=1)
    assert tb_plugin.open_trace(file).event(event)["name"] == "conv"
    assert tb_plugin.open_trace(path).rank is None


@pytest.mark.parametrize(
    ("name", "write", "code"),
    [
        ("merged.json", write_merged, "left_out_copy"),
        ("w0_counters.json.gz", lambda path: write_trace(path, RANKS[0]), "left_out_copy"),
        (
            "part.json",
            lambda path: write_rank(path, 1, step(kernel_us=9), exported={"start_ns": 0}),
            "left_out_export",
        ),
        (
            "server.json",
            lambda path: write_trace(path, [operator("aten::cat", 1000, 9)]),
            "left_out_frontend",
        ),
        (
            "first.json",
            lambda path: write_rank(path, 0, [complete("Trace", "PyTorch Profiler (0)", 5, 9)]),
            "left_out_empty",
        ),
        (
            "capture_traces/bs_1.json",
            lambda path: write_rank(path, 0, step(at_us=9)),
            "left_out_graph_capture",
        ),
    ],
)
def test_a_file_that_is_no_rank_is_named_listed_and_not_counted(tmp_path, name, write, code):
    for rank in (0, 1):
        write_rank(tmp_path / f"run/w{rank}.json", rank, RANKS[rank])
    path, run = write(tmp_path / "run" / name), tmp_path / "run"
    assert rows("kernels", run, "name", "total_us") == [("conv", 500), ("gemm", 300)]
    assert code in codes(tb_plugin.report("kernels", run))
    assert len(tb_plugin.report("summary", run)) > 2
    assert code not in codes(tb_plugin.report("kernels", path))


def test_doubts_come_first_and_once(tmp_path, capsys):
    write_rank(tmp_path / "run/w0.json", 0, size=3)
    cut = write_rank(tmp_path / "run/w1.json", 1, size=3)
    cut.write_bytes(cut.read_bytes()[:-30])
    for view in ("kernels", "overlap", "stragglers"):
        assert codes(tb_plugin.report(view, cut.parent))[:2] == ["cut_file", "ranks_missing"]
    assert "ranks_missing" not in codes(tb_plugin.report("kernels", cut))
    main(["report", "kernels", str(cut.parent)])
    assert capsys.readouterr().err.count("The file is cut short at") == 1


def test_unrelated_traces_have_no_mean(tmp_path):
    write_rank(tmp_path / "run/bert.json", 0)
    write_rank(tmp_path / "run/resnet.json", 0, step(at_us=10**10, name="conv"))
    found = codes(tb_plugin.report("overview", tmp_path / "run"))
    assert "unrelated_traces" in found
    assert "mean_step" not in found
    with pytest.raises(tb_plugin.TraceError, match="2 unrelated jobs"):
        tb_plugin.report("diff", tmp_path / "run", baseline=tmp_path / "run")


def test_an_unexported_report_and_text_before_the_json_are_named(tmp_path):
    path = write_trace(tmp_path / "run/w0.json", step())
    (tmp_path / "run/other.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler")
    assert "unexported_report" in codes(tb_plugin.report("kernels", path.parent))
    path.write_text(f"[INFO] saved\n{path.read_text()}")
    with pytest.raises(tb_plugin.TraceError, match="text comes before its JSON"):
        tb_plugin.open_trace(path)


def test_the_tab_has_the_same_jobs(tensorboard, tmp_path):
    for rank, number in [(0, 10), (0, 20), (1, 20)]:
        events = step(number, at_us=number * 10**7)
        write_rank(tmp_path / f"logs/a/rank_{rank}/step_{number}/t.json", rank, events)
        write_rank(tmp_path / f"logs/b/step_{number}/host_{rank}/t.json", rank, events)
    shutil.copy(write_merged(tmp_path / "logs/m/all.json"), tmp_path / "one.json")
    server = tensorboard("--logdir_spec", f"logs:{tmp_path}/logs,one:{tmp_path}/one.json")

    def placed(run, count):
        def find():
            traces = server.runs()[run]
            return sum("capture" in trace for trace in traces) == count and traces

        return wait_for(find)

    for run in ("logs/a", "logs/b"):
        assert [(t["rank"], t["capture"]) for t in placed(run, 3)] == [(0, 1), (0, 2), (1, 2)]
    assert len(server.runs()["logs/a/rank_0/step_10"]) == 1
    for run in ("logs/m", "one"):
        first, second, whole = placed(run, 2)
        assert (first["rank"], second["rank"], whole["role"]) == (0, 1, "merged")
        found = server.get("table", run=run, view="kernels")[1]["rows"]
        assert [row["file"] for row in found] == [second["file"], first["file"]]
        event = server.answer("event", trace=second["id"], id=found[0]["event_id"])[1]
        assert event["name"] == "conv"
        assert server.answer("tracks", trace=whole["id"])[1]["slices"] == 8


def test_execution_traces_pair_with_the_ranks_of_a_merged_file(tmp_path):
    split, events = Path(__file__).parents[2] / "samples/runs/cpu-ddp", []
    for rank, file in enumerate(sorted(split.glob("*.pt.trace.json.gz"))):
        own = json.loads(gzip.decompress(file.read_bytes()))["traceEvents"]
        events += [event | {"args": event.get("args", {}) | {"rank": rank}} for event in own]
    write_trace(tmp_path / "all.json", events)
    assert "no_execution_trace" in codes(tb_plugin.report("et", tmp_path))
    for file in split.glob("*.et.json.gz"):
        shutil.copy(file, tmp_path)
    columns = "rank", "node", "host_total_us", "method"
    assert {rank for rank, *_ in rows("et", tmp_path, *columns)} == {0, 1}
    assert rows("et", tmp_path, *columns) == rows("et", split, *columns)


@pytest.mark.real_data
@pytest.mark.parametrize("view", ["overview", "collective-groups", "stragglers"])
def test_a_real_merged_file_gives_what_its_ranks_give(real_data, view):
    folders = "merged", "kineto/ddp-mi300x-4-ranks"
    merged, split = (tb_plugin.report(view, real_data / folder) for folder in folders)
    for name in {column.name for column in split.columns} - {"file", "event_id"}:
        assert merged[name] == split[name]
    assert merged.notes == split.notes
