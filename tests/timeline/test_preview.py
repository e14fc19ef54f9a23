"""A large trace's timeline is served before the part of its summary that only views need."""

import pytest

from tb_plugin.backend.analysis import summary
from tb_plugin.backend.analysis.summary import index_timeline_first
from tb_plugin.backend.indexing import indexer
from tb_plugin.backend.model.errors import TraceError
from tb_plugin.backend.store.cache import Cache, cache_key
from tb_plugin.backend.store.memory_cache import RESULTS
from tests.builder import kernel
from tests.communication.jobs import collective, launched, step
from tests.server import wait_for

EVENTS = [step(1, 0, 100), *launched("gemm", 10, 50, {"pid": 0, "tid": 7}), *collective(90, 40)]


def timeline_of(served):
    grid = {"start_ns": 0, "end_ns": 100_000, "pixels": 10}
    return [served.get(route, **grid) for route in ("tracks", "window", "minimap", "counters")]


def test_the_timeline_is_the_same_before_the_summary_is_there(serve, tmp_path, cache_dir):
    served, early = serve(EVENTS), []
    [path], whole = tmp_path.rglob("rank0.json"), timeline_of(served)
    Cache().discard(cache_key(path))
    RESULTS.clear()

    def on_drawable():
        early.extend(timeline_of(served))
        assert not Cache().has_summary(cache_key(path))

    index_timeline_first(Cache(), path, lambda _: None, on_drawable)
    assert early == whole == timeline_of(served)
    assert whole[1]["overlap"][0]["overlap_ns"][5] == 10_000
    assert not list(cache_dir.glob("*.partial"))


def test_the_tabs_indexer_ends_with_a_whole_summary(serve, tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr(indexer, "_LARGE_BYTES", 0)
    served = serve(EVENTS)
    Cache().discard(cache_key(next(tmp_path.rglob("rank0.json"))))
    wait_for(lambda: served.fetch("tracks", trace=served.ids[0], wait_ms=1000).status_code == 200)
    assert served.event("nccl")["name"] == "ncclDevKernel_Generic"
    wait_for(lambda: served.fetch("runs").json["runs"][0]["traces"][0]["state"] == "ready")
    assert [len(list(cache_dir.glob(each))) for each in ("*.summary", "*.partial")] == [1, 0]


def test_a_summary_that_fails_leaves_no_index(serve, tmp_path, cache_dir, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    serve([kernel("gemm", 0, 5)])
    Cache().discard(cache_key(path := next(tmp_path.rglob("rank0.json"))))
    monkeypatch.setattr(summary, "find_parts", run_out_of_memory)
    with pytest.raises(TraceError, match="out of memory"):
        index_timeline_first(Cache(), path, lambda _: None, lambda: None)
    assert [file for file in cache_dir.iterdir() if file.suffix in (".index", ".partial")] == []


def test_the_tabs_indexer_works_out_the_counters(serve, tmp_path, cache_dir, monkeypatch):
    monkeypatch.setattr(indexer, "_LARGE_BYTES", 0)
    served = serve(EVENTS)
    assert "counters" not in served.get("tracks", with_counters=1)  # nobody has asked for them yet
    Cache().discard(cache_key(next(tmp_path.rglob("rank0.json"))))
    wait_for(lambda: served.fetch("tracks", trace=served.ids[0], wait_ms=1000).status_code == 200)
    wait_for(lambda: served.fetch("runs").json["runs"][0]["traces"][0]["state"] == "ready")
    counters = served.get("tracks", with_counters=1)["counters"]
    assert [track["name"] for track in counters] == ["Utilisation", "Queue length"]
    assert counters == served.get("counters")["tracks"]
    assert "counters" not in served.get("tracks")
