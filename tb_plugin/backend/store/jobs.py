"""Indexes traces in a bounded number of subprocesses, the one that the user asked for first.

Subprocesses, because one busy Python thread would slow every reply of the server.
"""

import json
import logging
import math
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tb_plugin.backend.errors import TraceError, describe_os_error
from tb_plugin.backend.store.cache import Cache, OnProgress, cache_key
from tb_plugin.backend.store.summary import Summary
from tb_plugin.backend.store.trace import StoredTrace

# The worker gets this process's import path, so that it runs the same code from any folder.
_START_WORKER = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from tb_plugin.backend.store.worker import main; main(*sys.argv[1:3])"
)
_WATCHED_FOR_S = 3.0  # the page asks again far more often while it waits
_POLL_S = 0.05
_MOST_TRIES = 3

_T = TypeVar("_T")

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    path: Path
    key: str
    asked_at_s: float = -math.inf
    progress: float = 0.0
    error: str | None = None
    process: "subprocess.Popen[str] | None" = field(default=None, repr=False)
    is_yielding: bool = False

    @property
    def is_watched(self) -> bool:
        return time.monotonic() - self.asked_at_s < _WATCHED_FOR_S


class Indexer:
    """Holds a job from when it is queued until it succeeds. A failed one stays, with its error."""

    def __init__(self, cache: Cache, max_processes: int) -> None:
        self._cache, self._max_processes = cache, max_processes
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        self._waiting: dict[str, Job] = {}
        self._running: set[Job] = set()

    def job(self, key: str) -> Job | None:
        return self._jobs.get(key)

    def enqueue(self, traces: Iterable[tuple[Path, str]]) -> None:
        with self._lock:
            for path, key in traces:
                self._job_for(path, key)
            self._schedule()

    def ask_for(self, path: Path, key: str) -> Job:
        """Move a trace to the front of the queue."""
        with self._lock:
            job = self._job_for(path, key)
            job.asked_at_s = time.monotonic()
            self._schedule()
            return job

    def wait_for(self, path: Path, key: str) -> None:
        """Returns when the work is done, or dropped because the file has changed."""
        job = self.ask_for(path, key)
        while not job.error and self.job(key) is job:
            time.sleep(_POLL_S)
            with self._lock:
                job.asked_at_s = time.monotonic()
                self._schedule()
        if job.error:
            raise TraceError(path, job.error)

    def forget_failure(self, key: str) -> None:
        with self._lock:
            if (job := self._jobs.get(key)) and job.error:
                del self._jobs[key]

    def keep_only(self, keys: set[str]) -> None:
        """Drop the work on files that have changed or gone."""
        with self._lock:
            for key in self._jobs.keys() - keys:
                self._waiting.pop(key, None)
                if process := self._jobs.pop(key).process:
                    process.kill()

    def _job_for(self, path: Path, key: str) -> Job:
        if key not in self._jobs:
            self._jobs[key] = self._waiting[key] = Job(path, key)
        return self._jobs[key]

    def _schedule(self) -> None:
        while self._waiting:
            job = max(self._waiting.values(), key=lambda waiting: waiting.asked_at_s)
            if not job.is_watched:
                # Unasked work leaves a place free, and leaves the cores to work that is asked for.
                is_busy = len(self._running) >= max(1, self._max_processes - 1)
                if is_busy or any(running.is_watched for running in self._running):
                    return
            elif len(self._running) >= self._max_processes:
                self._make_room()
                return
            del self._waiting[job.key]
            self._start(job)

    def _make_room(self) -> None:
        unwatched = [job for job in self._running if not job.is_watched]
        if unwatched and not any(job.is_yielding for job in self._running):
            job = min(unwatched, key=lambda running: running.progress)
            job.is_yielding = True
            if job.process:
                job.process.kill()

    def _command(self, job: Job) -> list[str]:
        """A subclass may run other work that reports as worker.py does."""
        arguments = [str(job.path), str(self._cache.folder), *sys.path]
        return [sys.executable, "-c", _START_WORKER, *arguments]

    def _start(self, job: Job) -> None:
        try:
            job.process = subprocess.Popen(
                self._command(job),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        except OSError as error:
            job.error = f"could not start the indexer: {describe_os_error(error)}"
            return
        self._running.add(job)
        threading.Thread(target=self._follow, args=(job, job.process), daemon=True).start()

    def _follow(self, job: Job, process: "subprocess.Popen[str]") -> None:
        error, last_words = None, ""
        with process:
            for line in process.stdout or ():
                if line.startswith(('{"progress"', '{"error"')) and line.endswith("}\n"):
                    message = json.loads(line)
                    job.progress, error = message.get("progress", 0.0), message.get("error")
                else:
                    _log.warning("indexing %r: %r", str(job.path), last_words := line.strip())
            status = process.wait()
        if status < 0:
            hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
            error = f"the indexer was killed by signal {-status}{hint}"
        elif status:
            error = f"the indexer stopped with status {status}: {last_words}"
        self._finish(job, error)

    def _finish(self, job: Job, error: str | None) -> None:
        with self._lock:
            self._running.remove(job)
            if self._jobs.get(job.key) is job:
                if not error:
                    del self._jobs[job.key]
                elif job.is_yielding:
                    self._waiting[job.key] = job
                else:
                    job.error = error
            job.process, job.is_yielding, job.progress = None, False, 0.0
            self._schedule()


class DelegatingCache(Cache):
    """For a server's threads: an index or a summary that has gone is built by an indexer.

    The thread waits for it. Were it to start over instead, a view of more traces than the cache
    holds would never finish.
    """

    def __init__(self, cache: Cache, indexer: Indexer) -> None:
        super().__init__(cache.folder)
        self._indexer = indexer

    def open(self, path: Path, on_progress: OnProgress = lambda fraction: None) -> StoredTrace:
        return self._await(path, self.find)

    def summarise(self, path: Path) -> Summary:
        return self._await(path, self.find_summary)

    def _await(self, path: Path, find: Callable[[str], _T | None]) -> _T:
        tries = 0
        while (found := find(key := cache_key(path))) is None:
            if (tries := tries + 1) > _MOST_TRIES:
                cause = "keeps changing, or its index is evicted as soon as it is built"
                raise TraceError(path, cause)
            self._indexer.wait_for(path, key)
        return found
