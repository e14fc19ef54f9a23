"""A mapped file that is cut short while it is being read."""

import os
import signal
import subprocess
import sys

import pytest

from tb_plugin.backend.indexing.catalog import Catalog
from tb_plugin.sampler.native import SWEEPS, load_extension
from tests.builder import operator, write_trace
from tests.needs import missing
from tests.timeline.served import Served

ASKS = {
    "window": {"start_ns": 0, "end_ns": 6 * 10**6, "pixels": 50},
    "event": {"id": 2999},
    "search": {"query": "op"},
}


@pytest.fixture(autouse=True)
def needs_the_guard():
    if not hasattr(load_extension(SWEEPS), "guard_map"):
        missing("the C extensions")


@pytest.mark.parametrize("kept_share", [0, 0.2, 0.6])
def test_a_request_gives_the_right_answer_all_the_same(
    tmp_path, cache_dir, monkeypatch, kept_share
):
    served = Served(tmp_path, [[operator("op", 10 + 2 * n, 1) for n in range(3000)]])
    right = {route: served.get(route, **parameters) for route, parameters in ASKS.items()}
    [index], open_index, opened = cache_dir.glob("*.index"), Catalog.open, []
    whole = index.read_bytes()

    def open_and_cut(catalog, entry):
        """Cuts the file under the first attempt, and has it whole again for the second."""
        if opened:
            index.write_bytes(whole)
        opened.append(trace := open_index(catalog, entry))
        if len(opened) == 1:
            os.truncate(index, int(kept_share * len(whole)))
        return trace

    monkeypatch.setattr(Catalog, "open", open_and_cut)
    for route, parameters in ASKS.items():
        opened.clear()
        assert served.get(route, **parameters) == right[route]
        assert len(opened) == 2


def test_the_command_ends_with_a_message_and_works_the_next_time(tmp_path):
    script = """if True:
        import glob, os, sys, tb_plugin.cli
        def cut_once_open(frame, event, _):
            if event == "return" and type(frame.f_locals.get("self")).__name__ == "StoredTrace":
                sys.setprofile(None)
                os.truncate(*glob.glob("cache/*.index"), 0)
        sys.setprofile(cut_once_open)
        sys.exit(tb_plugin.cli.main())"""
    write_trace(tmp_path / "t.json", [operator("op", 10 + 2 * n, 1) for n in range(3000)])
    words = "--cache-dir", "cache", "report", "operators", "t.json"

    def run(script):
        command = sys.executable, "-c", script, *words
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    plain = "import sys, tb_plugin.cli; sys.exit(tb_plugin.cli.main())"
    right, cut = run(plain), run(script)
    assert (cut.returncode, cut.stdout) == (1, "")
    assert "cut short" in cut.stderr
    assert right.returncode == 0
    assert run(plain).stdout == right.stdout


def test_a_fault_in_a_map_of_someone_else_is_not_hidden(tmp_path):
    script = """if True:
        import mmap, sys, tb_plugin
        from tb_plugin.backend.store.mapped import survive_cuts
        survive_cuts()
        ours = tb_plugin.open_trace(sys.argv[1])
        with open(sys.argv[1], "r+b") as file:
            theirs = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
        theirs[0]"""
    (path := tmp_path / "t.json").write_text('[{"ph": "X", "ts": 1, "dur": 1}]')
    done = subprocess.run([sys.executable, "-c", script, path], cwd=tmp_path)
    assert done.returncode == -signal.SIGBUS
