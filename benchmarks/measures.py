"""The single measurements that the benchmarks share."""

import math
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from processes import BIN, PeakMemory, Server, tensorboard
from rows import Row

import tb_plugin

PIXELS = 1600
VIEWS = ("overlap", "overlap-steps", "exposed", "collectives", "collective-groups", "stragglers")

_NARROWEST_NS = 1000
_SEED = 1


class Zooms(NamedTuple):
    median_s: float
    p95_s: float
    largest_reply_bytes: int


class Served(NamedTuple):
    server: Server
    run: str
    durations_ns: dict[str, int]  # by id, the larger trace first
    peak_bytes: int  # until both were indexed


def cold_index_s(trace: Path, cache: Path, *, on_one_core: bool = False) -> float:
    """The whole process, from its start to its exit."""
    shutil.rmtree(cache, ignore_errors=True)
    started_s = time.perf_counter()
    with _indexing(trace, cache) as process:
        if on_one_core:
            os.sched_setaffinity(process.pid, [min(os.sched_getaffinity(0))])
    return time.perf_counter() - started_s


def scan_only_s(trace: Path) -> float:
    """A process that does only what any indexer with this scanner must do. See scan_only.py."""
    started_s = time.perf_counter()
    subprocess.run([BIN / "python", Path(__file__).with_name("scan_only.py"), trace], check=True)
    return time.perf_counter() - started_s


def cold_index_peak_bytes(trace: Path, cache: Path) -> int:
    """A run of its own, because watching takes processor time."""
    shutil.rmtree(cache, ignore_errors=True)
    with _indexing(trace, cache) as process, PeakMemory(process.pid) as peak:
        process.wait()
    return peak.bytes


def reopen_s(trace: Path, cache: Path) -> float:
    open_trace = tb_plugin.open_trace  # which imports the package
    started_s = time.perf_counter()
    open_trace(trace, cache_dir=cache).tracks()
    return time.perf_counter() - started_s


def views_s(trace: Path, cache: Path) -> dict[str, float]:
    """Each view of an indexed trace, with all its rows. None keeps anything between calls."""
    report, times_s = tb_plugin.report, {}
    for view in VIEWS:
        started_s = time.perf_counter()
        list(report(view, trace, cache_dir=cache))
        times_s[view] = time.perf_counter() - started_s
    return times_s


def places_in(folder: Path) -> tuple[Path, Path]:
    """The logdir and the cache of `serving`."""
    return folder / "runs", folder / "server-cache"


@contextmanager
def serving(large: Path, small: Path, folder: Path) -> Iterator[Served]:
    """Opens both traces in a real TensorBoard with an empty cache."""
    logdir, cache = places_in(folder)
    logdir.mkdir()
    (logdir / "large").symlink_to(large.absolute())
    (logdir / "small").symlink_to(small.absolute())
    with tensorboard(logdir, cache, folder / "tensorboard.log") as server:
        with PeakMemory(server.pid) as peak:
            while (listing := server.answer("runs"))["scanning"]:
                time.sleep(0.1)
            ids = {trace["file"]: trace["id"] for trace in listing["runs"][0]["traces"]}
            durations_ns = {
                trace: server.answer("tracks", trace=trace)["duration_ns"]
                for trace in (ids["large"], ids["small"])
            }
        yield Served(server, listing["runs"][0]["name"], durations_ns, peak.bytes)


@contextmanager
def _indexing(trace: Path, cache: Path) -> Iterator["subprocess.Popen[str]"]:
    command = [str(BIN / "tbtrace"), "index", str(trace), "--cache-dir", str(cache)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        yield process
        _, messages = process.communicate()
    if process.returncode:
        raise SystemExit(messages.strip())


def zoom(served: Served, count: int) -> list[Zooms]:
    """The traces take turns, so that a busy moment of the machine falls on both."""
    windows = {trace: random_windows(ns, count) for trace, ns in served.durations_ns.items()}
    times_s: dict[str, list[float]] = {trace: [] for trace in windows}
    largest_bytes = dict.fromkeys(windows, 0)
    for turn in range(count):
        for trace in windows:
            start_ns, end_ns = windows[trace][turn]
            reply = served.server.get(
                "window", trace=trace, start_ns=start_ns, end_ns=end_ns, pixels=PIXELS
            )
            times_s[trace].append(reply.elapsed_s)
            largest_bytes[trace] = max(largest_bytes[trace], len(reply.body))
    return [
        Zooms(statistics.median(each), sorted(each)[math.ceil(0.95 * count) - 1], largest_bytes[t])
        for t, each in times_s.items()
    ]


def zoom_row(larger: Zooms, small: Zooms) -> Row:
    p95s_ms = 1e3 * larger.p95_s, 1e3 * small.p95_s
    return Row(f"`window` at {PIXELS:,} pixels, p95", *p95s_ms, "ms", "the small trace", 2)


def random_windows(duration_ns: int, count: int) -> list[tuple[int, int]]:
    """The whole trace, and then anywhere in it at a random width.

    Widths take turns: log-uniform down to 1 µs, as a person zooms; and uniform, which is mostly
    zoomed far out and costs more.
    """
    chance, whole_ns = random.Random(_SEED), max(duration_ns, _NARROWEST_NS)
    windows = [(0, whole_ns)]
    while len(windows) < count:
        width_ns = int(_NARROWEST_NS * (whole_ns / _NARROWEST_NS) ** chance.random())
        if len(windows) % 2:
            width_ns = chance.randint(_NARROWEST_NS, whole_ns)
        start_ns = int(chance.random() * (whole_ns - width_ns))
        windows.append((start_ns, start_ns + width_ns))
    return windows
