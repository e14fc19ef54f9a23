"""Indexers under a real TensorBoard. Holding a trace's lock in the cache stalls its indexer."""

import os
import signal
from contextlib import suppress

import filelock
import psutil
import pytest
import zstandard

from tb_plugin.backend.store.cache import cache_key
from tests.builder import operator, write_trace
from tests.server import wait_for


@pytest.fixture
def logdir(tmp_path):
    """One run of workers w0 to w3, written long enough ago to be indexed unasked."""
    for number in range(4):
        events = [operator("aten::add", 10, 5, answer=42)] * (number + 1)
        os.utime(write_trace(tmp_path / f"run/w{number}.json", events), (1e9, 1e9))
    return tmp_path


@pytest.fixture
def locks(logdir, cache_dir):
    held = {
        path.stem: filelock.FileLock(cache_dir / f"{cache_key(path)}.lock")
        for path in logdir.glob("run/*")
    }
    for lock in held.values():
        lock.acquire()
    yield held
    for lock in held.values():
        lock.release()


def traces(server):
    return {trace["worker"]: trace for trace in server.runs()["run"]}


def states(server):
    return [trace["state"] for trace in traces(server).values()]


def indexers(server):
    found = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("indexing.worker" in "".join(child.cmdline()))
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_trace_is_202_until_its_index_is_built(tensorboard, logdir, locks):
    server = tensorboard("--logdir", logdir)
    trace = traces(server)["w2"]["id"]
    waiting = (202, {"state": "indexing", "progress": 0.0, "error": None})
    assert server.get("tracks", trace=trace) == waiting
    assert server.get("window", trace=trace, start_ns=0, end_ns=9, pixels=1) == waiting
    assert server.get("table", view="summary", run="run")[1]["pending"] == 4

    locks["w2"].release()
    status, body = server.answer("tracks", trace=trace)
    assert (status, body["slices"], body["duration_ns"]) == (200, 3, 5000)
    wait_for(lambda: traces(server)["w2"]["progress"] == 1.0)


def test_indexing_starts_as_the_tab_begins_to_load(tensorboard, logdir, cache_dir):
    server = tensorboard("--logdir", logdir)
    wait_for(lambda: indexers(server))  # the scan is done
    assert not list(cache_dir.glob("*.source"))
    assert server.fetch("data/plugin/profiler/static/joined.js")[0] == 200
    wait_for(lambda: list(cache_dir.glob("*.index")))
    assert [file.stem for file in cache_dir.glob("*.index")] == [cache_key(logdir / "run/w0.json")]


@pytest.mark.parametrize("most", [1, 2])
def test_asked_traces_go_first_within_the_bound(tensorboard, logdir, locks, most):
    server = tensorboard("--logdir", logdir, "--profiler_max_indexers", str(most))
    ids = {worker: trace["id"] for worker, trace in traces(server).items()}
    assert states(server) == ["indexing", "unindexed", "unindexed", "unindexed"]

    def running_while_asking_for(workers):
        for worker in workers:
            assert server.get("tracks", trace=ids[worker])[0] == 202
        assert len(indexers(server)) <= most
        return {worker for worker, trace in traces(server).items() if trace["state"] == "indexing"}

    wanted = ["w3", "w2"][:most]
    wait_for(lambda: running_while_asking_for(wanted) == set(wanted))
    running_while_asking_for(ids)

    locks["w3"].release()
    assert server.answer("tracks", trace=ids["w3"])[0] == 200
    for lock in locks.values():
        lock.release()
    wait_for(lambda: states(server) == ["ready"] * 4)  # w0 gave way, which is no failure


@pytest.mark.parametrize(
    ("number", "cause"),
    [(signal.SIGKILL, "signal 9, perhaps for lack of memory"), (signal.SIGTERM, "signal 15")],
)
def test_a_killed_indexer_is_a_failure_until_retried(tensorboard, logdir, locks, number, cause):
    server = tensorboard("--logdir", logdir)
    trace = traces(server)["w0"]["id"]
    wait_for(lambda: indexers(server))[0].send_signal(number)
    status, body = server.answer("tracks", trace=trace)
    assert (status, body["error"]) == (
        422,
        f"{logdir}/run/w0.json: the indexer was killed by {cause}",
    )

    locks["w0"].release()
    assert server.get("tracks", trace=trace)[0] == 422
    assert server.get("tracks", trace=trace, retry=1)[0] == 202
    assert server.answer("tracks", trace=trace)[0] == 200


