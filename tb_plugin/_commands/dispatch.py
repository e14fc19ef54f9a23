"""Parses the words of `tbtrace`, and runs its subcommand. Only that one is imported."""

import argparse
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any, NoReturn

from tb_plugin._commands.streams import inert, say, write_output
from tb_plugin.backend.model.errors import OptionError, TraceError

# Each is a module of _commands, with `add_arguments(parser)` and `run(flags)`.
_COMMANDS = {
    "open": "open traces or folders in the Profiler tab",
    "report": "print a view, such as overview, kernels or memory",
    "sql": "query a run's events and views with SQL",
    "check": "compare a run with a baseline, as a gate in CI",
    "html": "write a report as one HTML file that opens offline",
    "index": "build the indexes ahead of time",
    "export": "write a window of a trace as a small Chrome trace",
    "link": "link an execution trace to its Kineto trace",
    "nccl-profile": "write the times that nccl-tests measured as CSV",
    "cache": "list or clear the cache",
}
_INTERRUPTED = 128 + signal.SIGINT
_CUT_SHORT = "tbtrace: a file in the cache was cut short while it was read. Try again\n"
_EPILOG = """\
Start with:  tbtrace open PATH
             tbtrace report overview PATH
             tbtrace report findings PATH
PATH is a trace or a folder of traces. `tbtrace COMMAND --help` says more."""


def run_command(argv: Sequence[str] | None) -> int:
    """Returns the exit status."""
    if sys.stderr is None:  # it is closed, and print() would fall back to standard output
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    is_own_process = "numpy" not in sys.modules  # or else another program has called `main`
    try:
        with _exiting_on_interrupt(), _importing_quickly() if is_own_process else nullcontext():
            flags = _parser().parse_args(argv)
        if is_own_process:
            from tb_plugin.backend.store.mapped import exit_at_cuts  # `--help` needs no numpy

            exit_at_cuts(_CUT_SHORT)
        return int(flags.run(flags))
    except (TraceError, OptionError) as error:
        say(f"tbtrace: {error}")
        return 1


@contextmanager
def _exiting_on_interrupt() -> Iterator[None]:
    """For imports, where a KeyboardInterrupt can crash a C extension as it sets itself up."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _importing_quickly() -> Iterator[None]:
    """Spares a new process the work that its imports would start in vain."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or it starts a spinning thread a core
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules live to the end, so no collection need visit them, even the last
        gc.enable()


class _Parser(argparse.ArgumentParser):
    """argparse's own ignores a help that could not be written, and echoes any character."""

    def print_help(self, file: Any = None) -> None:
        if status := write_output(self.format_help().encode()):
            self.exit(status)

    def error(self, message: str) -> NoReturn:
        super().error(inert(message))


class _CommandParser(_Parser):
    """Gets its arguments from the command's module only when it has words to parse.

    A command whose flags depend on those words defines `add_arguments_for(parser, words)`.
    """

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        module = import_module(f"tb_plugin._commands.{self.prog.split()[-1].replace('-', '_')}")
        self.description = module.__doc__
        self.set_defaults(run=module.run)
        if hasattr(module, "add_arguments_for"):
            module.add_arguments_for(self, args)
        else:
            module.add_arguments(self)
        flags, unknown = super().parse_known_args(args, namespace)
        if unknown and hasattr(flags, "view"):
            name = unknown[0].lstrip("-").partition("=")[0].replace("-", "_")
            hint = f"`{self.prog} {flags.view} --help` lists its options"
            raise OptionError(f"{name} is not an option of this view. {hint}")
        if unknown:  # said here, since this parser's usage lists the flags that would do
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return flags, []


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # slow to import

        parser.exit(write_output(f"tbtrace {version('tb_plugin')}\n".encode()))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tbtrace",
        description="Find out where the time goes in PyTorch profiler traces.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")
    parser.add_argument("--cache-dir", metavar="DIR", help="where indexes are kept")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=_CommandParser
    )
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
