"""Times from starting `tensorboard` to a drawn timeline, with an empty cache and a warm one."""

import argparse
import tempfile
import time
from pathlib import Path

import chromium
from playwright.sync_api import sync_playwright
from processes import tensorboard

_PATIENCE_MS = 3_600_000

# Looks from within the page, because Playwright's own waits come to pause for half a second.
_FAILURE_OR_NULL = """async (patienceMs) => {
  while (performance.now() < patienceMs) {
    const tab = document.querySelector("iframe")?.contentDocument;
    if (tab?.querySelector(".timeline[aria-busy=false]")) return null;
    const failure = tab?.querySelector(".error[role=alert]");
    if (failure) return failure.textContent;
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
  return "no timeline was drawn";
}"""


def first_timeline_s(trace: Path, cache: Path, work_dir: Path) -> float:
    """Until every track on screen and the minimap are drawn.

    The browser runs before the clock starts, and has nothing of TensorBoard's page in its cache.
    """
    trace.stat()  # a link to nothing would leave the tab waiting for a trace
    with tempfile.TemporaryDirectory(dir=work_dir) as name, sync_playwright() as playwright:
        logdir = Path(name, "run")
        logdir.mkdir()
        # Under this name even a file that is no trace is listed, with its error.
        (logdir / "worker.pt.trace.json").symlink_to(trace.absolute())
        browser = playwright.chromium.launch(
            executable_path=chromium.find_chromium(), args=chromium.flags("127.0.0.1")
        )
        page = browser.new_page(viewport=chromium.VIEWPORT)
        started_s = time.perf_counter()
        with tensorboard(logdir, cache, Path(name, "tensorboard.log")) as server:
            page.goto(f"{server.url}#profiler&profiler_view=timeline", wait_until="commit")
            if failure := page.evaluate(_FAILURE_OR_NULL, _PATIENCE_MS):
                raise SystemExit(f"{trace}: {failure}")
            return time.perf_counter() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--work-dir", type=Path, help="where the cache goes")
    options = parser.parse_args()
    if not options.trace.is_file():
        parser.error(f"{options.trace} is not a file")
    with tempfile.TemporaryDirectory(dir=options.work_dir) as name:
        for state in ("empty", "warm"):
            time_s = first_timeline_s(options.trace, Path(name, "cache"), Path(name))
            print(f"{state} cache: {time_s:.3g} s")


if __name__ == "__main__":
    main()
