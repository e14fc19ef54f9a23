"""One chunk of bytes to one Batch: the scanner takes what it can, and Python the rest."""

import json
from typing import Any

import numpy as np

from tb_plugin.backend.readers.args_block import compress_block, texts_of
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
from tb_plugin.backend.readers.chrome.scanner import new_scanner
from tb_plugin.backend.readers.chrome.tables import split_by_phase
from tb_plugin.backend.readers.notices import Notice, Notices


def read_chunk(arg_columns: tuple[ArgColumn, ...], data: bytes, stop: int, is_last: bool) -> Batch:
    """The events that start before `stop`, up to one that is cut off or the file's tail."""
    chunk, position = _Chunk(data, arg_columns), 0
    while (position := chunk.scanner.scan(position, stop)) < stop:
        try:
            if data[position] == ord("]"):
                following = skip_list_end(data, position, is_last)
                chunk.notices.add(Notice.EVENTS_AFTER_END, position)
                chunk.list_ends.append(data[position:following])
                position = following
                continue
            event = read_or_repair(data, position, is_last)
        except IncompleteError:
            break
        for notice in event.notices:
            chunk.notices.add(notice, position)
        if event.fields:  # some writers end the list with `{}`
            chunk.add(position, event)
        position = event.end
    return chunk.finish(position)


class _Chunk:
    """A scanner, and what Python has read beside it."""

    def __init__(self, data: bytes, arg_columns: tuple[ArgColumn, ...]) -> None:
        self._arg_columns, self._dtype = arg_columns, row_dtype(arg_columns)
        self._readings: list[tuple[int, int, float]] = []
        self._strings: dict[str, int] = {}
        self.scanner = new_scanner(data, arg_columns)
        self.list_ends: list[bytes] = []
        self.notices = Notices()

    def add(self, offset: int, event: Event) -> None:
        """Numbers strings in the scanner's order, since views break ties by those numbers."""
        field = event.fields.get
        args = field("args")
        args = args if isinstance(args, dict) else {}
        phase = to_text(field("ph"))
        row = (
            to_ns(field("ts")),
            to_ns(field("dur")),
            to_id(field("id")),
            offset,
            self._intern(to_text(field("name"))),
            self._intern(to_text(field("cat"))),
            self._intern(to_text(field("pid")) + THREAD_SEPARATOR + to_text(field("tid"))),
            0,
            ord(phase) if len(phase) == 1 and phase.isascii() else 0,
            *[self._arg(column, args) for column in self._arg_columns],
        )
        record = self.scanner.add_row(np.array(row, self._dtype).tobytes(), event.args_text)
        if phase == "C":
            for series, value in (args or {"": None}).items():
                self._readings.append((record, self._intern(to_text(series)), to_number(value)))

    def finish(self, end: int) -> Batch:
        records, args, reading_bytes, strings = self.scanner.finish()
        events, flow_points, others = split_by_phase(self.scanner, self._arg_columns, self.notices)
        readings = np.frombuffer(reading_bytes, READING_DTYPE).astype(PARSED_READING_DTYPE)
        if self._readings:
            readings = np.append(readings, np.array(self._readings, PARSED_READING_DTYPE))
            readings = readings[np.argsort(readings["record"], kind="stable")]
        metadata_records = others["record"][others["phase"] == ord("M")]
        return Batch(
            records=records,
            events=events,
            flow_points=flow_points,
            others=others,
            strings=[json.loads(f'"{text}"') if "\\" in text else text for text in strings],
            readings=readings,
            metadata_args=texts_of(args, metadata_records) if len(metadata_records) else [],
            args_block=compress_block(args),
            list_ends=self.list_ends,
            notices=self.notices,
            end=end,
        )

    def _arg(self, column: ArgColumn, args: dict[str, Any]) -> int:
        for key in reversed(column.keys):
            if isinstance(value := args.get(key), str):
                return self._intern(to_text(value)) if column.is_text else to_id(value)
        return MISSING

    def _intern(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = self.scanner.intern(json.dumps(text)[1:-1].encode())
        return self._strings[text]
