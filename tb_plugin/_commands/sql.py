"""Run a SQL query on a run."""

import argparse
import sys

from tb_plugin._commands.terminal import add_table_flags, print_table
from tb_plugin._commands.traces import add_cache_flag, load_traces
from tb_plugin.backend.files.location import locate
from tb_plugin.backend.runs.job import DOUBT_CODES
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.sql.engine import QueryLimits, run_query
from tb_plugin.backend.sql.schema import SQL_INPUTS
from tb_plugin.backend.store.cache import Cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=locate, metavar="PATH", help="a trace or a folder")
    parser.add_argument(
        "query",
        metavar="QUERY",
        help="one SELECT in DuckDB's SQL, or - to read it from standard input. "
        "'SHOW TABLES' lists the tables, and 'DESCRIBE events' a table's columns",
    )
    add_table_flags(parser)
    add_cache_flag(parser)


def run(flags: argparse.Namespace) -> int:
    query = sys.stdin.read() if flags.query == "-" else flags.query
    cache = Cache(flags.cache_dir)
    traces, are_all = load_traces(
        [flags.path], cache, find=SQL_INPUTS.trace_files, unsaid=DOUBT_CODES
    )
    if not traces and not are_all:
        return 1
    table = run_query(Run(traces, cache, flags.path), query, QueryLimits())
    return print_table(table, flags) or (0 if are_all else 1)
