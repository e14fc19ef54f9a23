"""Views are built in a subprocess: once for all who ask, a few at a time, and only if wanted."""

import gzip
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from types import SimpleNamespace

import psutil
import pytest
from werkzeug.serving import make_server
from werkzeug.test import Client

import tb_plugin
from tb_plugin.backend.indexing import view_process, view_worker
from tb_plugin.backend.indexing.view_process import ViewProcess, ViewProcessError
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.store.demand import (
    MAX_AT_ONCE,
    Abandoned,
    count_as_read,
    stop_if_abandoned,
    taking_a_turn,
)
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.frontend.http import application, streamed_reply
from tb_plugin.frontend.plugin import ProfilerPlugin
from tb_plugin.frontend.routes import runs
from tests.builder import kernel
from tests.faults.machine import write_slices
from tests.server import wait_for
from tests.timeline.served import Served, frame


def work_until_told(folder, name):
    """Runs in the subprocess. Files in the folder say what it does, and `go` lets it end."""

    def make():
        with taking_a_turn():
            count_as_read("a trace")
            with (folder / f"{name}.starts").open("a") as starts:
                starts.write("x")
            try:
                while not (folder / "go").exists():
                    stop_if_abandoned()
                    time.sleep(0.01)
            finally:
                (folder / f"{name}.ended").touch()
        return name.upper()

    (folder / f"{name}.{threading.get_ident()}.asked").touch()
    return RESULTS.get((folder, name), make)


def count_up(folder, last):
    """Runs in the subprocess, and leaves a file for each piece that it has made."""
    try:
        for number in range(last + 1):
            (folder / f"{number}.made").touch()
            yield number
        refuse()
    finally:
        (folder / "ended").touch()


def refuse():
    raise OptionError("step must be 3")


@pytest.fixture(scope="module")
def views():
    return ViewProcess(lambda *_: None)


@pytest.fixture
def ask(views, tmp_path):
    """Starts a call. Returns its future, and an event that abandons it."""

    def start(name):
        has_gone = threading.Event()
        about = {"what": name, "run": "run", "is_abandoned": has_gone.is_set}
        return threads.submit(views.call, work_until_told, tmp_path, name, **about), has_gone

    with ThreadPoolExecutor(8) as threads:
        yield start
        (tmp_path / "go").touch()


def call(views, function, *arguments, is_abandoned=lambda: False):
    return views.call(function, *arguments, what="", run="", is_abandoned=is_abandoned)


def test_a_call_runs_in_another_process_and_its_errors_come_back(views):
    assert call(views, os.getpid) != os.getpid()
    with pytest.raises(OptionError, match="step must be 3"):
        call(views, refuse)


def test_a_stream_runs_one_piece_ahead_and_stops_when_it_is_closed(views, tmp_path):
    pieces = views.stream(count_up, tmp_path, 99, what="", run="", is_abandoned=lambda: False)
    assert [next(pieces), next(pieces)] == [0, 1]
    wait_for((tmp_path / "2.made").exists)
    pieces.close()
    wait_for((tmp_path / "ended").exists)
    assert (len(list(tmp_path.glob("*.made"))), views.activities()) == (3, [])


def test_a_stream_raises_its_error_after_its_pieces(views, tmp_path):
    pieces = views.stream(count_up, tmp_path, 1, what="", run="", is_abandoned=lambda: False)
    assert [next(pieces), next(pieces)] == [0, 1]
    with pytest.raises(OptionError, match="step must be 3"):
        next(pieces)


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_long_csv_file_comes_in_pieces(tmp_path, encoding):
    served = Served(tmp_path / "run", [[kernel(f"k{n}", 2 * n, 1) for n in range(12_000)]])
    asked = {"run": "run", "view": "kernels", "format": "csv"}
    reply = served.fetch("table", headers={"Accept-Encoding": encoding}, **asked)
    pieces = list(reply.response)
    body = gzip.decompress(b"".join(pieces)) if encoding == "gzip" else b"".join(pieces)
    whole = tb_plugin.report("kernels", tmp_path / "run").to_csv()
    assert body.decode() == whole.replace(f"{tmp_path}/run/", "")  # the tab names files so
    assert len(pieces) > 3
    assert served.fetch("table", **asked, sort="no_such_column").status_code == 400


def test_work_stops_when_its_client_goes_and_the_process_stays(views, ask, tmp_path):
    pid, (result, has_gone) = call(views, os.getpid), ask("a")
    wait_for((tmp_path / "a.starts").exists)
    has_gone.set()
    assert isinstance(result.exception(), Abandoned)
    wait_for((tmp_path / "a.ended").exists)
    assert (views.activities(), call(views, os.getpid)) == ([], pid)


