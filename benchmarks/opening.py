"""The rows on a trace of about 1 GB: indexing, reopening and zooming."""

import gzip
import shutil
import statistics
from pathlib import Path
from typing import NamedTuple

import measures
from rows import Row, figure, say

_ORJSON = "`orjson.loads`"


class Indexed(NamedTuple):
    rows: list[Row]
    notes: list[str]
    time_s: float
    peak_bytes: int
    yardstick_s: float


def index(
    large: Path, gzipped: Path | None, others: list[Path], folder: Path, repeats: int
) -> Indexed:
    cache, gzipped = folder / "cache", gzipped or _gzip(large, folder / "large.json.gz")
    runs: dict[str, list[float]] = {}

    def note(what: str, time_s: float) -> None:
        runs.setdefault(what, []).append(time_s)

    for repeat in range(repeats):  # taking turns, so that a busy moment falls on both sides
        say(f"timing, {repeat + 1} of {repeats}")
        for trace in others:
            note(f"{_ORJSON} of `{trace.name}`", measures.yardstick(trace).wall_s)
            note(f"`{trace.name}`", measures.cold_index_s(trace, cache))
        yardstick = measures.yardstick(large)  # first, as it brings the file into the page cache
        note(_ORJSON, yardstick.wall_s)
        note("its time outside the kernel", yardstick.user_s)
        note("gzipped", measures.cold_index_s(gzipped, cache))
        note("plain", measures.cold_index_s(large, cache))
        note("reopening", measures.reopen_s(large, cache))
    times_s = {what: statistics.median(each) for what, each in runs.items()}
    yardstick_s, size_mb = times_s[_ORJSON], large.stat().st_size / 1e6
    cache_mb = sum(path.stat().st_size for path in cache.rglob("*")) / 1e6
    views_s = [measures.views_s(large, cache) for _ in range(repeats)]
    slowest_s = max(statistics.median(run[view] for run in views_s) for view in measures.VIEWS)
    say("watching memory")
    peaks_bytes = [measures.cold_index_peak_bytes(path, cache) for path in (large, gzipped)]
    peak_mb = max(peaks_bytes) / 1e6
    rows = [
        Row("cold `tbtrace index`", times_s["plain"], yardstick_s, "s", _ORJSON, 0.25),
        *(
            Row(
                f"the same, of {name}",
                times_s[name],
                times_s[f"{_ORJSON} of {name}"],
                "s",
                f"its {_ORJSON}",
                0.25,
            )
            for name in (f"`{trace.name}`" for trace in others)
        ),
        Row(
            "the large trace gzipped",
            times_s["gzipped"],
            times_s["plain"],
            "s",
            "the plain one",
            1.5,
        ),
        Row("the cache on disk", cache_mb, size_mb, "MB", "the file", 0.4),
        Row("reopening", 1e3 * times_s["reopening"], 1e3 * yardstick_s, "ms", _ORJSON, 0.02),
        Row(
            "the slowest communication view",
            1e3 * slowest_s,
            1e3 * yardstick_s,
            "ms",
            _ORJSON,
            0.05,
        ),
        Row("peak memory, `tbtrace index`, plain or gzip", peak_mb, size_mb, "MB", "the file", 0.6),
    ]
    each_run = "; ".join(f"{what} {', '.join(map(figure, each))}" for what, each in runs.items())
    notes = [f"Times are medians of these runs, in seconds: {each_run}."]
    return Indexed(rows, notes, times_s["plain"], peaks_bytes[0], yardstick_s)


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
