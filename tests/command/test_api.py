"""The Python API."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import tb_plugin
from tests.builder import kernel, launch, operator, write_trace

EVENTS = [
    operator("aten::mm", 1000, 50, Addr=2**64 - 1),
    launch(1010, 10, correlation=7),
    kernel("gemm", 1060, 40, correlation=7),
]


@pytest.fixture
def path(tmp_path):
    return write_trace(tmp_path / "run/w.json", EVENTS, rank=3, host_name="node")


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_a_trace_knows_its_facts(path):
    trace = tb_plugin.open_trace(str(path))
    assert (trace.rank, trace.origin_ns, trace.duration_ns) == (3, 1_000_000, 100_000)
    assert (trace.warnings, trace.metadata["host_name"]) == ([], "node")


def test_tracks_lead_to_a_kernel_and_that_to_its_operator(path):
    trace = tb_plugin.open_trace(path)
    [stream] = [track["id"] for track in trace.tracks() if track["name"] == "stream 7"]
    [lane] = trace.window(np.int64(0), 1e5, 100, tracks=np.array([stream]))["lanes"]
    gemm = trace.event(lane["slices"]["id"][0])
    assert (gemm["name"], gemm["start_ns"], gemm["duration_ns"]) == ("gemm", 60_000, 40_000)
    parent = trace.event(gemm["launch"]["id"])["parent"]
    assert trace.event(parent["id"])["args"] == {"Addr": 2**64 - 1}


def test_a_report_takes_a_file_or_a_folder(path):
    write_trace(path.with_name("x.json"), EVENTS[:1], rank=0)
    assert tb_plugin.report("summary", path)["slices"] == [3]
    assert tb_plugin.report("summary", path.parent)["slices"] == [1, 3]


def test_paths_may_be_under_home(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert tb_plugin.open_trace("~/run/w.json", cache_dir="~/one").rank == 3
    assert tb_plugin.report("summary", "~/run", cache_dir="~/two")["rank"] == [3]
    assert sorted(index.parent.name for index in tmp_path.glob("*/*.index")) == ["one", "two"]


def test_an_error_has_the_file_and_the_cause_even_from_another_process(tmp_path):
    with pytest.raises(tb_plugin.TraceError) as caught:
        tb_plugin.open_trace(tmp_path / "gone.json")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.path, error.cause) == (str(tmp_path / "gone.json"), "no such file or directory")


def test_an_unknown_view_is_refused_before_any_indexing(path, cache_dir):
    with pytest.raises(ValueError, match="view must be one of"):
        tb_plugin.report("unknown", path)
    assert not list(cache_dir.iterdir())


def test_without_the_c_scanner_the_caller_is_warned(path):
    code = f"import tb_plugin; tb_plugin.open_trace({str(path)!r})"
    stderr = python(code, TBTRACE_NO_EXTENSIONS="1").stderr
    assert stderr.startswith("<string>:1: RuntimeWarning: The C scanner is not in use")


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("tb_plugin.frontend.loader", {"tb_plugin.backend"}),
        ("tb_plugin.cli", {"tensorboard", "werkzeug", "rich", "torch"}),
    ],
)
def test_entry_points_import_little(module, unwanted):
    imported = set(python(f"import sys, {module}; print(*sys.modules)").stdout.split())
    assert imported & {module, *unwanted} == {module}
