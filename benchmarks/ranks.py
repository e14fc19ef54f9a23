"""Measures a run of 1,024 ranks against one of 100, in `tbtrace index` and in the tab, on Linux.

Prints a Markdown table. The ranks are synthetic: one machine's eight, from samples/generate_llm.py,
copied under other rank numbers. The slow one is copied only once. With a trace for the baseline, a
second table has the time until the Overview's breakdown shows, as a ratio to `md5sum` of it.
"""

import argparse
import gzip
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil
from baseline import baseline_s
from processes import BIN, Server, tensorboard
from rows import Row, hardware, print_table, say
from tab_timing import time_tab

from tb_plugin.backend.files.compression import deflate_library

_GENERATOR = Path(__file__).parents[1] / "samples/generate_llm.py"
_SIMULATED, _SLOW = 8, 4
_MAX_TIME, _MAX_BREAKDOWN = 12, 0.75
_POLL_S, _WATCH_S = 0.25, 0.1
_ANONYMOUS_KIB = re.compile(r"^RssAnon:\s*(\d+)", re.M)
# The tables of the whole run that each page asks for, with their numbers of rows. The Overview
# then asks for `findings`, which replays the job, but shows everything else without waiting.
_PAGES: dict[str, dict[str, dict[str, int]]] = {
    "overview": {"overview": {}, "quick-findings": {}, "steps": {"limit": 10}},
    "overlap": {"overlap": {"limit": 20}, "overlap-steps": {}, "exposed": {"limit": 10}},
    "collectives": {"collective-groups": {}, "tensors": {}, "collectives": {"limit": 20}},
    "stragglers": {"stragglers": {"limit": 24}},
}
# What the Overview asks for, all at once, until its breakdown shows: the run's overview, and these.
_OF_ONE_TRACE = ("overview", "devices", "summary", "step-chart", "step-list", "phase-list")

_Figures = dict[tuple[str, str], float]  # by what is measured, and its unit


def measure(work_dir: Path, many: int = 1024, few: int = 100, repeats: int = 1) -> list[Row]:
    with tempfile.TemporaryDirectory(dir=work_dir) as name:
        folder = Path(name)
        write_seed(folder / "seed")
        small, large = (_measure_run(folder, ranks, repeats) for ranks in (few, many))
    base = f"{few:,} ranks"
    return [
        Row(what, value, small[what, unit], unit, base, _MAX_TIME if unit == "s" else None)
        for (what, unit), value in large.items()
    ]


def measure_breakdown(work_dir: Path, trace: Path, ranks: int, repeats: int) -> list[Row]:
    """Once the run is indexed, and in a new server each time."""
    with tempfile.TemporaryDirectory(dir=work_dir) as name:
        folder = Path(name)
        logdir, cache, log = folder / "runs", folder / "cache", folder / "tensorboard.log"
        write_seed(folder / "seed")
        write_run(folder / "seed", logdir / "run", ranks)
        _index(logdir, cache)
        asking_s, loading_s = [], []
        for _ in range(repeats):
            with tensorboard(logdir, cache, log) as server:
                asking_s.append(_breakdown_s(server, ranks))
            loading_s.append(time_tab(logdir, cache, log, "overview", ".step-charts").from_frame_s)
    against = baseline_s(trace), "s", "`md5sum`", _MAX_BREAKDOWN
    return [
        Row("its requests, once the ranks are listed", statistics.median(asking_s), *against),
        Row("in Chromium, from the tab's frame loading", statistics.median(loading_s), *against),
    ]


def _breakdown_s(server: Server, ranks: int) -> float:
    _list(server, ranks)
    first = server.answer("runs")["runs"][0]["traces"][0]["id"]

    def count_pending(view: str, trace: str) -> int:
        return int(server.answer("table", run="run", view=view, trace=trace)["pending"])

    started_s = time.perf_counter()
    with ThreadPoolExecutor() as threads:
        traces = ["", *[first] * len(_OF_ONE_TRACE)]
        if sum(threads.map(count_pending, ["overview", *_OF_ONE_TRACE], traces)):
            raise SystemExit("overview: some ranks are not ready")
    return time.perf_counter() - started_s


def _measure_run(folder: Path, ranks: int, repeats: int) -> _Figures:
    say(f"{ranks:,} ranks")
    logdir, cache, log = folder / f"{ranks}", folder / "cache", folder / "tensorboard.log"
    write_run(folder / "seed", logdir / "run", ranks)
    figures = _index(logdir, cache)
    shutil.rmtree(cache)
    with tensorboard(logdir, cache, log) as server, _watching(server.pid, "the tab", figures):
        figures |= _fill(server, ranks)
    for page in _PAGES:
        times_s = []
        for _ in range(repeats):  # a server each, since it remembers what it works out
            with tensorboard(logdir, cache, log) as server:
                times_s.append(_first_load_s(server, page, ranks))
        figures[f"the {page} page, once indexed", "s"] = statistics.median(times_s)
    shutil.rmtree(cache)
    return figures


def _first_load_s(server: Server, page: str, ranks: int) -> float:
    _list(server, ranks)
    started_s = time.perf_counter()
    if _load(server, page):
        raise SystemExit(f"{page}: some ranks are not ready")
    return time.perf_counter() - started_s


