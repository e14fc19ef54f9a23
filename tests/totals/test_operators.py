import random
from collections import Counter

import pytest

import tb_plugin
from tb_plugin.backend.analysis import call_totals
from tb_plugin.sampler import blocks
from tests.builder import annotation, complete, kernel, launch, operator, write_trace
from tests.communication.jobs import cells, launched, step, write_rank
from tests.modules.traces import training_step
from tests.needs import missing
from tests.tables import note

TIMES = "name calls host_total_us host_self_us device_total_us device_self_us"
GEMM = "ampere_bf16_s16816gemm_bf16_128x128"


def table(view, path, columns, **options):
    return [tuple(map(row.get, columns.split())) for row in tb_plugin.report(view, path, **options)]


def frame(name, ts, dur):
    return complete("python_function", name, ts, dur)


@pytest.fixture
def two_steps(tmp_path):
    """The first step's kernels run during the second."""
    shaped = {"Input Dims": [[2, 3], []], "Input type": ["float", ""]}
    events = [
        step(1, 100, 100),
        operator("linear", 110, 50),
        operator("mm", 120, 20, **shaped),
        *launched(GEMM, 210, 30, at=125),
        *launched("bias", 240, 10, at=150),
        step(2, 200, 100),
        operator("mm", 220, 10, **{"Input Dims": [[4, 3], []], "Input type": ["float", ""]}),
        *launched(GEMM, 250, 5, at=225),
    ]
    return write_trace(tmp_path / "trace.json", events)


def test_total_and_self_times(two_steps):
    assert table("operators", two_steps, f"{TIMES} tensor_core_pct") == [
        ("mm", 2, 30, 30, 35, 35, 100),
        ("linear", 1, 50, 30, 40, 10, 75),
        ("ProfilerStep*", 2, 200, 140, 45, 0, pytest.approx(100 * 35 / 45)),
    ]


def test_a_step_has_the_work_that_it_launched(two_steps):
    assert table("operators", two_steps, TIMES, step=1, operator="mm") == [
        ("mm", 1, 20, 20, 30, 30)
    ]
    assert table("kernels", two_steps, "name total_us", step=1) == [(GEMM, 30), ("bias", 10)]


def test_a_range_has_what_starts_in_it(two_steps):
    scope = {"start_us": 115, "end_us": 145}
    assert table("operators", two_steps, TIMES, **scope) == [("mm", 1, 10, 10, 5, 5)]
    assert table("kernels", two_steps, "name total_us", **scope) == [("bias", 10)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 7}, "step must be one of 1, 2"),
        ({"step": 1, "end_us": 5}, "step cannot be given with"),
        ({"start_us": 5, "end_us": 5}, "end_us must be greater"),
        ({"start_us": "nan"}, "start_us must be a time"),
        ({"rank": 1}, "says its rank"),
        ({"step_marker": "decode"}, "step_marker must be .*'decode'"),
        ({"kernel": "x"}, "kernel is not an option"),
    ],
)
def test_a_wrong_scope_is_named(two_steps, options, message):
    with pytest.raises(ValueError, match=message):
        tb_plugin.report("operators", two_steps, **options)


def test_a_marker_makes_steps(tmp_path):
    events = [annotation(f"decode[{n}]", 100 * n, 50) for n in (1, 2)]
    path = write_trace(tmp_path / "t.json", [*events, operator("a", 110, 5), operator("a", 210, 7)])
    options = {"step_marker": "decode", "step": 1, "operator": "a"}
    assert table("operators", path, "host_total_us", **options) == [(7,)]


def test_a_row_leads_to_its_slowest_call_on_any_rank(tmp_path):
    for rank, dur in enumerate([5, 9, 7]):
        write_rank(tmp_path, rank, [operator("a", 10, 1), operator("a", 20, dur)])
    (row,) = tb_plugin.report("operators", tmp_path)
    assert (row["calls"], row["host_total_us"], row["slowest_us"], row["start_us"]) == (
        6,
        24,
        9,
        10,
    )
    assert tb_plugin.open_trace(row["file"]).event(row["event_id"])["duration_ns"] == 9000
    assert row["device_total_us"] is None


def test_of_equally_slow_calls_in_several_batches_the_first_is_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(call_totals, "EVENTS_PER_BATCH", 10)
    events = [operator("a", 10 * n + 10, 5 if n % 20 == 15 else 1) for n in range(60)]
    path = write_trace(tmp_path / "t.json", events)
    assert table("operators", path, "calls slowest_us start_us") == [(60, 5, 150)]


@pytest.mark.parametrize("seed", range(6))
def test_batches_change_no_total_where_calls_cross_or_outlast_their_parents(
    tmp_path, seed, monkeypatch
):
    chance, events = random.Random(seed), [operator("whole", 1, 400)]
    for number in range(150):
        ts, shapes = chance.randrange(5, 300), {"Input Dims": [[chance.randrange(2)]]}
        events.append(
            operator(chance.choice("abc"), ts, chance.choice([0, 1, 2, 3, 9, 10]), **shapes)
        )
        name = chance.choice(["k", "volta_fp16_s884gemm"])
        events += launched(name, 1000 + 30 * number, chance.randrange(30), at=ts)
    path = write_trace(tmp_path / "t.json", events)

    def rows():
        views = [tb_plugin.report("operators", path, critical_path=False, start_us=50 * (seed % 2))]
        return [list(view) for view in (*views, tb_plugin.report("operator-shapes", path))]

    in_one_batch = rows()
    monkeypatch.setattr(call_totals, "EVENTS_PER_BATCH", 10)
    monkeypatch.setattr(call_totals, "_FEW_GROUPS", 5)
    assert rows() == in_one_batch


