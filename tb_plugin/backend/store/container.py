"""One file of named arrays and JSON documents, read through one memory map.

Layout: the sections, each aligned; a JSON directory; then the directory's size and CRC-32, and the
magic. A file that lacks its end, or whose directory is damaged, does not open.
"""

import json
import mmap
import struct
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from tb_plugin.sampler.arrays import Array

_MAGIC = b"tbtrace\n"
_FOOTER = struct.Struct("<QI8s")
_ALIGNMENT_BYTES = 64

_Table = TypeVar("_Table")


class DamagedIndexError(Exception):
    pass


class ContainerWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._directory: dict[str, tuple[str, int, int]] = {}

    def add_array(self, name: str, values: Array) -> None:
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT_BYTES))
        self._directory[name] = (values.dtype.str, len(values), self._file.tell())
        self._file.write(np.ascontiguousarray(values).data)

    def add_table(self, name: str, table: Any) -> None:
        """`table` is a dataclass of arrays."""
        for field in fields(table):
            self.add_array(f"{name}.{field.name}", getattr(table, field.name))

    def add_document(self, name: str, document: Any) -> None:
        self.add_array(name, np.frombuffer(json.dumps(document).encode(), np.uint8))

    def finish(self) -> None:
        directory = json.dumps(self._directory).encode()
        self._file.write(directory + _FOOTER.pack(len(directory), zlib.crc32(directory), _MAGIC))


class Container:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if (end := file.seek(0, 2) - _FOOTER.size) < 0:
                raise DamagedIndexError
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        size, checksum, magic = _FOOTER.unpack(self._map[end:])
        directory = self._map[max(0, end - size) : end]
        if magic != _MAGIC or zlib.crc32(directory) != checksum:
            raise DamagedIndexError
        self._directory: dict[str, tuple[str, int, int]] = json.loads(directory)
        # Bytes lost or added in the middle would shift every later section.
        ends = (at + rows * np.dtype(kind).itemsize for kind, rows, at in self._directory.values())
        if max(ends, default=0) != end - size:
            raise DamagedIndexError

    def array(self, name: str) -> Array:
        try:
            dtype, length, offset = self._directory[name]
            return np.frombuffer(self._map, dtype, length, offset)
        except (KeyError, ValueError) as error:
            raise DamagedIndexError from error

    def table(self, name: str, table: type[_Table]) -> _Table:
        columns = fields(table)  # type: ignore[arg-type]
        return table(*[self.array(f"{name}.{column.name}") for column in columns])

    def document(self, name: str) -> Any:
        try:
            return json.loads(self.array(name).tobytes())
        except ValueError as error:
            raise DamagedIndexError from error