def _slow_rank(ranks: int) -> int:
    return 2 * ranks // 3


def write_seed(seed: Path) -> None:
    flags = "--ranks", str(_SIMULATED), "--slow-rank", str(_SLOW), "--steps", "1"
    subprocess.run([sys.executable, _GENERATOR, seed, *flags], check=True)


def write_run(seed: Path, run: Path, ranks: int) -> None:
    run.mkdir(parents=True)
    usual = cycle(first for first in range(_SIMULATED) if first != _SLOW)
    originals = [_SLOW if rank == _slow_rank(ranks) else next(usual) for rank in range(ranks)]
    for first in set(originals):
        [source] = seed.glob(f"rank{first}.*")
        text = gzip.decompress(source.read_bytes())
        text = re.sub(rb'("(?:world_size|pg_size|Group size)": )\d+', rb"\g<1>%d" % ranks, text)
        for rank in (rank for rank, original in enumerate(originals) if original == first):
            packer = deflate_library.compressobj(1, deflate_library.DEFLATED, 31)
            own = text.replace(b'"rank": %d,' % first, b'"rank": %d,' % rank, 1)
            path = run / f"rank{rank}.pt.trace.json.gz"
            path.write_bytes(packer.compress(own) + packer.flush())
            os.utime(path, (1e9, 1e9))  # the tab waits a second for a file that is new


def _index(logdir: Path, cache: Path) -> _Figures:
    command = [str(BIN / "tbtrace"), "index", str(logdir), "--cache-dir", str(cache)]
    figures, started_s = _Figures(), time.perf_counter()
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        _watching(process.pid, "`tbtrace index`", figures),
    ):
        _, messages = process.communicate()
        figures["cold `tbtrace index`", "s"] = time.perf_counter() - started_s
    if process.returncode:
        raise SystemExit(messages.strip())
    return figures


def _fill(server: Server, ranks: int) -> _Figures:
    """With an empty cache, asking for all four pages again and again, as four open tabs would."""
    started_s = time.perf_counter()
    _list(server, ranks)
    listed_s = time.perf_counter() - started_s
    while sum(_load(server, page) for page in _PAGES):
        server.answer("runs")
        time.sleep(_POLL_S)
    filled_s = time.perf_counter() - started_s
    [worst] = server.answer("table", run="run", view="stragglers", limit=1)["rows"]
    if worst["rank"] != _slow_rank(ranks):
        raise SystemExit(f"rank {worst['rank']} is blamed, and not rank {_slow_rank(ranks)}")
    return {
        ("the tab lists every rank", "s"): listed_s,
        ("the tab's four pages show every rank, from cold", "s"): filled_s,
    }


def _list(server: Server, ranks: int) -> None:
    while sum(len(run["traces"]) for run in server.answer("runs")["runs"]) < ranks:
        time.sleep(_POLL_S / 5)


def _load(server: Server, page: str) -> int:
    """How many traces the page still lacks."""
    tables = [server.answer("table", run="run", view=v, **rows) for v, rows in _PAGES[page].items()]
    if errors := tables[0]["errors"]:
        raise SystemExit(errors[0])
    return int(max(table["pending"] for table in tables))


@contextmanager
def _watching(pid: int, what: str, figures: _Figures) -> Iterator[None]:
    """Adds the peaks of a process and its descendants together."""
    root, done, memory_mb, files = psutil.Process(pid), threading.Event(), [0.0], [0]

    def watch() -> None:
        while not done.wait(_WATCH_S):
            with suppress(psutil.Error, OSError):
                family = root, *root.children(recursive=True)
                status = "".join(Path(f"/proc/{each.pid}/status").read_text() for each in family)
                memory_mb.append(1024 * sum(map(int, _ANONYMOUS_KIB.findall(status))) / 1e6)
                files.append(sum(each.num_fds() for each in family))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    figures[f"peak memory, {what}", "MB"] = max(memory_mb)
    figures[f"peak open files, {what}", "files"] = max(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--many", type=int, default=1024, metavar="RANKS", help="default: 1024")
    parser.add_argument("--few", type=int, default=100, metavar="RANKS", help="default: 100")
    parser.add_argument("--work-dir", type=Path, help="where runs and caches go; a disk")
    parser.add_argument("--baseline", type=Path, metavar="TRACE", help="the 1 GB trace")
    parser.add_argument("--only-breakdown", action="store_true", help="leave out the first table")
    parser.add_argument("--repeats", type=int, default=3, help="of the breakdown, for a median")
    options = parser.parse_args()
    if options.only_breakdown and not options.baseline:
        parser.error("--only-breakdown needs --baseline")
    if not 0 < options.few < options.many:
        parser.error("--few must be at least 1, and less than --many")
    work_dir, many = options.work_dir or Path(tempfile.gettempdir()), options.many
    if not options.only_breakdown:
        print_table(f"With {many:,} ranks", measure(work_dir, many, options.few))
    if options.baseline:
        rows = measure_breakdown(work_dir, options.baseline, many, options.repeats)
        print_table(f"The Overview of {many:,} ranks, until its breakdown shows", rows)
    print(f"- {hardware()}")


if __name__ == "__main__":
    main()
