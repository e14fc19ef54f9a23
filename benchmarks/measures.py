"""Each measurement of open_trace.py."""

import math
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from processes import BIN, PeakMemory, Server, tensorboard

import tb_plugin

PIXELS = 1600
VIEWS = ("overlap", "overlap-steps", "exposed", "collectives", "collective-groups", "stragglers")

_NARROWEST_NS = 1000
_SEED = 1
_YARDSTICK = """
import os, sys, time, orjson
data = open(sys.argv[1], "rb").read()
started_s = time.perf_counter()
trace = orjson.loads(data)
print(time.perf_counter() - started_s, flush=True)
os._exit(0)
"""


class Zooms(NamedTuple):
    median_s: float
    p95_s: float
    largest_reply_bytes: int


class Serving(NamedTuple):
    peak_bytes: int
    large: Zooms
    small: Zooms


def yardstick_s(trace: Path) -> float:
    """`orjson.loads` alone: neither reading the file nor freeing the result."""
    return float(subprocess.check_output([sys.executable, "-c", _YARDSTICK, trace]))


def cold_index_s(trace: Path, cache: Path) -> float:
    """The whole process, from its start to its exit."""
    shutil.rmtree(cache, ignore_errors=True)
    started_s = time.perf_counter()
    with _indexing(trace, cache):
        pass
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


def serve(large: Path, small: Path, folder: Path, zooms: int) -> Serving:
    """Opens both traces in a real TensorBoard with an empty cache, and then zooms about."""
    logdir = folder / "runs"
    logdir.mkdir()
    (logdir / "large").symlink_to(large.absolute())
    (logdir / "small").symlink_to(small.absolute())
    with tensorboard(logdir, folder / "server-cache", folder / "tensorboard.log") as server:
        with PeakMemory(server.pid) as peak:
            while (listing := server.answer("runs"))["scanning"]:
                time.sleep(0.1)
            ids = {trace["file"]: trace["id"] for trace in listing["runs"][0]["traces"]}
            durations_ns = {
                trace: server.answer("tracks", trace=trace)["duration_ns"]
                for trace in (ids["large"], ids["small"])
            }
        return Serving(peak.bytes, *_zoom(server, durations_ns, zooms))


@contextmanager
def _indexing(trace: Path, cache: Path) -> Iterator["subprocess.Popen[str]"]:
    command = [str(BIN / "tbtrace"), "index", str(trace), "--cache-dir", str(cache)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        yield process
        _, messages = process.communicate()
    if process.returncode:
        raise SystemExit(messages.strip())


def _zoom(server: Server, durations_ns: dict[str, int], count: int) -> list[Zooms]:
    """The traces take turns, so that a busy moment of the machine falls on both."""
    windows = {trace: _windows(duration_ns, count) for trace, duration_ns in durations_ns.items()}
    times_s: dict[str, list[float]] = {trace: [] for trace in windows}
    largest_bytes = dict.fromkeys(windows, 0)
    for turn in range(count):
        for trace in windows:
            start_ns, end_ns = windows[trace][turn]
            reply = server.get(
                "window", trace=trace, start_ns=start_ns, end_ns=end_ns, pixels=PIXELS
            )
            times_s[trace].append(reply.elapsed_s)
            largest_bytes[trace] = max(largest_bytes[trace], len(reply.body))
    return [
        Zooms(statistics.median(each), sorted(each)[math.ceil(0.95 * count) - 1], largest_bytes[t])
        for t, each in times_s.items()
    ]


def _windows(duration_ns: int, count: int) -> list[tuple[int, int]]:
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
