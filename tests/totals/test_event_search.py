import random
import re

import numpy as np
import pytest

from tb_plugin.backend.analysis import event_search
from tb_plugin.backend.analysis.event_search import (
    count_events,
    find_events,
    has_event,
    is_within_event,
    scan_events,
)
from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Kind
from tb_plugin.backend.store.cache import Cache
from tb_plugin.sampler import blocks
from tb_plugin.sampler.interval_set import IntervalSet
from tests.builder import annotation, frame, kernel, operator, write_trace


def random_trace(tmp_path, choose):
    events = [
        choose.choice([operator, annotation, frame, kernel])(
            choose.choice(["ab", "b", "c"]), 1 + choose.randrange(100), choose.randrange(20)
        )
        for _ in range(80)
    ]
    return Cache(tmp_path / "cache").open(write_trace(tmp_path / "trace.json", events))


@pytest.mark.parametrize("times", [0, 3, 12, 200])
@pytest.mark.parametrize("seed", range(5))
def test_times_within_events_equal_testing_each_event(tmp_path, monkeypatch, seed, times):
    trace = random_trace(tmp_path, choose := random.Random(seed))
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    time_ns = np.array([1000 * choose.randrange(-2, 125) for _ in range(times)], np.int64)
    for kinds, name in (OPERATORS, "^c"), (GPU_WORK, "b"), ([Kind.PYTHON_FRAME], "ab"):
        rows = find_events(trace, kinds, pattern := re.compile(name))
        spans = list(zip(trace.events.start_ns[rows], trace.events.duration_ns[rows], strict=True))
        wanted = [any(start <= at < start + length for start, length in spans) for at in time_ns]
        assert is_within_event(trace, kinds, pattern, time_ns).tolist() == wanted


@pytest.mark.parametrize("seed", range(5))
def test_a_count_equals_testing_each_event(tmp_path, monkeypatch, seed):
    trace = random_trace(tmp_path, choose := random.Random(seed))
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 3)
    starts_ns = trace.events.start_ns[trace.events.kind == Kind.OPERATOR].tolist()
    for windows in [0, 1, 2, 3] * 10:
        edges_ns = 1000 * np.array(sorted(choose.sample(range(-2, 105), 2 * windows)), np.int64)
        wanted = sum(np.count_nonzero(edges_ns <= start_ns) % 2 for start_ns in starts_ns)
        during = IntervalSet.union(edges_ns[::2].copy(), edges_ns[1::2].copy())
        assert count_events(trace, Kind.OPERATOR, during) == wanted
        assert sum(map(len, scan_events(trace, [Kind.OPERATOR], during=during))) == wanted


@pytest.mark.parametrize("judges_all_names", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_equals_testing_each_event(tmp_path, monkeypatch, seed, judges_all_names):
    trace = random_trace(tmp_path, random.Random(seed))
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    if judges_all_names:
        monkeypatch.setattr(event_search, "_ROWS_PER_JUDGEMENT", 0)
    names = trace.strings(trace.events.name)
    for kinds in (OPERATORS, GPU_WORK, [Kind.PYTHON_FRAME], [Kind.COPY]):
        for pattern in (None, re.compile("b"), re.compile("^c$"), re.compile("absent")):
            is_named = [not pattern or bool(pattern.search(name)) for name in names]
            is_wanted = np.isin(trace.events.kind, kinds) & is_named
            assert has_event(trace, kinds, pattern) == is_wanted.any()
            for before_ns in (None, -1, 0, 20_000, 70_000, 2**63 - 1):
                is_early = before_ns is None or trace.events.start_ns < before_ns
                found = find_events(trace, kinds, pattern, before_ns=before_ns)
                assert found.tolist() == np.flatnonzero(is_wanted & is_early).tolist()