def test_by_shape(two_steps):
    columns = "input_shapes input_types device_self_us"
    assert table("operator-shapes", two_steps, columns, operator="mm") == [
        ("[[2, 3], []]", "float, None", 30),
        ("[[4, 3], []]", "float, None", 5),
    ]


def test_by_stack(tmp_path):
    events = [frame("train.py(1): main", 5, 100)]
    for ts, caller in [(10, "a.py(3): f"), (30, "a.py(3): f"), (50, "b.py(4): g")]:
        inner = frame("torch/functional.py(9): op", ts + 1, 8)
        events += [frame(caller, ts, 10), inner, operator("op", ts + 2, 4)]
    path = write_trace(tmp_path / "t.json", [*events, operator("op", 200, 1)])
    assert cells("operator-stacks", path, "caller stack calls") == [
        ("a.py(3): f", "train.py(1): main;a.py(3): f;torch/functional.py(9): op", 2),
        ("b.py(4): g", "train.py(1): main;b.py(4): g;torch/functional.py(9): op", 1),
        (None, None, 1),
    ]


def test_autograds_threads_have_the_stack_of_the_forward_operator(tmp_path):
    path = write_trace(tmp_path / "t.json", training_step())
    outer = "train.py(1): main;nn.Module: Net_0;net.py(5): forward;nn.Module: Linear_"
    found = table("operator-stacks", path, "caller stack device_self_us", operator="MmBackward0")
    assert found == [
        ("net.py(5): forward", f"{outer}1;(backward)", 18),
        ("net.py(5): forward", f"{outer}0;(backward)", 14),
    ]


def test_stacks_of_old_traces_are_in_args(tmp_path):
    event = operator("op", 5, 1, **{"Call stack": "a.py(3): f;train.py(1): main;"})
    path = write_trace(tmp_path / "t.json", [event])
    assert cells("operator-stacks", path, "stack") == ["train.py(1): main;a.py(3): f"]


def test_an_empty_view_names_the_setting_that_would_fill_it(tmp_path):
    gpu = write_trace(tmp_path / "gpu.json", [kernel("k", 5, 5)])
    cpu = write_trace(tmp_path / "cpu.json", [operator("a", 5, 5)])
    for view, path, code, setting in [
        ("operators", gpu, "no_operators", "ProfilerActivity.CPU"),
        ("kernels", cpu, "no_gpu_work", "ProfilerActivity.CUDA"),
        ("operator-shapes", cpu, "no_shapes", "record_shapes=True"),
        ("operator-stacks", cpu, "no_stacks", "with_stack=True"),
    ]:
        assert setting in note(tb_plugin.report(view, path), code)


@pytest.mark.parametrize("seed", range(10))
def test_random_trees_equal_a_recursive_count(tmp_path, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(call_totals, "EVENTS_PER_BATCH", 10)
        monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    chance, events, sums = random.Random(seed), [], [Counter() for _ in range(5)]

    def call(ts, above):
        """Returns its end and its device time."""
        name, own_us = chance.choice("abc"), chance.randrange(4)
        events.extend(launched("k", 10**5 + len(events) * 9, own_us, at=ts + 1))
        end, device_us, self_us = ts + 3, own_us, 3
        for _ in range(chance.randrange(3) if len(above) < 5 else 0):
            end, inner_us = call(end, [*above, name])
            end, device_us, self_us = end + 1, device_us + inner_us, self_us + 1
        events.append(operator(name, ts, end - ts))
        counts = name not in above
        values = 1, counts * (end - ts), self_us, counts * device_us, own_us
        for total, value in zip(sums, values, strict=True):
            total[name] += value
        return end, device_us

    ts = 10
    for _ in range(6):
        ts = call(ts, [])[0] + 1
    found = table("operators", write_trace(tmp_path / "t.json", events), TIMES)
    assert sorted(found) == [(name, *(total[name] for total in sums)) for name in sorted(sums[0])]


def test_calls_and_self_times_agree_with_torch(tmp_path):
    try:
        import torch
    except ImportError:
        missing("torch")
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU(), torch.nn.LayerNorm(64))
    optimizer = torch.optim.AdamW(model.parameters())
    with torch.profiler.profile() as profiler:
        for _ in range(3):
            with torch.profiler.record_function("train"):
                model(torch.randn(32, 64)).sum().backward()
                optimizer.step()
    profiler.export_chrome_trace(str(path := tmp_path / "trace.json"))
    ours = {row["name"]: row for row in tb_plugin.report("operators", path)}
    theirs = {row.key: row for row in profiler.key_averages()}
    # torch merges an only child of the same name into its parent.
    calls = Counter(event.name() for event in profiler.profiler.kineto_results.events())
    assert len(theirs) > 30
    assert ours.keys() == theirs.keys()
    assert sum(row.count != calls[name] for name, row in theirs.items()) < 5
    for name, row in theirs.items():
        assert ours[name]["calls"] == calls[name], name
        assert ours[name]["host_self_us"] == pytest.approx(row.self_cpu_time_total, abs=0.01), name


def test_the_verdict_on_one_call_is_in_the_singular(tmp_path):
    events = [operator("aten::mm", 0, 10), launch(1, 2, 7), kernel("k", 20, 5, correlation=7)]
    path = write_trace(tmp_path / "a.json", events)
    operators, kernels = (tb_plugin.report(view, path) for view in ("operators", "kernels"))
    assert note(operators, "verdict") == (
        "1 call of 1 operator takes 10 µs on the host and launches 5 µs of GPU work."
    )
    assert note(kernels, "verdict").startswith("1 call of 1 kernel takes 5 µs")
