import random
import re

import numpy as np
import pytest

from tb_plugin.backend.analysis import event_search
from tb_plugin.backend.analysis.event_search import find_events, has_event
from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Kind
from tb_plugin.backend.store.cache import Cache
from tb_plugin.sampler import blocks
from tests.builder import annotation, frame, kernel, operator, write_trace


@pytest.mark.parametrize("judges_all_names", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_equals_testing_each_event(tmp_path, monkeypatch, seed, judges_all_names):
    choose = random.Random(seed)
    events = [
        choose.choice([operator, annotation, frame, kernel])(
            choose.choice(["ab", "b", "c"]), 1 + choose.randrange(100), choose.randrange(20)
        )
        for _ in range(80)
    ]
    trace = Cache(tmp_path / "cache").open(write_trace(tmp_path / "trace.json", events))
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    if judges_all_names:
        monkeypatch.setattr(event_search, "_ROWS_PER_JUDGEMENT", 0)
    names = trace.strings(trace.events.name)
    for kinds in (OPERATORS, GPU_WORK, [Kind.PYTHON_FRAME], [Kind.COPY]):
        for pattern in (None, re.compile("b"), re.compile("^c$"), re.compile("absent")):
            is_named = [not pattern or bool(pattern.search(name)) for name in names]
            is_wanted = np.isin(trace.events.kind, kinds) & is_named
            assert has_event(trace, kinds, pattern) == is_wanted.any()
            for before_ns in (None, 0, 20_000, 70_000):
                is_early = before_ns is None or trace.events.start_ns < before_ns
                found = find_events(trace, kinds, pattern, before_ns=before_ns)
                assert found.tolist() == np.flatnonzero(is_wanted & is_early).tolist()
