"""Measures the timeline's frames and memory in Chromium while a script zooms and pans.

Prints a Markdown table. Both traces follow the same paths, by turns. Chromium runs headless and
without a GPU, so it draws in software.
"""

import argparse
import math
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, sync_playwright
from processes import Server, tensorboard
from rows import Row

_FLAGS = ["--disable-gpu", "--disable-background-networking", "--enable-precise-memory-info"]
_PATIENCE_MS = 600_000

# Every frame moves the window, by the events that a wheel sends. It dives from the whole trace to
# 1/4096 of it and back, twice, each time elsewhere, and sways by up to two screens a second.
_TOUR = """async (plot, [seconds, round]) => {
  const {left, top, width} = plot.getBoundingClientRect();
  const wheel = (across, more) => plot.dispatchEvent(
    new WheelEvent("wheel", {clientX: left + across * width, clientY: top, ...more}),
  );
  const framesMs = [];
  let [peakBytes, depth] = [0, 0];
  const startedMs = await new Promise(requestAnimationFrame);
  for (let lastMs = startedMs; lastMs - startedMs < 1000 * seconds; ) {
    const nowMs = await new Promise(requestAnimationFrame);
    const dives = (2 * (nowMs - startedMs)) / (1000 * seconds);
    const across = (0.2 + 0.618 * (2 * round + Math.floor(dives))) % 1;
    const wanted = 6 * (1 - Math.cos(2 * Math.PI * dives));
    for (let rest = wanted - depth; rest; ) {
      const doublings = Math.max(-0.5, Math.min(0.5, rest));
      wheel(across, {ctrlKey: true, deltaY: -50 * doublings});  // as a pinch sends them
      rest -= doublings;
    }
    wheel(across, {deltaX: 2 * width * Math.sin(nowMs / 300) * (nowMs - lastMs) / 1000});
    framesMs.push(nowMs - lastMs);
    peakBytes = Math.max(peakBytes, performance.memory.usedJSHeapSize);
    [lastMs, depth] = [nowMs, wanted];
  }
  return [framesMs, peakBytes];
}"""


class Tour(NamedTuple):
    frames_ms: list[float]
    work_ms: float  # the CPU time of the page's thread
    peak_bytes: int  # with garbage
    kept_bytes: int  # after it is collected


class Visitor:
    """One trace's timeline, in a window of its own."""

    def __init__(self, browser: Browser, server: Server, trace_id: str) -> None:
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(_PATIENCE_MS)
        page.goto(f"{server.url}#profiler&profiler_view=timeline&profiler_trace={trace_id}")
        self._frame = page.frame_locator("iframe")
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("Performance.enable")
        self._settle()

    def tour(self, seconds: float, number: int) -> Tour:
        before_s = self._thread_time_s()
        frames_ms, peak_bytes = self._frame.locator(".plot").evaluate(_TOUR, [seconds, number])
        work_ms = 1e3 * (self._thread_time_s() - before_s)
        self._settle()
        self._devtools.send("HeapProfiler.collectGarbage")
        kept_bytes = self._devtools.send("Runtime.getHeapUsage")["usedSize"]
        return Tour(frames_ms, work_ms, peak_bytes, kept_bytes)

    def _settle(self) -> None:
        self._frame.locator(".timeline[aria-busy=false]").wait_for()

    def _thread_time_s(self) -> float:
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        return float(next(each["value"] for each in metrics if each["name"] == "ThreadTime"))


def main() -> None:
    options = _parse_options()
    with tempfile.TemporaryDirectory(dir=options.work_dir) as work_dir:
        large, small = _measure(options, Path(work_dir))
    peak_mb = max(tour.peak_bytes for tour in large) / 1e6
    kept_mb = [tour.kept_bytes / 1e6 for tour in large]
    halfway_mb = kept_mb[len(kept_mb) // 2 - 1]  # until then, the cache of tiles is filling
    rows = [
        Row("frame time, p95", _p95_ms(large), _p95_ms(small), "ms", "the small trace", 1.5),
        Row("peak JS heap, with TensorBoard's own", peak_mb, 200, "MB", "the limit", 1),
        Row("JS heap after the last tour", kept_mb[-1], halfway_mb, "MB", "halfway", 1.1),
    ]
    print("| On the large trace | Measured | Against | Ratio | At most | Met |")
    print("|---|---|---|---|---|---|", *rows, "", sep="\n")
    for path, tours in ((options.large, large), (options.small, small)):
        frames_ms = [frame_ms for tour in tours for frame_ms in tour.frames_ms]
        work_ms = sum(tour.work_ms for tour in tours) / len(frames_ms)
        print(
            f"- {path.stat().st_size / 1e6:,.0f} MB: {1e3 / statistics.mean(frames_ms):.3g} frames "
            f"a second, and {work_ms:.3g} ms of the page's CPU time a frame."
        )
    heaps = ", ".join(f"{size_mb:.3g}" for size_mb in kept_mb)
    print(f"- JS heap after each tour of {options.seconds:g} s on the large trace: {heaps} MB.")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path, help="a trace of about 1 GB")
    parser.add_argument("small", type=Path, help="one of about 10 MB, with the same tracks")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a tour")
    parser.add_argument("--tours", type=int, default=4, help="on each trace")
    parser.add_argument("--chromium", default=shutil.which("chromium"), help="default: on PATH")
    parser.add_argument("--work-dir", type=Path, help="where the cache goes")
    options = parser.parse_args()
    if options.tours < 2 or not 0 < options.seconds < math.inf:
        parser.error("--tours must be at least 2, and --seconds a positive number")
    if not options.chromium:
        parser.error("there is no chromium on PATH: name one with --chromium")
    for path in (options.large, options.small):
        if not path.is_file():
            parser.error(f"{path} is not a file")
    return options


def _measure(options: argparse.Namespace, folder: Path) -> tuple[list[Tour], list[Tour]]:
    for run, trace in (("large", options.large), ("small", options.small)):
        (folder / "runs" / run).mkdir(parents=True)
        (folder / "runs" / run / trace.name).symlink_to(trace.absolute())
    with (
        tensorboard(folder / "runs", folder / "cache", folder / "tensorboard.log") as server,
        sync_playwright() as playwright,
    ):
        while (listing := server.answer("runs"))["scanning"]:
            time.sleep(0.1)
        ids = {run["name"]: run["traces"][0]["id"] for run in listing["runs"]}
        browser = playwright.chromium.launch(executable_path=options.chromium, args=_FLAGS)
        large, small = (Visitor(browser, server, ids[run]) for run in ("large", "small"))
        pairs = []
        for number in range(options.tours):
            print(f"tour {number + 1} of {options.tours}", file=sys.stderr)
            pairs.append([visitor.tour(options.seconds, number) for visitor in (large, small)])
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _p95_ms(tours: list[Tour]) -> float:
    frames_ms = sorted(frame_ms for tour in tours for frame_ms in tour.frames_ms)
    return frames_ms[math.ceil(0.95 * len(frames_ms)) - 1]


if __name__ == "__main__":
    main()
