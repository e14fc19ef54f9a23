"""An event's slack, by hand and against a replay in which that event is delayed."""

import random

import numpy as np
import pytest

from tb_plugin.backend.replay.graph import Certainty
from tb_plugin.backend.replay.job_graph import job_graphs
from tb_plugin.backend.replay.slack import event_slack_ns, node_slacks_ns
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.store.cache import Cache
from tests.builder import annotation, write_trace
from tests.replay.jobs import LOADER, all_reduce, call, launched, two_ranks


def capture_of(folder):
    cache = Cache(folder.parent / "cache")
    traces = [RunTrace.load(path, cache) for path in sorted(folder.iterdir())]
    [job] = job_graphs(Run(traces, cache, folder))
    return job.captures[0]


@pytest.mark.parametrize(
    ("rank", "name", "slack_us"),
    [
        (0, "gemm", 400),
        (0, LOADER, 400),
        (0, "update", 0),
        (1, "gemm", 0),
        (1, LOADER, 0),
        (1, "cudaDeviceSynchronize", 0),
        (1, "aten::add_", 270),  # it ends at 540, and its kernel starts at 810
    ],
)
def test_slack_by_hand(tmp_path, rank, name, slack_us):
    capture = capture_of(two_ranks(tmp_path / "job"))
    trace = capture.traces[rank].trace.open()
    row = trace.strings(trace.events.name).index(name)
    assert event_slack_ns(capture, capture.traces[rank], row) == 1000 * slack_us


def write_random_job(folder, chance):
    """Three ranks that compute for random times before each of three all-reduces."""
    events, now = [[] for _ in range(3)], 100
    for seq in range(1, 4):
        loads = [chance.randrange(10, 400) for _ in events]
        works = [chance.randrange(50, 400) for _ in events]
        met = now + 10 + max(map(sum, zip(loads, works, strict=True)))
        for own, load, work in zip(events, loads, works, strict=True):
            own += launched("aten::mm", "gemm", now + load, now + load + 10, work, 2 * seq)
            own += all_reduce(now + load + 10, now + load + 10 + work, met + 80, 2 * seq + 1, seq)
            own.append(call("cudaDeviceSynchronize", now + load + 30, met + 55 - now - load))
        now = met + 90
    for rank, own in enumerate(events):
        own.append(annotation("ProfilerStep#1", 100, now - 100 + chance.randrange(200)))
        info = {"rank": rank, "world_size": 3}
        write_trace(folder / f"rank{rank}.json", own, distributedInfo=info)
    return folder


@pytest.mark.parametrize("seed", range(4))
def test_a_delay_by_the_slack_costs_nothing_and_any_more_does(tmp_path, seed):
    capture = capture_of(write_random_job(tmp_path / "job", random.Random(seed)))
    graph, slacks_ns = capture.graph, node_slacks_ns(capture)

    def span_ns(node, delay_ns):
        floor_ns = graph.floor_ns.copy()
        floor_ns[node] = delay_ns
        is_used = graph.certainty <= Certainty.LIKELY
        return capture.longest(graph.shifts(-graph.slack_ns, is_used, floor_ns)[0])[2]

    measured_ns = span_ns(0, 0)
    nodes = np.setdiff1d(np.arange(len(slacks_ns)), [part.start for part in capture.traces])
    assert 0 in slacks_ns
    assert len(set(slacks_ns[nodes])) > 5
    for node in nodes:
        assert span_ns(node, slacks_ns[node]) == measured_ns
        assert span_ns(node, slacks_ns[node] + 7) == measured_ns + 7
