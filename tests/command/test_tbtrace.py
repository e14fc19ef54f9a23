"""The installed `tbtrace` command, run as a user runs it."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import filelock
import pytest

from tb_plugin.backend.store.cache import cache_key
from tests.builder import kernel, operator, write_trace

TBTRACE = Path(sys.executable).parent / "tbtrace"
EVENTS = [operator("aten::mm", 1000, 500), kernel("gemm", 2000, 234.5)]


def tbtrace(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([TBTRACE, *arguments], timeout=120, **options)


def messages(result):
    """What stderr says of the files; an installation without C adds a notice."""
    return [line for line in result.stderr.splitlines() if "C scanner" not in line]


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trace(Path("run/a.json"), EVENTS, rank=1)
    write_trace(Path("run/b.json.gz"), EVENTS[:1], rank=0)


def test_json_is_one_array_of_rows_and_nothing_else():
    result = tbtrace("report", "summary", "run", "--format", "json")
    assert (result.returncode, messages(result)) == (0, [])
    names = ("file", "rank", "slices", "duration_us", "warnings")
    assert [[row[name] for name in names] for row in json.loads(result.stdout)] == [
        ["run/b.json.gz", 0, 1, 500, []],
        ["run/a.json", 1, 2, 1234.5, []],
    ]


def test_csv_has_a_header_and_plain_numbers():
    result = tbtrace("report", "summary", "run/a.json", "--format", "csv")
    [row] = csv.DictReader(io.StringIO(result.stdout))
    assert (row["file"], row["slices"], row["duration_us"]) == ("run/a.json", "2", "1234.5")


def test_the_table_is_aligned():
    assert [line[:40] for line in tbtrace("report", "summary", "run").stdout.splitlines()] == [
        "file           rank  slices  duration_us",
        "run/b.json.gz     0       1      500.000",
        "run/a.json        1       2    1,234.500",
    ]


def test_a_trace_behind_a_link_is_counted_once():
    Path("latest").symlink_to("run")
    rows = json.loads(tbtrace("report", "summary", ".", "--format", "json").stdout)
    assert [row["file"] for row in rows] == ["run/b.json.gz", "run/a.json"]


def test_warnings_go_to_stderr_and_are_no_failure():
    write_trace(Path("odd.json"), [*EVENTS, operator("backwards", 1200, -5)])
    result = tbtrace("report", "summary", "odd.json", "--format", "json")
    [warning] = json.loads(result.stdout)[0]["warnings"]
    assert (result.returncode, messages(result)) == (0, [f"odd.json: warning: {warning}"])


@pytest.mark.parametrize(
    "arguments", [("--cache-dir", "here", "index", "run"), ("index", "run", "--cache-dir", "here")]
)
def test_index_fills_the_chosen_cache(arguments, cache_dir):
    result = tbtrace(*arguments)
    assert (result.returncode, result.stdout) == (0, "")
    assert messages(result)[0].startswith("run/a.json: 2 slices, ready in ")
    assert len(list(Path("here").glob("*.index"))) == 2
    assert not list(cache_dir.iterdir())


def test_a_synthetic_trace_is_called_so():
    write_trace(Path("made-up.json"), EVENTS, synthetic={"seed": 1})
    assert "2 synthetic slices" in tbtrace("index", "made-up.json").stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file or directory"),
        (Path.mkdir, "no traces in or below this folder"),
        (Path.touch, "the file is empty"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_text('{"lr": 1}'), "not a Kineto trace"),
    ],
)
def test_a_failure_is_one_line_with_the_file_and_the_cause(make, cause):
    make(Path("bad"))
    result = tbtrace("report", "summary", "bad", "--format", "json")
    [line] = messages(result)
    assert (result.returncode, result.stdout) == (1, "")
    assert line.startswith(f"tbtrace: bad: {cause}")


def test_a_bad_file_fails_the_command_but_not_the_other_files():
    Path("run/0.pt.trace.json").touch()
    result = tbtrace("report", "summary", "run", "--format", "json")
    assert (result.returncode, len(json.loads(result.stdout))) == (1, 2)
    assert messages(result) == ["tbtrace: run/0.pt.trace.json: the file is empty"]


@pytest.mark.parametrize("arguments", [(), ("index",), ("report", "unknown", "run")])
def test_wrong_usage_has_status_2(arguments):
    result = tbtrace(*arguments)
    assert (result.returncode, result.stderr[:14]) == (2, "usage: tbtrace")


def test_a_files_name_cannot_drive_the_terminal():
    path = write_trace(Path(os.fsdecode(b"a\x1b[2J\n\xff.json")), EVENTS)
    assert messages(tbtrace("index", path))[0].startswith(r"a\x1b[2J\n\xff.json: ")
    assert r"a\x1b[2J\n\xff.json  " in tbtrace("report", "summary", path).stdout


def test_a_closed_pipe_ends_the_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        result = tbtrace("report", "summary", "run", stdout=pipe)
    assert (result.returncode, messages(result)) == (141, [])


def test_output_that_cannot_be_written_is_a_one_line_failure():
    with Path("run/a.json").open() as read_only:
        result = tbtrace("report", "summary", "run", stdout=read_only)
    assert result.returncode == 1
    assert messages(result) == ["tbtrace: standard output: bad file descriptor"]


def test_without_the_c_scanner_there_is_a_notice_and_the_same_answer():
    arguments = ("report", "summary", "run", "--format", "json")
    slow = tbtrace(*arguments, "--cache-dir", "x", env=os.environ | {"TBTRACE_NO_EXTENSIONS": "1"})
    assert "The C scanner is not in use" in slow.stderr
    assert (slow.returncode, slow.stdout) == (0, tbtrace(*arguments).stdout)


def on_terminal(*arguments):
    """The process, and a stream of what it draws."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [TBTRACE, *arguments],
        stderr=theirs,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    )
    os.close(theirs)

    def screen():
        text = b""
        with os.fdopen(ours, "rb", 0) as terminal, suppress(OSError):  # how Linux ends a pty
            while more := terminal.read(4096):
                text += more
                yield text.decode(errors="replace")

    return process, screen()


def test_a_terminal_gets_a_progress_bar():
    write_trace(Path("[red]w.json"), EVENTS)
    process, screen = on_terminal("index", "[red]w.json")
    *_, text = screen
    assert process.wait() == 0
    assert "[1/1] [red]w.json" in text
    assert "100%" in text


def test_an_interrupt_ends_the_command_quietly(cache_dir):
    with filelock.FileLock(cache_dir / f"{cache_key(Path('run/a.json'))}.lock"):
        process, screen = on_terminal("index", "run/a.json")
        next(text for text in screen if "0%" in text)
        process.send_signal(signal.SIGINT)
        assert not any("Traceback" in text for text in screen)
        assert process.wait() == 130
