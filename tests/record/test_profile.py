import gzip
import json
import subprocess
import sys

import pytest

import tb_plugin

pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler clears events")


@pytest.fixture
def torch(needs_torch):
    import torch

    return torch


def record(torch, folder, steps, **options):
    with tb_plugin.record.profile(folder, **options) as profiler:
        for step in range(steps):
            with torch.profiler.record_function(f"work {step}"):
                torch.ones(2).neg()
            profiler.step()


def marks(file):
    text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    whole = json.loads(text)
    names = {each["name"] for each in whole.get("nodes") or whole["traceEvents"]}
    return sorted(name for name in names if name.startswith(("ProfilerStep", "work")))


def test_importing_record_leaves_torch_alone():
    code = "import sys, tb_plugin; tb_plugin.record.profile; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("et_step", "step"), [(None, 2), (3, 3), (7, 7)])
def test_the_execution_trace_holds_one_step_of_the_trace_with_its_name(
    torch, tmp_path, et_step, step
):
    schedule, ready = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2), []
    options = {"schedule": schedule, "on_trace_ready": ready.append, "use_gzip": step == 3}
    record(torch, tmp_path, 9, et_step=et_step, worker_name="w", **options)
    [et] = tmp_path.glob("w.*.et.json*")
    assert (et.suffix == ".gz") == (step == 3)
    assert marks(et) == [f"ProfilerStep#{step}", f"work {step}"]
    assert f"work {step}" in marks(et.with_name(et.name.replace(".et.", ".pt.trace.")))
    assert len(ready) == len(list(tmp_path.glob("*.pt.trace.json*"))) == 2


@pytest.mark.parametrize("use_gzip", [False, True])
@pytest.mark.parametrize("folder", ["run", "elsewhere"])
def test_the_users_own_handler_can_export_the_trace_too(torch, tmp_path, folder, use_gzip):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=2)
    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path / folder), "own", use_gzip)
    record(torch, tmp_path / "run", 4, schedule=schedule, on_trace_ready=handler)
    for traces in ((tmp_path / "run").glob("*.pt.*"), (tmp_path / folder).glob("own.*")):
        assert [marks(file)[-1] for file in sorted(traces)] == ["work 1", "work 3"]
    nodes = tb_plugin.report("et", tmp_path / "run")
    assert [row["method"] for row in nodes if row["name"] == "aten::neg"] == ["id"]


def test_the_trace_can_be_exported_after_the_profiler_has_stopped(torch, tmp_path):
    with tb_plugin.record.profile(tmp_path / "run", use_gzip=True) as profiler:
        torch.ones(2)
    profiler.export_chrome_trace(str(tmp_path / "own.json"))
    assert marks(tmp_path / "own.json") == ["ProfilerStep#0"]


def test_without_a_schedule_every_step_is_marked(torch, tmp_path):
    record(torch, tmp_path / "new", 2)
    et, trace = sorted((tmp_path / "new").iterdir())
    assert marks(et) == ["ProfilerStep#0", "work 0"]
    assert {"ProfilerStep#1", "work 1"} < set(marks(trace))


def test_a_step_that_fails_still_leaves_whole_files(torch, tmp_path):
    with pytest.raises(RuntimeError, match="size"), tb_plugin.record.profile(tmp_path):
        torch.ones(2) + torch.ones(3)
    assert [marks(file) for file in tmp_path.iterdir()] == [["ProfilerStep#0"]] * 2


def test_stopping_before_the_step_warns(torch, tmp_path):
    with pytest.warns(RuntimeWarning, match="No execution trace was written"):
        record(torch, tmp_path, 1, et_step=5)


def test_what_cannot_be_recorded_is_refused_at_once(torch, tmp_path):
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=1)
    with pytest.raises(ValueError, match="et_step is 1, a step that the schedule does not record"):
        tb_plugin.record.profile(tmp_path, schedule=schedule, et_step=1)
    with pytest.raises(ValueError, match="local folders only"):
        tb_plugin.record.profile("s3://bucket/run")
    with pytest.raises(TypeError, match="pass et_step"):
        tb_plugin.record.profile(tmp_path, execution_trace_observer=object())
