"""Columns that grow on disk, so that memory does not grow with the file being read."""

import mmap
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tb_plugin.backend.model.errors import FormatError
from tb_plugin.backend.model.trace import ArgsBlocks
from tb_plugin.backend.readers.args_block import block_of, compress_block
from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.blocks import blocks, fits_one_block
from tb_plugin.sampler.take import take

MAX_RECORDS = 2**31 - 1
_BLOCK_RECORDS = 1 << 14


class Scratch(ExitStack):
    """Hands out spill files. They have no names, so a killed process leaves none behind."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def gather(self, values: Array, rows: Ints, less: int = 0) -> Array:
        """Equals `values.take(rows) - less`, but a long column is kept on disk."""
        if fits_one_block(len(rows)):
            return take(values, rows) - less
        column = SpilledColumn(self, values.dtype)
        for block in blocks(len(rows)):
            piece = take(values, rows[block])
            column.append(np.subtract(piece, less, out=piece) if less else piece)
        return column.finish()


class SpilledColumn:
    def __init__(self, scratch: Scratch, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        file = tempfile.TemporaryFile(dir=scratch.folder)  # noqa: SIM115
        self._file = scratch.enter_context(file)
        self.rows = 0

    def append(self, values: Array) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).data)
        self.rows += len(values)

    def finish(self) -> Array:
        """The whole column, mapped. A page that is written to is copied.

        It stays valid after the Scratch closes.
        """
        if not self.rows:
            return np.empty(0, self._dtype)
        self._file.flush()
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY)
        return np.frombuffer(mapped, self._dtype)


class SpilledTable:
    def __init__(self, scratch: Scratch, **dtypes: DTypeLike) -> None:
        self._columns = {name: SpilledColumn(scratch, dtype) for name, dtype in dtypes.items()}

    def append(self, **values: Array) -> None:
        for name, column in self._columns.items():
            column.append(values[name])

    def finish(self) -> dict[str, Array]:
        return {name: column.finish() for name, column in self._columns.items()}


class SpilledArgs:
    """Grows a trace's ArgsBlocks. Records are numbered in the order in which they are added."""

    def __init__(self, scratch: Scratch) -> None:
        self._compressed = SpilledColumn(scratch, np.uint8)
        self._first_records, self._offsets = [0], [0]

    def add_block(self, compressed: bytes, records: int) -> int:
        """Returns the block's first record."""
        if (first := self._first_records[-1]) + records > MAX_RECORDS:
            raise FormatError(f"the trace has more than {MAX_RECORDS:,} events, which is the limit")
        self._compressed.append(np.frombuffer(compressed, np.uint8))
        self._first_records.append(first + records)
        self._offsets.append(self._compressed.rows)
        return first

    def add(self, texts: Sequence[bytes]) -> Ints:
        """Each is a JSON object, or empty. Returns their records."""
        for start in range(0, len(texts), _BLOCK_RECORDS):
            block = texts[start : start + _BLOCK_RECORDS]
            self.add_block(compress_block(block_of(block)), len(block))
        return np.arange(self._first_records[-1] - len(texts), self._first_records[-1])

    def finish(self) -> ArgsBlocks:
        first_records, offsets = np.array([self._first_records, self._offsets], np.int64)
        return ArgsBlocks(first_records[:-1], offsets, self._compressed.finish())
