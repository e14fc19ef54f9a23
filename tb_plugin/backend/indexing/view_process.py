"""Has one subprocess build a server's views, so that they never hold the server's GIL.

view_worker.py is the other end. It runs each call in a thread, so calls share its memory cache.
"""

import copyreg
import io
import itertools
import pickle
import queue
import subprocess
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.indexing.pool import describe_exit, start_python
from tb_plugin.backend.indexing.view_worker import Channel, Message, reduce_run
from tb_plugin.backend.model.errors import describe_os_error
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.store.container import verified_versions
from tb_plugin.backend.store.demand import Abandoned
from tb_plugin.backend.store.mapped import Version

_T = TypeVar("_T")

_NICENESS = 5  # the timeline's replies come first, but indexers must not starve a view
_WATCH_EVERY_S = 0.05
_TIDY_EVERY_S = 0.5
_PATIENCE_S = 5.0  # for abandoned work to stop by itself, which keeps the process's results
_IDLE_S = 1800.0


class ViewProcessError(Exception):
    """The subprocess could not start, or ended during a call."""


class Activity(NamedTuple):
    """A call that someone waits for."""

    what: str
    run: str
    elapsed_s: float
    is_queued: bool
    traces_read: int


@dataclass
class _SentCall:
    what: str
    run: str
    started_s: float = field(default_factory=time.monotonic)
    abandoned_at_s: float | None = None
    progress: tuple[bool, int] = (False, 0)  # the last two fields of Activity
    inbox: "queue.SimpleQueue[Message]" = field(default_factory=queue.SimpleQueue)


class ViewProcess:
    """Safe for threads. The subprocess starts when it is needed, and again after it has ended."""

    def __init__(self, index: Callable[[AnyPath, str], None]) -> None:
        """`index(path, key)` must build an index that the subprocess finds missing."""
        self._index, self._lock = index, threading.Lock()
        self._child: _Child | None = None
        self._spent = threading.local()

    def start(self) -> None:
        """Gets the subprocess ready ahead of the first call."""
        with suppress(ViewProcessError), self._lock:  # a call will report it
            self._live_child()

    def call(
        self,
        function: Callable[..., _T],
        *arguments: Any,
        what: str,
        run: str,
        is_abandoned: Callable[[], bool],
    ) -> _T:
        """Returns or raises what `function(*arguments)` does in the subprocess. All is pickled.

        Raises Abandoned as soon as `is_abandoned()`. The work then stops too, unless another call
        waits for a part of it.
        """
        [done] = self._exchange(function, arguments, _SentCall(what, run), is_abandoned)
        result: _T = self._outcome(done)
        return result

    def stream(
        self,
        function: Callable[..., Generator[_T, None, None]],
        *arguments: Any,
        what: str,
        run: str,
        is_abandoned: Callable[[], bool],
    ) -> Generator[_T, None, None]:
        """Like `call`, for a generator. That runs one piece ahead, and stops if this is closed."""
        call = _SentCall(what, run)
        with closing(self._exchange(function, arguments, call, is_abandoned)) as messages:
            for message in messages:
                if message.kind == "done":
                    self._outcome(message)
                else:
                    yield message.body

    def cpu_time_s(self) -> float:
        """Like `time.thread_time`, with what this thread's calls took in the subprocess."""
        return time.thread_time() + self._calls_cpu_s()

    def activities(self) -> list[Activity]:
        now_s, calls = time.monotonic(), self._child.awaited() if self._child else []
        return [Activity(c.what, c.run, now_s - c.started_s, *c.progress) for c in calls]

    def _calls_cpu_s(self) -> float:
        return float(getattr(self._spent, "cpu_s", 0.0))

    def _outcome(self, done: Message) -> Any:
        outcome, cpu_s = done.body
        self._spent.cpu_s = self._calls_cpu_s() + cpu_s
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _exchange(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        call: _SentCall,
        is_abandoned: Callable[[], bool],
    ) -> Generator[Message, None, None]:
        """Sends the call, and yields any `piece` messages and then `done`."""
        body, number = _pickled((function, arguments)), None
        while number is None:
            with self._lock:
                child = self._live_child()
            number = child.begin(call, body)
        try:
            yield from self._follow(child, number, call, is_abandoned)
        finally:
            child.abandon(number)  # nothing, if it is done

    def _follow(
        self, child: "_Child", number: int, call: _SentCall, is_abandoned: Callable[[], bool]
    ) -> Iterator[Message]:
        while True:
            try:
                message = call.inbox.get(timeout=_WATCH_EVERY_S)
            except queue.Empty:
                message = None
            if is_abandoned():
                raise Abandoned
            if message and message.kind == "done":
                yield message
                return
            if message and message.kind == "progress":
                call.progress = message.body
            elif message and message.kind == "piece":
                child.send(Message(number, "answer"))
                yield message
            elif message:
                child.send(Message(number, "answer", self._index_or_error(*message.body)))

    def _index_or_error(self, path: AnyPath, key: str) -> Exception | None:
        try:
            self._index(path, key)
        except Exception as error:  # the view may handle it
            return error
        return None

    def _live_child(self) -> "_Child":
        if self._child is None or self._child.has_ended:
            self._child = _Child()
            weakref.finalize(self, self._child.end)
        return self._child


