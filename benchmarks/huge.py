"""The rows on a trace of about 10 GB, against the same at a tenth and a hundredth of its size."""

import shutil
import statistics
import time
from http import HTTPStatus
from pathlib import Path

import measures
import views
from baseline import baseline_s
from processes import PeakMemory, Server, tensorboard
from rows import Row, figure, say

_MAX_MB = 1500
_MAX_VIEW_RATIO = 1.5
_QUERIES = ("search", "hits", "minimap", "counters", "range")
_ASKED = (*_QUERIES, *views.VIEWS, *measures.VIEWS, "what-if", "critical-path")
_SLOWEST_REPEATED = 3
_PAUSE_S = 1.5  # as someone looks at the first page


def measure(
    huge: Path, large: Path, small: Path, folder: Path, zooms: int
) -> tuple[list[Row], list[str]]:
    say("indexing the huge trace")
    cache = folder / "cache"
    before_s, huge_s, after_s = (_index_s(trace, cache) for trace in (large, huge, large))
    shutil.rmtree(cache)
    say("serving the huge trace")
    with measures.serving(huge, small, folder) as served:
        of_huge, of_small = measures.zoom(served, zooms)
        trace = next(iter(served.durations_ns))
        with PeakMemory(served.server.pid) as peak:
            for what in _ASKED:
                _ask(served.server, what, served, trace)
    say("asking each view first")
    runs_s = {what: [_first_s(what, served, trace, folder)] for what in _ASKED}
    for what in sorted(runs_s, key=runs_s.__getitem__)[-_SLOWEST_REPEATED:]:
        runs_s[what] += [_first_s(what, served, trace, folder) for _ in range(2)]
    times_s = {what: statistics.median(each) for what, each in runs_s.items()}
    large_s = statistics.mean((before_s, after_s))
    slowest, md5sum_s = max(times_s, key=times_s.__getitem__), baseline_s(large)
    what, of = f"the slowest first view, `{slowest}`", "`md5sum` of the large trace"
    rows = [
        Row("cold `tbtrace index`", huge_s, large_s, "s", "the large trace", 12),
        *(
            Row(f"peak memory, {who}", used_bytes / 1e6, _MAX_MB, "MB", "the limit", 1)
            for who, used_bytes in (
                ("TensorBoard and its indexers", served.peak_bytes),
                ("searching and in every view", peak.bytes),
            )
        ),
        Row(what, times_s[slowest], md5sum_s, "s", of, _MAX_VIEW_RATIO),
        measures.zoom_row(of_huge, of_small),
    ]
    slow = sorted((what for what in times_s if times_s[what] >= 1), key=times_s.__getitem__)
    listed = "; ".join(f"`{what}` {', '.join(map(figure, runs_s[what]))}" for what in slow[::-1])
    note = (
        f"The huge trace has {figure(huge.stat().st_size / 1e6)} MB. Its first search takes "
        f"{figure(times_s['search'])} s. Of {len(times_s)} views and queries, those that take "
        f"over a second at first, in seconds: {listed or 'none'}."
    )
    return rows, [note]


def _index_s(trace: Path, cache: Path) -> float:
    with trace.open("rb", buffering=0) as file:  # into the page cache, as far as that holds it
        while file.read(1 << 22):
            pass
    return measures.cold_index_s(trace, cache)


def _first_s(what: str, served: measures.Served, trace: str, folder: Path) -> float:
    """In a new server on the same index, so that nothing is left from another view."""
    logdir, cache = measures.places_in(folder)
    for derived in cache.glob("*.derived"):
        derived.unlink()
    with tensorboard(logdir, cache, folder / "tensorboard.log") as server:
        while server.answer("runs")["scanning"]:
            time.sleep(0.1)
        server.answer("tracks", trace=trace)
        time.sleep(_PAUSE_S)
        return _ask(server, what, served, trace)


def _ask(server: Server, what: str, served: measures.Served, trace: str) -> float:
    """A reply that is an error ends the benchmark."""
    if what in _QUERIES:
        whole = {"start_ns": 0, "end_ns": served.durations_ns[trace], "pixels": measures.PIXELS}
        reply = server.get(what, query="a", trace=trace, **whole)
    else:
        sides = {"run": served.run, "trace": trace, "baseline_run": served.run}
        reply = server.get("table", view=what, limit=20, baseline_trace=trace, **sides)
    if reply.status != HTTPStatus.OK:
        raise SystemExit(f"{what} was not ready: {reply.body.decode()}")
    return reply.elapsed_s
