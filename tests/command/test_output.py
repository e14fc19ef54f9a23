"""The help of `tbtrace`, the flags that shape a table, and output that goes wrong."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tb_plugin import Column, Table, report
from tb_plugin._commands import table_formats, view_help
from tb_plugin._commands.terminal import render
from tb_plugin.backend.views import PUBLIC_VIEWS
from tb_plugin.cli import main
from tests.builder import annotation, kernel, launch, write_trace
from tests.command.test_tbtrace import messages, tbtrace
from tests.faults.machine import limit_files_to

LONG_NAME = "void long_" + "x" * 300


@pytest.fixture(autouse=True)
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernels = [
        kernel("b", 0, 30),
        kernel("a", 40, 5),
        kernel("a", 50, 5),
        kernel(LONG_NAME, 60, 20),
    ]
    return write_trace(Path("t.json"), kernels)


@pytest.fixture
def output(capsys):
    """Call with a command line, to get what it prints."""

    def run(line, status=0):
        try:
            found = main(line.split())
        except SystemExit as ending:
            found = ending.code
        assert found == status
        return capsys.readouterr()

    return run


@pytest.fixture
def terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda stream: stream is sys.stdout)


def test_the_version_is_the_installed_one(output):
    assert output("--version").out == f"tbtrace {version('tb_plugin')}\n"


def test_the_help_gives_each_view_a_line(output):
    text = output("report --help").out
    assert all(re.search(rf"^  {name}  +\w", text, re.M) for name in PUBLIC_VIEWS)
    assert "--at-peak" not in text


def test_the_help_lists_a_view_that_is_in_no_group(output, monkeypatch):
    monkeypatch.delitem(view_help._GROUPS["Memory"], "memory")
    monkeypatch.delitem(view_help._SUMMARIES, "memory")
    assert re.search(r"Other views:\n(  .*\n)*  memory\b", output("report --help").out)


@pytest.mark.parametrize("name", PUBLIC_VIEWS)
def test_each_view_has_help_with_its_own_flags_and_its_columns(name, output):
    flags, columns = output(f"report {name} --help").out.split("\ncolumns:\n")
    assert all(option.flag_name in flags for option in PUBLIC_VIEWS[name].options)
    assert ("--at-peak" in flags) == (name == "allocations")
    assert columns.strip()


def test_the_columns_in_the_help_are_those_of_the_table(output):
    listed = re.findall(r"^  (\w+)", output("report kernels -h").out.split("\ncolumns:")[1], re.M)
    assert listed == [column.name for column in report("kernels", "t.json").columns]


def test_a_mistyped_view_gets_a_suggestion(output):
    assert "Did you mean kernels?" in output("report kernls t.json", status=2).err


@pytest.mark.parametrize(
    "line",
    [
        "report --kernel a --format json kernels t.json",
        "report --format=json kernels --kernel a t.json",
        "report --cache-dir summary --form json kernels t.json --kernel a",
    ],
)
def test_flags_may_stand_anywhere(line, output):
    assert [row["calls"] for row in json.loads(output(line).out)] == [2]


@pytest.mark.parametrize(
    ("sort", "rows"),
    [
        ("calls", "2,10.0"),
        ("total_us", "1,30.0"),
        ("total_us:asc", "2,10.0"),
        ("name:desc", "1,20.0"),
    ],
)
def test_rows_are_sorted_and_then_limited(sort, rows, output):
    flags = f"--sort {sort} --limit 1 --columns calls,total_us --format csv"
    printed = output(f"report kernels t.json {flags}")
    assert printed.out == f"calls,total_us\n{rows}\n"
    assert "1 of 3 rows" in printed.err


@pytest.mark.parametrize("flag", ["--sort", "--columns"])
def test_an_unknown_column_is_an_error_that_lists_the_known_ones(flag, output):
    printed = output(f"report kernels t.json {flag} time", status=1)
    assert (printed.out, "total_us" in printed.err) == ("", True)


def test_full_json_has_notes_units_and_meanings(output):
    line = "report kernels t.json --columns total_us --limit 2 --format json-full"
    whole = json.loads(output(line).out)
    [column] = whole["columns"]
    assert whole["rows"] == [{"total_us": 30}, {"total_us": 20}]
    assert (column["name"], column["unit"], bool(column["meaning"])) == ("total_us", "us", True)
    assert (whole["notes"][-1]["code"], whole["notes"][-1]["severity"]) == ("rows_limited", "info")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("aten::add_n", "aten::add_n"),
        ("f<a|b>", r"`f<a\|b>`"),
        ("@team", "`@team`"),
        ("a`b", "`` a`b ``"),
        ("a\nb", r"`a\nb`"),
    ],
)
def test_in_markdown_a_name_stays_text(name, cell):
    table = Table({Column("name", None, ""): [name], Column("calls", "count", ""): [1200]})
    expected = f"| name | calls |\n| --- | ---: |\n| {cell} | 1,200 |\n"
    assert render(table, "markdown").decode() == expected


@pytest.mark.parametrize("output_format", ["table", "json", "json-full", "csv", "markdown"])
def test_batches_do_not_show_in_the_output(output_format, monkeypatch):
    names, times = ["a", None, "ccc", "d", "e" * 9], [1.0, -20000.5, None, 3.0, 4.0]
    table = Table({Column("name", None, ""): names, Column("time_us", "us", ""): times})
    whole = render(table, output_format)
    monkeypatch.setattr(table_formats, "_ROWS_PER_BATCH", 2)
    assert render(table, output_format) == whole


@pytest.mark.parametrize("output_format", ["table", "json", "markdown"])
def test_a_name_cannot_change_the_direction_of_text(output_format):
    table = Table({Column("name", None, ""): ["a\u202eb\u2066"]})
    assert rb"a\u202eb\u2066" in render(table, output_format)


def test_a_pipe_gets_whole_cells(output):
    assert LONG_NAME in output("report kernels t.json").out


def test_a_terminal_gets_lines_that_fit_and_the_names_of_what_does_not(terminal, output):
    text = output("report kernels t.json").out
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"long_x+…", text)
    assert "event_id" in text.split("No room for")[1]


def test_a_terminal_gets_findings_as_paragraphs(terminal, output):
    events = [annotation("ProfilerStep#1", 0, 10_000), annotation("enumerate(DataLoader)", 0, 9000)]
    write_trace(
        Path("f.json"), [*events, launch(9000, 5, 1), kernel("k", 9010, 900, correlation=1)]
    )
    text, first = output("report findings f.json").out, next(iter(report("findings", "f.json")))
    assert max(map(len, text.splitlines())) <= 80
    assert text.startswith(f"1. {first['title']}\n")
    for column in ("advice", "assumption"):
        assert "".join(first[column].split()) in "".join(text.split())


def test_a_finding_ends_with_a_what_if_that_a_shell_can_run(terminal, output):
    name = "Memcpy HtoD (Pinned -> Device) " + "x" * 40
    copy = kernel(name, 10, 900, correlation=1) | {"cat": "gpu_memcpy"}
    events = [annotation("ProfilerStep#1", 0, 1000), launch(0, 5, 1), copy]
    events += [launch(5, 5, 2), kernel("k", 910, 100, correlation=2)]
    write_trace(Path("f.json"), events)
    text, [first] = output("report findings f.json --step 1").out, report("findings", "f.json")
    assert max(map(len, text.splitlines())) <= 80
    words = shlex.split(text[text.index("tbtrace") :].replace("\\\n", ""))
    assert words[1:] == ["report", "what-if", "f.json", "--step", "1", "--scale", first["scale"]]


def test_a_short_write_is_a_failure(output, monkeypatch):
    output("index t.json")
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with Path("out").open("w") as file:
        result = tbtrace(
            *("report", "kernels", "t.json", "--format", "json"),
            stdout=file,
            preexec_fn=limit_files_to(100),
        )
    assert result.returncode == 1
    assert "tbtrace: standard output: file too large" in messages(result)


def test_a_closed_standard_output_is_a_one_line_failure():
    result = tbtrace("report", "summary", "t.json", preexec_fn=lambda: os.close(1))
    assert (result.returncode, messages(result)) == (1, ["tbtrace: standard output: it is closed"])


@pytest.mark.parametrize("words", ["--version", "--help", "report summary --help"])
def test_a_help_that_cannot_be_written_is_a_one_line_failure(words):
    with Path("t.json").open() as read_only:
        result = tbtrace(*words.split(), stdout=read_only)
    assert result.returncode == 1
    assert messages(result) == ["tbtrace: standard output: bad file descriptor"]


def test_an_echoed_argument_cannot_change_the_direction_of_text(output):
    assert r"a\u202eb" in output("report summary t.json a\u202eb", status=1).err
    assert r"a\u202eb" in output("cache list a\u202eb", status=2).err


def test_an_export_to_a_terminal_cannot_change_the_direction_of_text(terminal, output):
    write_trace(Path("t.json"), [kernel("a\u202eb", 1, 1)])
    text = output("export t.json").out
    assert "\u202e" not in text
    assert json.loads(text)["traceEvents"][-1]["name"] == "a\u202eb"


def test_one_huge_cell_does_not_pad_the_other_rows():
    names = ["a", "x" * 5000, "bcdef"]
    table = Table({Column("name", None, ""): names, Column("n", "count", ""): [1, 2, 3]})
    lines = "".join(table_formats.as_aligned(table, table.columns)).splitlines()
    assert lines == ["name   n", "a      1", f"{names[1]}  2", "bcdef  3"]


def modules_after(*words):
    script = "import sys, tb_plugin.cli\ntry: tb_plugin.cli.main()\nfinally: print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script, *words], text=True).split()


def test_a_command_imports_only_what_it_needs():
    assert "numpy" not in modules_after("--help")
    unneeded = {"tb_plugin.backend.views.overview", "rapidfuzz", "duckdb", "rich", "email"}
    unneeded |= {f"tb_plugin.backend.readers.{name}" for name in ("nsys.reader", "torchrec")}
    assert not unneeded & set(modules_after("report", "summary", "t.json"))
    assert not {"tb_plugin.backend.views", "subprocess"} & set(modules_after("index", "t.json"))


def test_a_repeated_flag_gives_the_view_all_its_values(output):
    flags = "--scale kernel:^a$=0 --scale kernel:^b$=0.5 --columns gain_us --format json"
    write_trace(Path("w.json"), [kernel("a", 10, 10), kernel("b", 20, 30)])
    assert json.loads(output(f"report what-if w.json {flags}").out) == [{"gain_us": 25}]


@pytest.mark.parametrize("module", ["argparse", "datetime"])  # C extensions ask for the second
def test_an_interrupt_during_the_imports_ends_the_command_quietly(module):
    script = f"""if True:
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt(event, details):
            if event == "import" and details[0] == {module!r}:
                signal.raise_signal(signal.SIGINT)
        sys.addaudithook(interrupt)
        import tb_plugin.cli
        sys.exit(tb_plugin.cli.main(["report", "summary", "t.json"]))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
