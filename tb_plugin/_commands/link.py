"""Link an execution trace to its Kineto trace."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from tb_plugin._commands.progress import progress_bar
from tb_plugin._commands.streams import say
from tb_plugin._commands.terminal import write_file
from tb_plugin._commands.traces import add_cache_flag, load_traces
from tb_plugin.backend.files.discovery import printable
from tb_plugin.backend.files.location import locate, writable
from tb_plugin.backend.files.remote.path import RemotePath
from tb_plugin.backend.linking.linker import link
from tb_plugin.backend.linking.pairing import linked_copy_of
from tb_plugin.backend.linking.result import METHOD_PHRASES, LinkCoverage
from tb_plugin.backend.linking.writers import converter_warnings, write_chakra, write_param
from tb_plugin.backend.model.errors import OptionError, TraceError, describe_os_error
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.execution_trace import open_et


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--et-file", type=locate, required=True, metavar="ET", help="the execution trace")
    add(
        "--kineto-file",
        type=locate,
        required=True,
        nargs="+",
        metavar="TRACE",
        help="the profiler's trace, or one for each profiler window that the ET covers",
    )
    add(
        "--annotation",
        metavar="NAME",
        help="end each iteration at the operator whose name contains NAME (default: find them)",
    )
    add(
        "--exact-match",
        action="store_true",
        help="link by id or by exact order only, or fail with the first difference",
    )
    add(
        "-o",
        "--output",
        type=locate,
        metavar="FILE",
        help="where to write, with gzip if it ends in .gz "
        "(default: NAME_plus.json beside the ET, or here if that is a URL)",
    )
    add("--format", choices=("param", "chakra"), default="param", help="(default: param)")
    add_cache_flag(parser)


def run(flags: argparse.Namespace) -> int:
    cache, et_path, trace_paths = Cache(flags.cache_dir), flags.et_file, flags.kineto_file
    trace_path, *more_windows = trace_paths
    if more_windows and flags.format == "chakra":
        raise OptionError("Chakra's format holds one profiler window. Give one --kineto-file.")
    beside = linked_copy_of(et_path)
    output = flags.output or (Path(beside.name) if isinstance(beside, RemotePath) else beside)
    writable(output)
    with progress_bar(et_path.name) as on_progress:
        open_et(et_path, cache, on_progress)
    traces, _ = load_traces(trace_paths, cache, find=lambda path: [path])
    if len(traces) < len(set(trace_paths)):
        return 1
    linked = link(
        et_path,
        trace_path,
        cache,
        more_windows=more_windows,
        annotation=flags.annotation,
        exact=flags.exact_match,
    )
    pieces, warnings = write_param(linked), linked.coverage.warnings
    if flags.format == "chakra":
        pieces = write_chakra(linked, trace := traces[0].open())
        warnings = warnings + converter_warnings(linked, trace)
    try:
        local_inputs = [
            path for path in (et_path, *trace_paths) if not isinstance(path, RemotePath)
        ]
        if output.exists() and any(map(output.samefile, local_inputs)):
            raise TraceError(output, "is one of the inputs. Give --output another file")
        write_file(output, pieces)
    except OSError as error:
        raise TraceError(output, describe_os_error(error)) from error
    for warning in warnings:
        say(f"{printable(et_path)}: warning: {warning.text}")
    for line in _summary(linked.coverage):
        say(line)
    say(f"Wrote {printable(output)}")
    return 0


def _summary(coverage: LinkCoverage) -> Iterator[str]:
    methods = ", ".join(
        f"{n:,} {METHOD_PHRASES[method]}" for method, n in coverage.by_method.items()
    )
    permille = 1000 * coverage.linked // coverage.operators  # so only all of them make 100%
    yield (
        f"Linked {coverage.linked:,} of {coverage.operators:,} operators ({permille / 10:g}%): "
        f"{methods}"
    )
    for reason, count in coverage.by_reason.items():
        yield f"  {count:,} unlinked: {reason}"
    if coverage.edit_distance is not None:
        yield f"Edit distance: {coverage.edit_distance:,}"
    if coverage.iterations > 1:
        yield f"{coverage.iterations:,} iterations fit. One was chosen by {coverage.chosen_by}"