def test_work_goes_on_for_a_second_client_when_the_first_goes(views, ask, tmp_path):
    first, has_gone = ask("a")
    wait_for((tmp_path / "a.starts").exists)
    second, _ = ask("a")
    wait_for(lambda: len(list(tmp_path.glob("*.asked"))) == 2 and call(views, os.getpid))
    has_gone.set()
    assert isinstance(first.exception(), Abandoned)
    call(views, time.sleep, 0.1)  # the first would have stopped by now
    (tmp_path / "go").touch()
    assert (second.result(), (tmp_path / "a.starts").read_text()) == ("A", "x")


def test_only_a_few_run_at_once_and_one_that_leaves_the_queue_never_starts(views, ask, tmp_path):
    running = [ask(f"v{number}")[0] for number in range(MAX_AT_ONCE)]
    wait_for(lambda: len(list(tmp_path.glob("*.starts"))) == MAX_AT_ONCE)
    (stays, _), (leaves, has_gone) = ask("stays"), ask("leaves")
    progress = [(False, 1)] * MAX_AT_ONCE + [(True, 0)] * 2
    wait_for(lambda: [(a.is_queued, a.traces_read) for a in views.activities()] == progress)
    has_gone.set()
    assert isinstance(leaves.exception(), Abandoned)
    call(views, os.getpid)  # it need not wait for a turn
    (tmp_path / "go").touch()
    assert [each.result() for each in (*running, stays)] == ["V0", "V1", "V2", "STAYS"]
    assert not (tmp_path / "leaves.starts").exists()


def test_abandoned_work_that_does_not_stop_is_ended_with_its_process(views, monkeypatch):
    monkeypatch.setattr(view_process, "_PATIENCE_S", 0)
    pid = call(views, os.getpid)
    with pytest.raises(Abandoned):
        call(views, time.sleep, 600, is_abandoned=lambda: True)
    wait_for(lambda: not psutil.pid_exists(pid))


def test_a_result_is_not_returned_to_a_caller_that_has_gone_however_soon_it_comes(views):
    call(views, os.getpid)
    with pytest.raises(Abandoned):
        call(views, abs, -3, is_abandoned=lambda: True)


def test_a_process_that_dies_fails_its_calls_and_the_next_call_starts_another(views):
    with pytest.raises(ViewProcessError, match="killed by signal 9"):
        call(views, signal.raise_signal, signal.SIGKILL)
    assert call(views, abs, -3) == 3


def test_a_table_is_not_sent_to_a_client_that_has_closed_its_connection(tmp_path):
    write_slices(tmp_path / "run" / "w0.json", 10)
    routes = ProfilerPlugin(SimpleNamespace(logdir=str(tmp_path), flags=None)).get_plugin_apps()
    wait_for(lambda: Client(routes["/runs"]).get().json["runs"])
    ours, theirs = socket.socketpair()
    asked = {"query_string": "view=summary&run=run", "environ_base": {"werkzeug.socket": ours}}
    with ours:
        theirs.close()
        assert Client(routes["/table"]).get(**asked).status_code == 499
    assert Client(routes["/activity"]).get(query_string="run=run").json == {"work": []}


def test_a_large_runs_roles_and_captures_come_from_the_view_process(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_MAX_TRACES_READ_HERE", 0)
    monkeypatch.setattr(runs, "find_roles", lambda _: 1 / 0)  # only in this process
    no_work = [frame("a.py(1): f", 0, 5)]
    served = Served(tmp_path, [no_work, [kernel("k", 0, 5)], [kernel("k", 1, 7)]])
    traces = served.fetch("runs").json["runs"][0]["traces"]
    standings = [(trace["rank"], trace.get("role"), trace.get("capture")) for trace in traces]
    assert standings == [(1, None, 1), (2, None, 1), (0, "no work", None)]


def test_a_download_that_fails_half_way_is_no_whole_file():
    def pieces():
        yield b"name\n"
        raise ViewProcessError

    app = application(lambda _: streamed_reply(pieces()))
    server = make_server("127.0.0.1", 0, app, threaded=True)  # as TensorBoard's is
    threading.Thread(target=server.handle_request, daemon=True).start()
    with closing(HTTPConnection("127.0.0.1", server.port)) as client, server.socket:
        client.request("GET", "/")
        with pytest.raises(IncompleteRead):
            client.getresponse().read()


def test_a_download_whose_client_has_gone_ends_as_a_dropped_connection():
    def pieces():
        yield b"name\n"
        raise Abandoned

    with pytest.raises(ConnectionAbortedError):
        streamed_reply(pieces()).get_data()


def test_each_thread_that_waits_for_an_index_stops_when_its_call_is_abandoned():
    asked = []
    received = view_worker._ReceivedCall(0, SimpleNamespace(send=asked.append))
    stopped = []

    def wait_for_index():
        with pytest.raises(Abandoned):
            received.index("path", "key")
        stopped.append(True)

    for _ in range(2):
        threading.Thread(target=wait_for_index, daemon=True).start()
    wait_for(lambda: asked)
    received.receive(view_worker.Message(0, "abandon"))
    wait_for(lambda: len(stopped) == 2)
    assert [message.kind for message in asked] == ["index"]
