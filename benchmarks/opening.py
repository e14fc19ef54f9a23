"""The rows on a trace of about 1 GB: indexing, reopening and zooming."""

import gzip
import os
import shutil
import statistics
from pathlib import Path
from typing import NamedTuple

import measures
from baseline import md5sum_s
from rows import Row, figure, say

_MD5SUM = "`md5sum`"


class Indexed(NamedTuple):
    rows: list[Row]
    notes: list[str]
    time_s: float
    peak_bytes: int
    baseline_s: float


def index(
    large: Path, gzipped: Path | None, others: list[Path], folder: Path, repeats: int
) -> Indexed:
    cache, gzipped = folder / "cache", gzipped or _gzip(large, folder / "large.json.gz")
    runs: dict[str, list[float]] = {}

    def note(what: str, time_s: float) -> None:
        runs.setdefault(what, []).append(time_s)

    for repeat in range(repeats):  # taking turns, so that a busy moment falls on both sides
        say(f"timing, {repeat + 1} of {repeats}")
        for trace in (*others, large):
            md5sum_s(trace)  # brings the file into the page cache
            note(f"{_MD5SUM} of `{trace.name}`", md5sum_s(trace))
            if trace is not large:
                note(f"`{trace.name}`", measures.cold_index_s(trace, cache))
        note("gzipped", measures.cold_index_s(gzipped, cache))
        note("on one core", measures.cold_index_s(large, cache, on_one_core=True))
        note("scanning only", measures.scan_only_s(large))
        note("plain", measures.cold_index_s(large, cache))
        note("reopening", measures.reopen_s(large, cache))
    times_s = {what: statistics.median(each) for what, each in runs.items()}
    baseline_s, size_mb = times_s[f"{_MD5SUM} of `{large.name}`"], large.stat().st_size / 1e6
    cache_mb = sum(path.stat().st_size for path in cache.rglob("*")) / 1e6
    views_s = [measures.views_s(large, cache) for _ in range(repeats)]
    slowest_s = max(statistics.median(run[view] for run in views_s) for view in measures.VIEWS)
    say("watching memory")
    peaks_bytes = [measures.cold_index_peak_bytes(path, cache) for path in (large, gzipped)]
    peak_mb = max(peaks_bytes) / 1e6
    names = [f"`{trace.name}`" for trace in others]
    rows = [
        Row("cold `tbtrace index`", times_s["plain"], baseline_s, "s", _MD5SUM, 1),
        *(
            Row(
                f"the same, of {name}",
                times_s[name],
                times_s[f"{_MD5SUM} of {name}"],
                "s",
                _MD5SUM,
                1,
            )
            for name in names
        ),
        Row("starting and scanning only", times_s["scanning only"], baseline_s, "s", _MD5SUM),
        Row("the large trace on one core", times_s["on one core"], baseline_s, "s", _MD5SUM),
        Row("the large trace gzipped", times_s["gzipped"], baseline_s, "s", _MD5SUM),
        Row("the cache on disk", cache_mb, size_mb, "MB", "the file", 0.4),
        Row("reopening", 1e3 * times_s["reopening"], 1e3 * baseline_s, "ms", _MD5SUM),
        Row("the slowest communication view", 1e3 * slowest_s, 1e3 * baseline_s, "ms", _MD5SUM),
        Row("peak memory, `tbtrace index`, plain or gzip", peak_mb, size_mb, "MB", "the file", 0.3),
    ]
    each_run = "; ".join(f"{what} {', '.join(map(figure, each))}" for what, each in runs.items())
    notes = [f"Times are medians of these runs, in seconds: {each_run}."]
    if (cores := len(os.sched_getaffinity(0))) > 1:
        serial = (cores * times_s["plain"] / times_s["on one core"] - 1) / (cores - 1)
        notes.append(f"By Amdahl's law, {serial:.0%} of indexing is serial, start-up included.")
    return Indexed(rows, notes, times_s["plain"], peaks_bytes[0], baseline_s)


def zoom(large: Path, small: Path, folder: Path, zooms: int) -> tuple[list[Row], list[str]]:
    say("zooming")
    with measures.serving(large, small, folder) as served:
        of_large, of_small = measures.zoom(served, zooms)
    size_mb, small_mb = (path.stat().st_size / 1e6 for path in (large, small))
    reply_mb = max(of_large.largest_reply_bytes, of_small.largest_reply_bytes) / 1e6
    peak_mb = served.peak_bytes / 1e6
    rows = [
        Row("peak memory, TensorBoard and its indexers", peak_mb, size_mb, "MB", "the file", 0.6),
        measures.zoom_row(of_large, of_small),
        Row("largest `window` reply, uncompressed", reply_mb, 2, "MB", "the limit", 1),
    ]
    medians_ms = " ms and ".join(figure(1e3 * each.median_s) for each in (of_large, of_small))
    return rows, [
        f"Traces: {figure(size_mb)} MB and {figure(small_mb)} MB. "
        f"`window`, median of {zooms} zooms: {medians_ms} ms."
    ]


def _gzip(source: Path, target: Path) -> Path:
    say("gzipping")
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=6) as packed:
        shutil.copyfileobj(plain, packed)
    return target
