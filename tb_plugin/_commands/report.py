"""Print a view of a trace, or of the traces in and below a folder."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any

from tb_plugin._commands.terminal import add_table_flags, print_table
from tb_plugin._commands.traces import add_cache_flag, load_traces
from tb_plugin._commands.view_help import add_view_help
from tb_plugin.backend.files.location import locate
from tb_plugin.backend.runs.job import DOUBT_CODES
from tb_plugin.backend.runs.options import Option
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.views import PUBLIC_VIEWS


def add_arguments_for(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Adds the flags of the view that `words` name, and that view's help."""
    name = words[0] if words and words[0] in PUBLIC_VIEWS else _view_after_flags(words)
    view = PUBLIC_VIEWS[name] if name else None
    parser.add_argument("view", type=_view_name, metavar="VIEW", help=argparse.SUPPRESS)
    parser.add_argument("path", type=locate, metavar="PATH", help="a trace or a folder")
    if view:
        group = parser.add_argument_group("options of this view")
        if view.needs_baseline:
            what = "the trace or folder to compare with (required)"
            group.add_argument("--baseline", type=locate, metavar="PATH", help=what)
        _add_options(group, view.options)
    add_table_flags(parser)
    add_cache_flag(parser)
    parser.set_defaults(baseline=None)
    add_view_help(parser, name)


def _view_after_flags(words: Sequence[str]) -> str | None:
    """To tell a view's name from a flag's value, this needs the flags of every view."""
    parser = argparse.ArgumentParser(
        "tbtrace report", "%(prog)s VIEW PATH [OPTIONS]", add_help=False
    )
    parser.add_argument("view", nargs="?")
    parser.add_argument("--baseline")
    add_table_flags(parser)
    add_cache_flag(parser)
    options = {option.name: option for view in PUBLIC_VIEWS.values() for option in view.options}
    _add_options(parser, options.values())
    name: str | None = parser.parse_known_args(words)[0].view
    return name if name in PUBLIC_VIEWS else None


def _view_name(text: str) -> str:
    if text in PUBLIC_VIEWS:
        return text
    from difflib import get_close_matches

    close = get_close_matches(text, PUBLIC_VIEWS, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`tbtrace report --help` lists them."
    raise argparse.ArgumentTypeError(f"there is no view {text!r}. {hint}")


def _add_options(parser: "argparse._ActionsContainer", options: Iterable[Option[Any]]) -> None:
    for option in options:
        text = option.help.replace("%", "%%")
        if not option.metavar:
            parser.add_argument(option.flag_name, action="store_const", const="1", help=text)
        else:
            action = "append" if option.is_repeated else "store"
            parser.add_argument(option.flag_name, action=action, metavar=option.metavar, help=text)


def run(flags: argparse.Namespace) -> int:
    view, cache = PUBLIC_VIEWS[flags.view], Cache(flags.cache_dir)
    given = {
        option.name: "\n".join(value) if isinstance(value, list) else value
        for option in view.options
        if (value := getattr(flags, option.name)) is not None
    }
    options, runs, is_whole = view.read_options(given), [], True
    for path in filter(None, (flags.path, flags.baseline)):
        traces, are_all = load_traces([path], cache, find=view.trace_files, unsaid=DOUBT_CODES)
        if not traces and not are_all:
            return 1
        runs.append(Run(traces, cache, path, options=options))
        is_whole &= are_all
    table = view.build(*runs)
    # Results that are absent or failed are a failure. A trace with nothing to report is not.
    has_answer = len(table) or view.traces == "needed" or view.may_be_empty
    return print_table(table, flags) or (0 if is_whole and has_answer else 1)
