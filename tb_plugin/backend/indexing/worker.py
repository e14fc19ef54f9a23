"""The subprocess that indexes, one task after another. pool.py writes to it, in lines of JSON."""

import gc
import json
import os
import pkgutil
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from typing import Any

from tb_plugin.backend.analysis.summary import index_timeline_first, index_trace
from tb_plugin.backend.files.location import AnyPath, locate
from tb_plugin.backend.files.remote.path import forget_files
from tb_plugin.backend.indexing.tuning import tune_process
from tb_plugin.backend.model.errors import TraceError
from tb_plugin.backend.model.trace import Facts
from tb_plugin.backend.store.cache import Cache, OnProgress
from tb_plugin.backend.store.container import verified_versions
from tb_plugin.backend.timeline.tracks import derive_tracks

_PROGRESS_EVERY_S = 0.1  # each line wakes a thread of the parent
_IMPORTED_LATE = ("filelock", "numpy.ma", "tb_plugin.backend.readers.kineto")
_COUNTERS_WAIT_S = 0.2  # if they come later than the other tracks, the page fetches and draws twice


def index(path: str, cache_folder: str, is_timeline_first: bool = False) -> dict[str, Any]:
    """What the tab's indexers, the command's processes and a cluster's workers all run.

    A progress of 1 says that the timeline can be drawn, though the work goes on.
    """
    sent_at_s, cache, file = time.monotonic(), Cache(cache_folder), locate(path)

    def on_progress(done: float) -> None:
        nonlocal sent_at_s
        if done < 1 and time.monotonic() - sent_at_s >= _PROGRESS_EVERY_S:
            sent_at_s = time.monotonic()
            _send(progress=done)

    return asdict((_index_for_tab if is_timeline_first else index_trace)(cache, file, on_progress))


def _index_for_tab(cache: Cache, file: AnyPath, on_progress: OnProgress) -> Facts:
    """Also works out the counter tracks, and tells the server which files it need not check."""
    verified_before = verified_versions()

    def vouch() -> None:
        _send(verified=list(verified_versions() - verified_before))

    def derive_counters() -> None:
        with suppress(TraceError):  # whoever asks for them tries again, and is told
            derive_tracks(trace, cache, file)

    def on_drawable() -> None:
        wait([counters], _COUNTERS_WAIT_S)
        vouch()
        _send(progress=1.0)

    trace = cache.open(file, on_progress)
    vouch()
    with ThreadPoolExecutor(1) as aside:
        counters = aside.submit(derive_counters)
        return index_timeline_first(cache, file, on_progress, on_drawable)


def main(niceness: int) -> None:
    tune_process()
    tasks = queue.SimpleQueue[bytes]()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(niceness)
    for module in _IMPORTED_LATE:  # a worker that is started ahead has time for them now
        import_module(module)
    gc.freeze()  # modules live to the end, so no collection need visit them
    while True:
        function, arguments, settings = json.loads(tasks.get())
        os.environ.update(settings)
        forget_files()  # they may have changed since the last task
        try:
            _send(result=pkgutil.resolve_name(function)(*arguments))
        except TraceError as error:
            _send(error=error.cause)


def _send(**message: object) -> None:
    print(f"\n{json.dumps(message)}", flush=True)  # a library may have left a line open


def _listen(tasks: "queue.SimpleQueue[bytes]") -> None:
    """The parent holds the other end of stdin, which closes however the parent dies."""
    # Not sys.stdin, whose lock would be held when an uncaught error shuts Python down.
    with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as lines:
        for line in lines:
            tasks.put(line)
    os._exit(1)
