"""The subprocess that builds a server's views. view_process.py starts it and sends it calls."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.files.remote.path import RemotePath, adopt_files
from tb_plugin.backend.files.remote.server import Knowledge
from tb_plugin.backend.indexing.tuning import tune_process
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.container import trust
from tb_plugin.backend.store.demand import CURRENT_DEMAND, Abandoned, Demand
from tb_plugin.backend.store.mapped import was_a_mapped_file_touched
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.views import VIEWS

_PROGRESS_EVERY_S = 0.25
_RUNS_KEPT = 4
_OBJECTS_PER_COLLECTION = 20_000  # the default has it go through the kept results far too often


class Message(NamedTuple):
    """The server sends `verified`, `call`, `abandon` and `answer`. The subprocess sends the others.

    After an `index` or a `piece`, the call waits for the server's `answer`: None, or an error.
    """

    call: int
    kind: Literal["verified", "call", "abandon", "answer", "progress", "index", "piece", "done"]
    body: Any = None


class Channel:
    """Pickled messages over two pipes, which only a parent and its child hold."""

    def __init__(self, source: IO[bytes], sink: IO[bytes]) -> None:
        self._source, self._sink, self._lock = source, sink, threading.Lock()

    def send(self, message: Message) -> None:
        """Any thread may call this."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            self._sink.write(data)
            self._sink.flush()

    def __iter__(self) -> Iterator[Message]:
        """Until the other process ends."""
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._source)


def reduce_run(run: Run) -> tuple[Callable[..., Run], tuple[Any, ...]]:
    """How to pickle a server's run: without its indexer, and with what it knows of the files."""
    rows = [(t.file, t.path, t.facts, t.cache.known_keys.get(t.path)) for t in run.traces]
    traces = pickle.dumps(rows, pickle.HIGHEST_PROTOCOL)
    places = run.cache.folder, run.path, run.logdir
    path = run.path
    remote_files = path.server.known_around(path.parts) if isinstance(path, RemotePath) else None
    return _restore_run, (traces, *places, run.options, run.is_selection, remote_files)


def _restore_run(
    traces: bytes,
    cache_folder: Path,
    path: AnyPath,
    logdir: AnyPath | None,
    options: Mapping[str, Any],
    is_selection: bool,
    remote_files: Knowledge | None,
) -> Run:
    if remote_files:
        adopt_files(remote_files)
    run = _run_of(traces, cache_folder, path)
    return replace(run, logdir=logdir, options=options, is_selection=is_selection)


@lru_cache(_RUNS_KEPT)  # a page asks for several views of one run, which may have 1,000 traces
def _run_of(traces: bytes, cache_folder: Path, path: AnyPath) -> Run:
    rows = pickle.loads(traces)
    keys = {its_path: key for _, its_path, _, key in rows if key}
    cache = Cache(cache_folder, index_elsewhere=_index_in_server).knowing(keys)
    return Run([RunTrace(file, at, facts, cache) for file, at, facts, _ in rows], cache, path)


def _index_in_server(path: AnyPath, key: str) -> None:
    _CURRENT_CALL.get().index(path, key)


class _ReceivedCall:
    """One call, from its arrival until its outcome is sent."""

    def __init__(self, number: int, channel: Channel) -> None:
        self._number, self._channel = number, channel
        self.demand = Demand()
        self._answers = queue.SimpleQueue[BaseException | None]()
        self._asking = threading.Lock()  # so that each answer reaches the thread that asked

    def perform(self, body: bytes) -> None:
        CURRENT_DEMAND.set(self.demand)
        _CURRENT_CALL.set(self)
        if was_a_mapped_file_touched():
            RESULTS.clear()  # a result may hold on to that file
        try:
            function, arguments = pickle.loads(body)
            if isinstance(result := function(*arguments), Generator):
                with closing(result):
                    for piece in result:
                        self._ask("piece", piece)
                result = None
            self._send("done", (result, time.thread_time()))
        except BaseException as error:
            self._send("done", (_portable(error), time.thread_time()))

    def index(self, path: AnyPath, key: str) -> None:
        """Waits until the server's indexers have built the index."""
        self._ask("index", (path, key))

    def receive(self, message: Message) -> None:
        if message.kind == "abandon":
            self.demand.is_withdrawn = True
            self._answers.put(Abandoned())  # no thread of the server answers it any more
        else:
            self._answers.put(message.body)

    def report_progress(self) -> None:
        self._send("progress", (self.demand.is_queued, len(self.demand.traces_read)))

    def _ask(self, kind: Literal["index", "piece"], body: Any) -> None:
        with self._asking:
            if self.demand.is_withdrawn:
                raise Abandoned
            self._send(kind, body)
            if error := self._answers.get():
                raise error

    def _send(self, kind: Literal["progress", "index", "piece", "done"], body: Any) -> None:
        self._channel.send(Message(self._number, kind, body))


_CURRENT_CALL = ContextVar[_ReceivedCall]("call")


def _portable(error: BaseException) -> BaseException:
    """A copy that survives pickling, with the traceback as text for the server's log."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    vars(copy)["__notes__"] = ["".join(traceback.format_exception(error))]
    return copy


def main(niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, whose end ends this
    if hasattr(os, "nice"):
        os.nice(niceness)
    with suppress(OSError):  # when memory runs out, Linux should end this and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library may print
    tune_process()
    len(VIEWS)  # imports them all, before the first one is asked for
    gc.freeze()  # modules live to the end, so no collection need visit them
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    channel, calls = Channel(sys.stdin.buffer, replies), dict[int, _ReceivedCall]()

    def perform(message: Message) -> None:
        with suppress(OSError):  # the server has gone
            calls[message.call].perform(message.body)
        del calls[message.call]

    def report_progress() -> None:
        with suppress(OSError):
            while True:
                time.sleep(_PROGRESS_EVERY_S)
                for call in list(calls.values()):
                    call.report_progress()

    threading.Thread(target=report_progress, daemon=True).start()
    for message in channel:
        if message.kind == "verified":
            trust(message.body)
        elif message.kind == "call":
            calls[message.call] = _ReceivedCall(message.call, channel)
            threading.Thread(target=perform, args=(message,), daemon=True).start()
        elif call := calls.get(message.call):
            call.receive(message)
    os._exit(0)