class _Child:
    """One subprocess, and the calls that it has not finished."""

    def __init__(self) -> None:
        try:
            self._process = start_python(
                "tb_plugin.backend.indexing.view_worker", _NICENESS, stdout=subprocess.PIPE
            )
        except OSError as error:
            cause = describe_os_error(error)
            raise ViewProcessError(
                f"The process that builds views could not start: {cause}."
            ) from error
        assert self._process.stdout
        assert self._process.stdin
        self._channel = Channel(self._process.stdout, self._process.stdin)
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._calls: dict[int, _SentCall] = {}
        self._told_verified: set[Version] = set()  # files that it need not check again
        self._numbers, self._used_at_s = itertools.count(), time.monotonic()
        for job in (self._deliver, self._tidy):
            threading.Thread(target=job, daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set() or self._process.poll() is not None

    def begin(self, call: _SentCall, body: bytes) -> int | None:
        """The call's number, or None if the process has just been ended."""
        with self._lock:
            if self._ended.is_set():
                return None
            self._calls[number := next(self._numbers)] = call
            verified = verified_versions() - self._told_verified
            self._told_verified |= verified
        if verified:
            self.send(Message(number, "verified", verified))
        self.send(Message(number, "call", body))
        return number

    def abandon(self, number: int) -> None:
        if call := self._calls.get(number):
            call.abandoned_at_s = time.monotonic()
            self.send(Message(number, "abandon"))

    def awaited(self) -> list[_SentCall]:
        with self._lock:
            return [call for call in self._calls.values() if call.abandoned_at_s is None]

    def send(self, message: Message) -> None:
        with suppress(OSError, ValueError):  # it has ended, and `_deliver` tells each call
            self._channel.send(message)

    def end(self) -> None:
        self._ended.set()
        self._process.kill()

    def _deliver(self) -> None:
        try:
            for message in self._channel:
                with self._lock:
                    call, self._used_at_s = self._calls.get(message.call), time.monotonic()
                    if message.kind == "done":
                        del self._calls[message.call]
                if call:
                    call.inbox.put(message)
        finally:
            with self._lock:
                self.end()
            cause = describe_exit(self._process.wait())
            for number, call in self._calls.items():
                error = ViewProcessError(f"The process that builds views {cause}. Try again.")
                call.inbox.put(Message(number, "done", (error, 0.0)))
            with suppress(OSError), self._process:  # closes the pipes
                pass

    def _tidy(self) -> None:
        """Ends the process when it is long unused, or busy only with work that will not stop."""
        while not self._ended.wait(_TIDY_EVERY_S):
            with self._lock:
                if self.awaited():
                    continue
                left_at_s = [call.abandoned_at_s or 0.0 for call in self._calls.values()]
                due_s = max(left_at_s) + _PATIENCE_S if left_at_s else self._used_at_s + _IDLE_S
                if time.monotonic() > due_s:
                    self.end()


def _pickled(value: object) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, Run: reduce_run}
    pickler.dump(value)
    return file.getvalue()
