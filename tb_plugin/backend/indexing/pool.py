"""Subprocesses that run worker.py. They are reused: starting one costs more than a small trace."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.model.errors import describe_os_error, without_secrets
from tb_plugin.backend.store.container import trust

# The worker gets this process's import path, so that it runs the same code from any folder.
_START = "import sys; sys.path[:] = sys.argv[2:]; from {} import main; main(int(sys.argv[1]))"
# They shape what is written, so they go with each task, even to another machine.
_SETTINGS = ("TBTRACE_COMM_PATTERN", "TBTRACE_CACHE_LIMIT_GB")
_MESSAGES = ('{"progress"', '{"verified"', '{"result"', '{"error"')
_IDLE_S = 3.0
_AHEAD_S = 300.0  # from starting TensorBoard to opening the tab

_log = logging.getLogger(__name__)


class Task(NamedTuple):
    """A call for a worker process to make. It travels as JSON."""

    function: str  # as "module:name"
    arguments: Sequence[Any]
    settings: dict[str, str]

    @classmethod
    def to_call(cls, function: str, *arguments: Any) -> "Task":
        return cls(function, arguments, {name: os.environ.get(name, "") for name in _SETTINGS})

    @classmethod
    def to_index(cls, path: AnyPath, cache_folder: Path, is_timeline_first: bool = False) -> "Task":
        function = "tb_plugin.backend.indexing.worker:index"
        return cls.to_call(function, str(path.absolute()), str(cache_folder), is_timeline_first)


class TaskResult(NamedTuple):
    result: Any = None
    error: str | None = None
    was_killed: bool = False  # so the file may not be at fault
    elapsed_s: float = 0.0


class Worker:
    """One subprocess, which runs one task at a time."""

    def __init__(self, niceness: int) -> None:
        self._process = start_python(
            "tb_plugin.backend.indexing.worker",
            niceness,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        self._was_killed = False

    @property
    def is_alive(self) -> bool:
        return not self._was_killed and self._process.poll() is None

    def run(self, task: Task, on_progress: Callable[[float], None] = lambda _: None) -> TaskResult:
        started_s, last_output = time.monotonic(), ""
        with suppress(OSError):  # it has died, and its status says how
            print(json.dumps(task), file=self._process.stdin, flush=True)
        for line in self._process.stdout or ():
            if line.startswith(_MESSAGES) and line.endswith("}\n"):
                if "progress" in (message := json.loads(line)):
                    on_progress(message["progress"])
                elif "verified" in message:
                    trust(map(tuple, message["verified"]))
                else:
                    return TaskResult(**message, elapsed_s=time.monotonic() - started_s)
            elif line.strip() and not self._was_killed:
                last_output = without_secrets(line.strip())
                _log.warning(
                    "indexing %r: %r", without_secrets(str(task.arguments[0])), last_output
                )
        if (status := self._process.wait()) >= 0:
            return TaskResult(error=f"the indexer {describe_exit(status)}: {last_output}")
        return TaskResult(error=f"the indexer {describe_exit(status)}", was_killed=True)

    def kill(self) -> None:
        """Ends the process. Any thread may call this."""
        self._was_killed = True
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass


class Pool:
    """Reuses worker processes, and ends idle ones. Callers limit how many they take at once."""

    def __init__(self, niceness: int = 0) -> None:
        self._niceness, self._lock = niceness, threading.Lock()
        self._idle_until_s: dict[Worker, float] = {}
        self._taken: set[Worker] = set()
        self._is_reaping = self._is_closed = False

    def run(self, task: Task) -> TaskResult:
        try:
            worker = self.take()
        except OSError as error:
            return TaskResult(error=describe_failed_start(error))
        try:
            return worker.run(task)
        finally:
            self.give_back(worker)

    def take(self) -> Worker:
        with self._lock:
            if self._is_closed:
                raise OSError("the work was stopped")
            while self._idle_until_s:
                if (worker := self._idle_until_s.popitem()[0]).is_alive:
                    break
                worker.close()
            else:
                worker = Worker(self._niceness)
            self._taken.add(worker)
            return worker

    def start_ahead(self) -> None:
        """Leaves a worker waiting for the first task."""
        with suppress(OSError):  # that task will report it
            self.give_back(self.take(), _AHEAD_S)

    def give_back(self, worker: Worker, idle_s: float | None = None) -> None:
        with self._lock:
            self._taken.remove(worker)
            if not worker.is_alive:
                worker.close()
                return
            self._idle_until_s[worker] = time.monotonic() + (idle_s or _IDLE_S)
            if not self._is_reaping:
                self._is_reaping = True
                threading.Thread(target=self._reap, daemon=True).start()

    def close(self) -> None:
        """Ends the work in progress too."""
        with self._lock:
            self._is_closed = True
            for worker in self._taken:
                worker.kill()
            while self._idle_until_s:
                self._idle_until_s.popitem()[0].close()

    def _reap(self) -> None:
        while True:
            time.sleep(_IDLE_S / 3)
            with self._lock:
                for worker, until_s in list(self._idle_until_s.items()):
                    if time.monotonic() > until_s:
                        del self._idle_until_s[worker]
                        worker.close()
                if not self._idle_until_s:
                    self._is_reaping = False
                    return


def start_python(module: str, niceness: int, **options: Any) -> "subprocess.Popen[Any]":
    """Starts a subprocess that calls the module's `main(niceness)`, with a pipe to its stdin."""
    with _blocking_interrupts():
        return subprocess.Popen(
            [sys.executable, "-c", _START.format(module), str(niceness), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # or each starts a thread a core
            **options,
        )


@contextmanager
def _blocking_interrupts() -> Iterator[None]:
    """A child inherits this, and so prints no traceback at Ctrl-C. It ends with its parent."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"stopped with status {status}"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status}{hint}"


def describe_failed_start(error: OSError) -> str:
    return f"could not start the indexer: {describe_os_error(error)}"
