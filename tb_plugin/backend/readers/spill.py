"""Columns that grow on disk, so that memory does not grow with the file being read."""

import mmap
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from tb_plugin.sampler.arrays import Array, Ints
from tb_plugin.sampler.blocks import fits_one_block, map_blocks


class Scratch(ExitStack):
    """Hands out spill files. They have no names, so a killed process leaves none behind."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def gather(self, values: Array, rows: Ints, less: int = 0) -> Array:
        """Equals `values.take(rows) - less`, but a long column is kept on disk."""

        def piece(block: slice) -> Array:
            return values.take(rows[block]) - less if less else values.take(rows[block])

        if fits_one_block(len(rows)):
            return piece(slice(None))
        column = SpilledColumn(self, values.dtype)
        for each in map_blocks(piece, len(rows)):
            column.append(each)
        return column.finish()


class SpilledColumn:
    def __init__(self, scratch: Scratch, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._file = scratch.enter_context(tempfile.TemporaryFile(dir=scratch.folder))  # noqa: SIM115
        self.rows = 0

    def append(self, values: Array) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).data)
        self.rows += len(values)

    def finish(self) -> Array:
        """The whole column, mapped read-only. It stays valid after the Scratch closes."""
        if not self.rows:
            return np.empty(0, self._dtype)
        self._file.flush()
        mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(mapped, self._dtype)


class SpilledTable:
    def __init__(self, scratch: Scratch, **dtypes: DTypeLike) -> None:
        self._columns = {name: SpilledColumn(scratch, dtype) for name, dtype in dtypes.items()}

    def append(self, **values: Array) -> None:
        for name, column in self._columns.items():
            column.append(values[name])

    def finish(self) -> dict[str, Array]:
        return {name: column.finish() for name, column in self._columns.items()}
