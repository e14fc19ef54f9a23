"""Measures opening and zooming a large trace against a bare `orjson.loads`, on Linux.

Prints a Markdown table. "Cold" means an empty index cache; the trace is in the page cache for both
sides. The yardstick needs about ten times the large trace's size in memory.
"""

import argparse
import gzip
import shutil
import statistics
import tempfile
from pathlib import Path

import measures
from rows import Row, figure, hardware, print_table, say

from tb_plugin.backend.store.cache import speed_notices


def main() -> None:
    options = _parse_options()
    with tempfile.TemporaryDirectory(dir=options.work_dir) as work_dir:
        folder, large = Path(work_dir), options.large
        gzipped = options.gzipped or _gzip(large, folder / "large.json.gz")
        rows, notes = _indexing(large, gzipped, folder / "cache", options.repeats)
        say("zooming")
        serving = measures.serve(large, options.small, folder, options.zooms)
    size_mb, small_mb = (path.stat().st_size / 1e6 for path in (large, options.small))
    p95s_ms = 1e3 * serving.large.p95_s, 1e3 * serving.small.p95_s
    reply_mb = max(serving.large.largest_reply_bytes, serving.small.largest_reply_bytes) / 1e6
    peak_mb = serving.peak_bytes / 1e6
    rows += [
        Row("peak memory, TensorBoard and its indexers", peak_mb, size_mb, "MB", "the file", 0.6),
        Row(f"`window` at {measures.PIXELS:,} pixels, p95", *p95s_ms, "ms", "the small trace", 2),
        Row("largest `window` reply, uncompressed", reply_mb, 2, "MB", "the limit", 1),
    ]
    print_table("On the large trace", rows)
    print(f"- Traces: {figure(size_mb)} MB and {figure(small_mb)} MB.")
    medians_ms = (figure(1e3 * zooms.median_s) for zooms in (serving.large, serving.small))
    notes.append(f"`window`, median of {options.zooms} zooms: {' ms and '.join(medians_ms)} ms.")
    for note in (*notes, hardware(), *speed_notices()):
        print(f"- {note}")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path, help="an uncompressed trace of about 1 GB")
    parser.add_argument("small", type=Path, help="one of about 0.1 GB, to compare zooming with")
    parser.add_argument("--gzipped", type=Path, help="the large trace gzipped (default: make it)")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take a median of")
    parser.add_argument("--zooms", type=int, default=400, help="windows to ask of each trace")
    parser.add_argument("--work-dir", type=Path, help="where caches go; it should be a disk")
    options = parser.parse_args()
    if min(options.repeats, options.zooms) < 1:
        parser.error("--repeats and --zooms must be at least 1")
    for path in filter(None, (options.large, options.small, options.gzipped)):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    return options


def _indexing(large: Path, gzipped: Path, cache: Path, repeats: int) -> tuple[list[Row], list[str]]:
    runs = []
    for repeat in range(repeats):  # taking turns, so that a busy moment falls on both sides
        say(f"timing, {repeat + 1} of {repeats}")
        runs.append(
            (
                measures.yardstick_s(large),  # first, as it brings the file into the page cache
                measures.cold_index_s(gzipped, cache),
                measures.cold_index_s(large, cache),
                measures.reopen_s(large, cache),
            )
        )
    columns = list(zip(*runs, strict=True))
    yardstick_s, gzipped_s, plain_s, reopen_s = map(statistics.median, columns)
    size_mb = large.stat().st_size / 1e6
    cache_mb = sum(path.stat().st_size for path in cache.rglob("*")) / 1e6
    views_ms = _views_ms(large, cache, repeats)
    say("watching memory")
    peak_mb = max(measures.cold_index_peak_bytes(path, cache) for path in (large, gzipped)) / 1e6
    rows = [
        Row("cold `tbtrace index`, wall time", plain_s, yardstick_s, "s", "`orjson.loads`", 0.5),
        Row("the same trace gzipped", gzipped_s, plain_s, "s", "the plain one", 1.5),
        Row("the cache on disk", cache_mb, size_mb, "MB", "the file", 0.4),
        Row("reopening", 1e3 * reopen_s, 1e3 * yardstick_s, "ms", "`orjson.loads`", 0.02),
        Row("peak memory, `tbtrace index`, plain or gzip", peak_mb, size_mb, "MB", "the file", 0.6),
        *(
            Row(f"the `{view}` view", time_ms, 1e3 * yardstick_s, "ms", "`orjson.loads`", 0.05)
            for view, time_ms in views_ms.items()
        ),
    ]
    names = "`orjson.loads`", "gzipped", "plain", "reopening"
    each_run = "; ".join(
        f"{name} {', '.join(map(figure, times_s))}"
        for name, times_s in zip(names, columns, strict=True)
    )
    return rows, [f"Times are medians of these runs, in seconds: {each_run}."]


def _views_ms(large: Path, cache: Path, repeats: int) -> dict[str, float]:
    runs = [measures.views_s(large, cache) for _ in range(repeats)]
    return {view: 1e3 * statistics.median(run[view] for run in runs) for view in measures.VIEWS}


def _gzip(source: Path, target: Path) -> Path:
    say("gzipping")
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=6) as packed:
        shutil.copyfileobj(plain, packed)
    return target


if __name__ == "__main__":
    main()
