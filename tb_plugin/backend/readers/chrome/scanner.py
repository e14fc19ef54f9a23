"""The C scanner's interface, as a class that stands in for it where it is not built."""

import re
from collections.abc import Sequence

import numpy as np

from tb_plugin.backend.readers.args_block import SCANNER_EXTENSION, block_of
from tb_plugin.backend.readers.chrome.batch import MISSING, ArgColumn, row_dtype
from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.native import load_extension

_SEPARATORS = re.compile(rb"[ \t\r\n,]*")


class Scanner:
    """Gathers a row for each event of a chunk. This one leaves the reading of each to Python."""

    def __init__(self, data: bytes, arg_columns: tuple[ArgColumn, ...]) -> None:
        self._data, self._arg_columns, self._dtype = data, arg_columns, row_dtype(arg_columns)
        self._rows, self._args, self._strings = bytearray(), list[bytes](), dict[bytes, int]()

    def scan(self, position: int, stop: int, /) -> int:
        """Adds a row for each event that starts before `stop`. Returns the first byte left."""
        separators = _SEPARATORS.match(self._data, position)
        return separators.end() if separators else position

    def intern(self, escaped: bytes, /) -> int:
        """The number of a string, which is given as JSON has it between the quotes."""
        return self._strings.setdefault(escaped, len(self._strings))

    def add_row(self, row: bytes, args_text: bytes, /) -> int:
        """Adds an event that Python read. Sets its `record`, and returns that."""
        record, numbered = len(self._args), np.frombuffer(row, self._dtype).copy()
        numbered["record"] = record
        self._rows += numbered.tobytes()
        self._args.append(args_text)
        return record

    def has_arg(self, column: int, /) -> bool:
        """Whether any row has a value in that one of the arg columns."""
        rows = np.frombuffer(self._rows, self._dtype)
        return bool((rows[self._arg_columns[column].name] != MISSING).any())

    def columns(self, is_chosen: bytes, fields: Sequence[tuple[int, int]], /) -> list[bytearray]:
        """Each field, by its offset and size, of the rows whose phase has a true byte."""
        phase = np.frombuffer(self._rows, self._dtype)["phase"]
        rows: Array = np.frombuffer(self._rows, np.uint8).reshape(-1, self._dtype.itemsize)
        rows = rows[np.frombuffer(is_chosen, bool)[phase]]
        return [bytearray(rows[:, at : at + size].tobytes()) for at, size in fields]

    def finish(self) -> tuple[int, bytes, bytearray, list[str]]:
        """The number of rows, the block of their args, the readings, and the escaped strings."""
        strings = [text.decode() for text in self._strings]
        return len(self._args), block_of(self._args), bytearray(), strings


def has_scanner() -> bool:
    return load_extension(SCANNER_EXTENSION) is not None


def new_scanner(data: bytes, arg_columns: tuple[ArgColumn, ...]) -> Scanner:
    if not (native := load_extension(SCANNER_EXTENSION)):
        return Scanner(data, arg_columns)
    keys = [(key, at, each.is_text) for at, each in enumerate(arg_columns) for key in each.keys]
    scanner: Scanner = native.Scanner(data, tuple(keys))
    return scanner
