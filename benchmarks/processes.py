"""Starts the installed programs, and watches their memory."""

import gzip
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import psutil

BIN = Path(sys.executable).parent

_SAMPLE_EVERY_S = 0.005
_SAMPLES_PER_LISTING = 20  # listing the family at each sample takes a third of a core
_ANONYMOUS_KIB = re.compile(r"^RssAnon:\s*(\d+)", re.M)
_ADDRESS = re.compile(r"TensorBoard \S+ at (http://\S+)")


class PeakMemory:
    """The peak summed anonymous RSS of a process and its descendants, inside a `with`."""

    def __init__(self, pid: int) -> None:
        self.bytes = 0
        self._root, self._done = psutil.Process(pid), threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> "PeakMemory":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        family, samples = [self._root], count()
        while not self._done.wait(_SAMPLE_EVERY_S):
            if next(samples) % _SAMPLES_PER_LISTING == 0:
                with suppress(psutil.NoSuchProcess):
                    family = [self._root, *self._root.children(recursive=True)]
            self.bytes = max(self.bytes, sum(map(_anonymous_bytes, family)))


def _anonymous_bytes(process: psutil.Process) -> int:
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):  # it has ended
        return 0
    return 1024 * sum(map(int, _ANONYMOUS_KIB.findall(status)))


class Reply(NamedTuple):
    status: int
    body: bytes  # inflated
    elapsed_s: float  # until the last byte arrived


class Server(NamedTuple):
    pid: int
    url: str

    def get(self, route: str, **parameters: object) -> Reply:
        """Asks as a browser does, so the time includes the server's compression."""
        url = f"{self.url}data/plugin/profiler/{route}?{urlencode(parameters)}"
        opener = build_opener(ProxyHandler({}))
        started_s = time.perf_counter()
        try:
            with opener.open(Request(url, headers={"Accept-Encoding": "gzip"})) as reply:
                body = reply.read()
        except HTTPError as error:
            raise SystemExit(f"{route}: {error.read().decode()}") from error
        elapsed_s = time.perf_counter() - started_s
        is_packed = reply.headers["Content-Encoding"] == "gzip"
        return Reply(reply.status, gzip.decompress(body) if is_packed else body, elapsed_s)

    def answer(self, route: str, **parameters: object) -> Any:
        """The route's JSON, once the trace is indexed."""
        while (reply := self.get(route, **parameters)).status == 202:
            time.sleep(0.1)
        return json.loads(reply.body)


@contextmanager
def tensorboard(logdir: Path, cache: Path, log: Path) -> Iterator[Server]:
    flags = ["--logdir", str(logdir), "--profiler_cache_dir", str(cache)]
    command = [str(BIN / "tensorboard"), "--host", "127.0.0.1", "--port", "0", *flags]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            while not (address := _ADDRESS.search(log.read_text())):
                if process.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            yield Server(process.pid, address[1])
        finally:
            process.terminate()
