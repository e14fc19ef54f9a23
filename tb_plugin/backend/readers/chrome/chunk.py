"""One chunk of bytes to one Batch: the scanner takes what it can, and Python the rest."""

import json
import re
from typing import Any

import numpy as np

from tb_plugin.backend.readers.args_block import (
    SCANNER_EXTENSION,
    block_of,
    compress_block,
    texts_of,
)
from tb_plugin.backend.readers.chrome.batch import (
    MISSING,
    PARSED_READING_DTYPE,
    READING_DTYPE,
    THREAD_SEPARATOR,
    ArgColumn,
    Batch,
    row_dtype,
)
from tb_plugin.backend.readers.chrome.json_text import IncompleteError
from tb_plugin.backend.readers.chrome.python_reader import Event, to_id, to_ns, to_number, to_text
from tb_plugin.backend.readers.chrome.repair import read_or_repair, skip_list_end
from tb_plugin.backend.readers.chrome.tables import split_by_phase
from tb_plugin.backend.readers.notices import Notice, Notices
from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.native import load_extension

_SEPARATORS = re.compile(rb"[ \t\r\n,]*")


class _Scanner:
    """The C scanner's interface. This one stands in for it, and leaves every event to Python."""

    def __init__(self, data: bytes, row_bytes: int) -> None:
        self._data, self._row_bytes = data, row_bytes
        self._args: list[bytes] = []

    def scan(self, position: int, stop: int, /) -> int:
        """Adds a row for each event that starts before `stop`. Returns the first byte left."""
        separators = _SEPARATORS.match(self._data, position)
        return separators.end() if separators else position

    def add_blank_row(self, args_text: bytes, /) -> int:
        """Keeps a place for an event that Python read, and returns its row."""
        self._args.append(args_text)
        return len(self._args) - 1

    def finish(self) -> tuple[bytearray, bytes, bytearray, list[str]]:
        """The rows, the block of their args, the readings, and the strings, still escaped."""
        return bytearray(len(self._args) * self._row_bytes), block_of(self._args), bytearray(), []


def has_scanner() -> bool:
    return load_extension(SCANNER_EXTENSION) is not None


class ChunkReader:
    """Keeps nothing between calls, so threads can share one."""

    def __init__(self, arg_columns: tuple[ArgColumn, ...]) -> None:
        self._arg_columns = arg_columns
        self._dtype = row_dtype(arg_columns)
        self._native = load_extension(SCANNER_EXTENSION)
        self._keys = tuple(
            (key, position, column.is_text)
            for position, column in enumerate(arg_columns)
            for key in column.keys
        )

    def read(self, data: bytes, stop: int, is_last: bool) -> Batch:
        """The events that start before `stop`, up to one that is cut off or the file's tail."""
        scanner: _Scanner = (
            self._native.Scanner(data, self._keys)
            if self._native
            else _Scanner(data, self._dtype.itemsize)
        )
        handed_off, position = _HandedOff(self._arg_columns), 0
        while (position := scanner.scan(position, stop)) < stop:
            try:
                if data[position] == ord("]"):
                    following = skip_list_end(data, position, is_last)
                    handed_off.notices.add(Notice.EVENTS_AFTER_END, position)
                    handed_off.list_ends.append(data[position:following])
                    position = following
                    continue
                event = read_or_repair(data, position, is_last)
            except IncompleteError:
                break
            for notice in event.notices:
                handed_off.notices.add(notice, position)
            if event.fields:  # some writers end the list with `{}`
                handed_off.add(scanner.add_blank_row(event.args_text), position, event)
            position = event.end
        return self._batch(scanner, handed_off, position)

    def _batch(self, scanner: _Scanner, handed_off: "_HandedOff", end: int) -> Batch:
        row_bytes, args, reading_bytes, strings = scanner.finish()
        rows = np.frombuffer(row_bytes, self._dtype)
        if handed_off.rows:
            rows[list(handed_off.rows)] = np.array(list(handed_off.rows.values()), self._dtype)
        scanned = np.frombuffer(reading_bytes, READING_DTYPE).astype(PARSED_READING_DTYPE)
        readings = np.append(scanned, np.array(handed_off.readings, PARSED_READING_DTYPE))
        unescaped = [json.loads(f'"{text}"') if "\\" in text else text for text in strings]
        if handed_off.rows:
            unescaped += reversed(handed_off.strings)
            unescaped = _number_by_first_use(unescaped, rows, readings, self._arg_columns)
        events, flow_points, metadata_rows = split_by_phase(
            rows, self._arg_columns, handed_off.notices
        )
        return Batch(
            rows=rows,
            events=events,
            flow_points=flow_points,
            strings=unescaped,
            readings=readings[np.argsort(readings["row"], kind="stable")],
            metadata_args=texts_of(args, metadata_rows) if len(metadata_rows) else [],
            args_block=compress_block(args),
            list_ends=handed_off.list_ends,
            notices=handed_off.notices,
            end=end,
        )


def _number_by_first_use(
    strings: list[str], rows: Array, readings: Array, arg_columns: tuple[ArgColumn, ...]
) -> list[str]:
    """Renumbers the strings in `rows` and `readings` as the scanner alone would have numbered them.

    Views break ties by these numbers, so they must not depend on who read an event.
    """
    names = ["name", "category", "thread", *(c.name for c in arg_columns if c.is_text)]
    uses = [(rows[name], np.arange(len(rows))) for name in names]
    uses.append((readings["series"], readings["row"]))
    numbers, row = (np.concatenate(each).astype(np.int64) for each in zip(*uses, strict=True))
    numbers = numbers[np.argsort(row, kind="stable")]
    used, first = np.unique(numbers[numbers != MISSING] % len(strings), return_index=True)
    order = used[np.argsort(first)]
    renumbered = np.zeros(len(strings), np.int64)
    renumbered[order] = np.arange(len(order))
    for column, _ in uses:
        is_present = column.astype(np.int64) != MISSING
        column[is_present] = renumbered[column[is_present]]
    return [strings[number] for number in order.tolist()]


class _HandedOff:
    """Rows that Python read. Their strings count back from the end of the batch's: -1, -2, ..."""

    def __init__(self, arg_columns: tuple[ArgColumn, ...]) -> None:
        self._arg_columns = arg_columns
        self.rows: dict[int, tuple[int, ...]] = {}
        self.readings: list[tuple[int, int, float]] = []
        self.strings: dict[str, int] = {}
        self.list_ends: list[bytes] = []
        self.notices = Notices()

    def add(self, row: int, offset: int, event: Event) -> None:
        field = event.fields.get
        args = field("args")
        args = args if isinstance(args, dict) else {}
        phase = to_text(field("ph"))
        self.rows[row] = (
            to_ns(field("ts")),
            to_ns(field("dur")),
            to_id(field("id")),
            offset,
            self._intern(to_text(field("name"))),
            self._intern(to_text(field("cat"))),
            self._intern(to_text(field("pid")) + THREAD_SEPARATOR + to_text(field("tid"))),
            ord(phase) if len(phase) == 1 and phase.isascii() else 0,
            0,
            *[self._arg(column, args) for column in self._arg_columns],
        )
        if phase == "C":
            for series, value in (args or {"": None}).items():
                self.readings.append((row, self._intern(to_text(series)), to_number(value)))

    def _arg(self, column: ArgColumn, args: dict[str, Any]) -> int:
        for key in reversed(column.keys):
            if isinstance(value := args.get(key), str):
                return self._intern(to_text(value)) if column.is_text else to_id(value)
        return MISSING

    def _intern(self, text: str) -> int:
        return self.strings.setdefault(text, ~len(self.strings))
