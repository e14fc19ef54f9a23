"""The subprocess that indexes one trace. It reports to jobs.py in JSON, one line at a time."""

import json
import os
import sys
import threading
from collections.abc import Callable

from tb_plugin.backend.errors import TraceError
from tb_plugin.backend.location import locate
from tb_plugin.backend.store.cache import Cache

_NICENESS = 5  # the server's replies come first


def main(path: str, cache_folder: str) -> None:
    serve(lambda: Cache(cache_folder).prepare(locate(path), lambda done: _say(progress=done)))


def serve(work: Callable[[], object]) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        work()
    except TraceError as error:
        _say(error=error.cause)


def _say(**message: float | str) -> None:
    print(json.dumps(message), flush=True)


def _exit_with_parent() -> None:
    """The parent holds the other end of stdin, which closes however the parent dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
