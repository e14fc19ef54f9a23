"""The `tbtrace` command."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import orjson

from tb_plugin._terminal import format_table, progress_bar, say
from tb_plugin.backend.discovery import find_traces
from tb_plugin.backend.errors import OptionError, TraceError, describe_os_error
from tb_plugin.backend.nccl_profile import write_profiles
from tb_plugin.backend.store.cache import Cache, speed_notices
from tb_plugin.backend.views import VIEWS
from tb_plugin.backend.views.run import Run, RunTrace
from tb_plugin.backend.views.table import Table


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options))
    except (TraceError, OptionError) as error:
        say(f"tbtrace: {error}")
        return 1
    except KeyboardInterrupt:
        return 130


def _index(options: argparse.Namespace) -> int:
    _, is_whole = _load(options.paths, Cache(options.cache_dir), announce=True)
    return 0 if is_whole else 1


def _report(options: argparse.Namespace) -> int:
    view, cache = VIEWS[options.view], Cache(options.cache_dir)
    traces, is_whole = (
        _load([options.path], cache, announce=False) if view.reads_traces else ([], True)
    )
    if view.reads_traces and not traces:
        return 1
    table = view.build(Run.at(options.path, traces))
    status = _write(_format(table, options.format))
    for note in table.notes:
        say(note)
    # Results that are absent or failed are a failure. A trace with nothing to report is not.
    return status or (0 if is_whole and (view.reads_traces or len(table)) else 1)


def _nccl_profile(options: argparse.Namespace) -> int:
    written = write_profiles(
        world_size=options.world_size,
        gpus_per_node=options.n_gpus_per_node,
        from_file=options.from_file,
        launch=options.launch,
        instance_type=options.instance_type,
        output_dir=options.output_dir,
        say=say,
    )
    return _write(b"".join(os.fsencode(path) + b"\n" for path in written))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tbtrace", description="Index and report on PyTorch traces.")
    commands = parser.add_subparsers(dest="command", required=True)
    index = commands.add_parser("index", help="build the index ahead of time")
    index.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a trace or a folder")
    index.set_defaults(run=_index)
    report = commands.add_parser("report", help="print a view")
    report.add_argument("view", choices=VIEWS, metavar="VIEW", help=f"one of: {', '.join(VIEWS)}")
    report.add_argument("path", type=Path, metavar="PATH", help="a trace or a folder")
    report.add_argument("--format", choices=("table", "json", "csv"), default="table")
    report.set_defaults(run=_report)
    _add_nccl_profile(commands.add_parser("nccl-profile", help="write nccl-tests' times as CSV"))
    for command, default in (
        (parser, None),
        (index, argparse.SUPPRESS),
        (report, argparse.SUPPRESS),
    ):
        command.add_argument(
            "--cache-dir",
            default=default,
            metavar="DIR",
            help="where indexes are kept (default: $TBTRACE_CACHE_DIR, else the user's cache)",
        )
    return parser


def _add_nccl_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--world-size", type=int, required=True, metavar="N", help="machines")
    parser.add_argument("--n-gpus-per-node", type=int, default=8, metavar="N", help="default: 8")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--from-file", type=Path, metavar="LOG", help="a log of nccl-tests")
    source.add_argument("--launch", metavar="COMMAND", help="runs a test, without a shell")
    parser.add_argument(
        "--instance-type", default="unknown", metavar="NAME", help="for the file's name"
    )
    parser.add_argument("--output-dir", type=Path, default=Path(), metavar="DIR")
    parser.set_defaults(run=_nccl_profile)


def _load(paths: list[Path], cache: Cache, announce: bool) -> tuple[list[RunTrace], bool]:
    """Every trace that can be read, and whether that is all. A bad file does not stop the rest."""
    for notice in speed_notices():
        say(f"tbtrace: {notice}")
    files, run, failures = [], [], 0
    for path in paths:
        try:
            files += find_traces(path)
        except TraceError as error:
            say(f"tbtrace: {error}")
            failures += 1
    for number, file in enumerate(files, 1):
        started_s = time.monotonic()
        try:
            with progress_bar(f"[{number}/{len(files)}] {file.name}") as on_progress:
                run.append(trace := RunTrace.load(file, cache, on_progress))
        except TraceError as error:
            say(f"tbtrace: {error}")
            failures += 1
            continue
        if announce:
            count = f"{trace.facts.slices:,} {'synthetic ' * trace.facts.synthetic}slices"
            say(f"{trace.file}: {count}, ready in {time.monotonic() - started_s:.1f} s")
        for warning in trace.facts.warnings:
            say(f"{trace.file}: warning: {warning}")
    return run, not failures


def _format(table: Table, output_format: str) -> bytes:
    if output_format == "json":
        return orjson.dumps(list(table), option=orjson.OPT_APPEND_NEWLINE)
    return (table.to_csv() if output_format == "csv" else format_table(table)).encode()


def _write(output: bytes) -> int:
    """Returns the exit status."""
    try:
        sys.stdout.buffer.write(output)
        sys.stdout.flush()
    except OSError as error:
        # Python would try again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as after `| head`
            return 141
        say(f"tbtrace: standard output: {describe_os_error(error)}")
        return 1
    return 0
