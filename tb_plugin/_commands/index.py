"""Build the index ahead of time."""

import argparse

from tb_plugin._commands.traces import add_cache_flag, load_traces
from tb_plugin.backend.location import locate
from tb_plugin.backend.store.cache import Cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=locate, metavar="PATH", help="a trace or a folder")
    add_cache_flag(parser)


def run(flags: argparse.Namespace) -> int:
    _, is_whole = load_traces(flags.paths, Cache(flags.cache_dir), announce=True)
    return 0 if is_whole else 1
