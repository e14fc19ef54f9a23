"""How `tbtrace` looks: tables and files. Text from a trace stays plain text."""

import argparse
import gzip
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tb_plugin._commands.streams import inert, say, write_output
from tb_plugin._commands.table_formats import as_aligned, as_csv, as_full_json, as_json, as_markdown
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.notes import info
from tb_plugin.backend.views.table import Column, Table

_FORMATS = {
    "table": as_aligned,
    "json": as_json,
    "json-full": as_full_json,
    "csv": as_csv,
    "markdown": as_markdown,
}
_FORMATS_WITH_NOTES = ("json-full", "markdown")


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """A file appears whole or not at all. A pipe or a device is written to as it is."""
    is_file = path.is_file() or not path.exists()
    whole = path.resolve() if is_file else path
    draft = whole.with_name(f".{whole.name}.{os.getpid()}.partial") if is_file else whole
    try:
        with gzip.open(draft, "wb", 6) if path.suffix == ".gz" else draft.open("wb") as file:
            file.writelines(chunks)
        if is_file:
            draft.replace(whole)
    finally:
        if is_file:
            draft.unlink(missing_ok=True)


def add_format_flag(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        default="table",
        metavar="FORMAT",
        help="table (the default), csv, markdown, json (an array of rows), or json-full (an "
        "object that also has the notes, and each column's unit and meaning)",
    )


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    """Adds `--format`, `--sort`, `--limit` and `--columns`, which `print_table` obeys."""
    group = parser.add_argument_group("output")
    add_format_flag(group)
    group.add_argument(
        "--sort",
        metavar="COLUMN",
        help="sort by this column, the largest first if it has a unit; "
        "COLUMN:asc and COLUMN:desc set the direction",
    )
    group.add_argument("--limit", type=_row_count, metavar="N", help="only the first N rows")
    group.add_argument("--columns", metavar="A,B", help="only these columns, in this order")


def _row_count(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise argparse.ArgumentTypeError("must be a whole number")
    return int(text)


def print_table(table: Table, flags: argparse.Namespace) -> int:
    """Prints the rows that the flags of `add_table_flags` ask for, and the notes.

    Notes go to standard error, unless the format holds them. Returns the exit status.
    """
    chosen = None
    if flags.columns is not None:
        names = dict.fromkeys(name.strip() for name in flags.columns.split(","))
        chosen = [_find_column(table, name, "--columns") for name in names]
    if flags.sort is not None:
        table = _sorted(table, flags.sort)
    if flags.limit is not None and flags.limit < (total := len(table)):
        table = table.page(0, flags.limit)
        table.add_notes(info("rows_limited", f"This shows {flags.limit:,} of {total:,} rows."))
    status = write_output(_render_chunks(table, flags.format, chosen, flags))
    if flags.format not in _FORMATS_WITH_NOTES:
        for note in table.notes:
            say(note)
    return status


def _find_column(table: Table, name: str, flag: str) -> Column:
    columns = {column.name: column for column in table.columns}
    if name not in columns:
        raise OptionError(f"{flag}: there is no column {name!r}. Choose from {', '.join(columns)}")
    return columns[name]


def _sorted(table: Table, order: str) -> Table:
    name, _, direction = order.rpartition(":")
    if direction not in ("asc", "desc"):
        name, direction = order, ""
    column = _find_column(table, name, "--sort")
    is_descending = direction == "desc" if direction else column.unit is not None
    return table.sorted_by(name, descending=is_descending)


def render(table: Table, output_format: str) -> bytes:
    return b"".join(_render_chunks(table, output_format, None, argparse.Namespace()))


def format_table(table: Table) -> str:
    """The table as a pipe gets it: aligned, and never wrapped or cut."""
    return "".join(as_aligned(table))


def _render_chunks(
    table: Table, output_format: str, chosen: Sequence[Column] | None, flags: argparse.Namespace
) -> Iterator[bytes]:
    is_terminal = sys.stdout is not None and sys.stdout.isatty()
    texts = _FORMATS[output_format](table, chosen)
    if is_terminal and output_format == "table":
        from tb_plugin._commands.screen import as_fitted  # only a terminal needs rich

        texts = as_fitted(table, chosen, flags, shutil.get_terminal_size().columns)
    elif is_terminal and output_format == "csv":  # CSV has no escapes of its own
        texts = ("\n".join(map(inert, text.split("\n"))) for text in texts)
    return (text.encode(errors="backslashreplace") for text in texts)