def test_a_failure_shows_its_cause_and_ends_when_the_file_is_mended(tensorboard, tmp_path):
    path = tmp_path / "run/w.1.pt.trace.json"
    path.parent.mkdir()
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    server = tensorboard("--logdir", tmp_path)
    trace = traces(server)["w"]["id"]
    status, body = server.answer("tracks", trace=trace)
    assert (status, body["state"]) == (422, "failed")
    assert body["error"].startswith(f"{path}: this is a Git LFS pointer")
    assert traces(server)["w"]["error"] == body["error"]
    assert server.get("table", view="summary", run="run")[1]["errors"] == [body["error"]]

    write_trace(path, [operator("aten::add", 10, 5)])
    assert server.answer("tracks", trace=trace)[0] == 200


def test_the_cache_flag_wins_and_a_bad_folder_is_named(tensorboard, logdir, cache_dir):
    (chosen := logdir / "cache").write_text("a file is in the way")
    server = tensorboard("--logdir", logdir / "run", "--profiler_cache_dir", chosen)
    trace = traces(server)["w3"]["id"]
    status, body = server.answer("tracks", trace=trace)
    assert status == 422
    assert str(chosen) in body["error"]

    chosen.unlink()
    server.get("tracks", trace=trace, retry=1)
    assert server.answer("tracks", trace=trace)[0] == 200
    assert list(chosen.glob("*.index"))
    assert not list(cache_dir.iterdir())
    assert len(list((logdir / "run").iterdir())) == 4


def test_removing_a_file_stops_its_indexer(tensorboard, logdir, locks):
    server = tensorboard("--logdir", logdir)
    traces(server)
    indexer = wait_for(lambda: indexers(server))[0]
    (logdir / "run/w0.json").unlink()
    wait_for(lambda: states(server) == ["indexing", "unindexed", "unindexed"])
    assert has_ended(indexer)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_indexer_outlives_tensorboard(tensorboard, logdir, locks, number):
    server = tensorboard("--logdir", logdir, "--load_fast", "false")
    traces(server)
    indexer = wait_for(lambda: indexers(server))[0]
    server.process.send_signal(number)
    wait_for(lambda: has_ended(indexer))


def test_one_indexer_takes_trace_after_trace_and_ends_when_idle(tensorboard, logdir, locks):
    server = tensorboard("--logdir", logdir, "--profiler_max_indexers", "2")
    traces(server)
    [indexer] = wait_for(lambda: indexers(server))
    for worker in ("w0", "w1", "w2"):
        locks[worker].release()
    wait_for(lambda: states(server) == ["ready", "ready", "ready", "indexing"])
    assert indexers(server) == [indexer]
    locks["w3"].release()
    wait_for(lambda: has_ended(indexer))
    assert states(server) == ["ready"] * 4


def test_after_a_restart_ids_hold_and_nothing_is_parsed(tensorboard, logdir, request):
    first = tensorboard("--logdir", logdir)
    wait_for(lambda: states(first) == ["ready"] * 4)
    trace = traces(first)["w3"]["id"]
    first.stop()

    request.getfixturevalue("locks")  # nothing can be indexed from here on
    second = tensorboard("--logdir", logdir)
    assert second.answer("tracks", trace=trace)[1]["slices"] == 4
    assert states(second) == ["ready"] * 4
    assert indexers(second) == []


def test_an_index_with_damaged_args_is_rebuilt(tensorboard, logdir, cache_dir):
    server = tensorboard("--logdir", logdir)
    trace = traces(server)["w0"]["id"]
    assert server.answer("tracks", trace=trace)[0] == 200
    with (cache_dir / f"{cache_key(logdir / 'run/w0.json')}.index").open("r+b") as index:
        index.seek(index.read().index(zstandard.FRAME_HEADER))
        index.write(b"oops")
    assert server.get("event", trace=trace, id=0)[0] == 202
    assert server.answer("event", trace=trace, id=0)[1]["args"] == [["answer", "42"]]
