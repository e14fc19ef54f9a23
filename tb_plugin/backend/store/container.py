"""One file of named arrays and JSON documents, read through one memory map.

Layout: the sections, each aligned; a JSON directory, with each section's CRC-32; then the
directory's size and CRC-32, and the magic. A file that is damaged anywhere does not open.
"""

import io
import json
import mmap
import os
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np
import orjson

from tb_plugin.backend.files.compression import deflate_library
from tb_plugin.backend.store.mapped import Origin, Version, map_file, version_of
from tb_plugin.sampler.arrays import Array
from tb_plugin.sampler.blocks import map_ahead

_MAGIC = b"tbtrace\n"
_FOOTER = struct.Struct("<QI8s")
_ALIGNMENT_BYTES = 64
_PIECE_BYTES = 256 << 10  # it stays in the processor's cache between the copy and the checksum
_SHARED_CHECK_BYTES = 32 << 20  # a larger file is checked on several cores
_BACKDATED_NS = 2 * 10**9  # more than a tick of any file system's clock

_Table = TypeVar("_Table")


class DamagedIndexError(Exception):
    """A file in the cache fails its checks, and must be built again."""


class _Section(NamedTuple):
    dtype: str
    rows: int
    offset: int
    checksum: int

    @property
    def end(self) -> int:
        return self.offset + self.rows * _item_bytes(self.dtype)


@cache
def _item_bytes(dtype: str) -> int:
    return np.dtype(dtype).itemsize


_verified: set[Version] = set()  # so that a process reads each file through only once


def verified_versions() -> frozenset[Version]:
    """The files that this process has written or checked."""
    return frozenset(_verified)


def trust(versions: Iterable[Version]) -> None:
    """Spares this process the check of files that its parent or child has written or checked."""
    _verified.update(versions)


class ContainerWriter:
    """Appends named arrays and documents to a file, which is valid only after `finish`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.directory: dict[str, _Section] = {}

    def add_array(self, name: str, values: Array) -> None:
        self.add_pieces(name, values.dtype, [values])

    def add_pieces(self, name: str, dtype: np.dtype[Any], pieces: Iterable[Array]) -> None:
        """Adds one array from its pieces, so that it need not fit in memory."""
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT_BYTES))
        offset, rows, checksum = self._file.tell(), 0, 0
        for piece in pieces:
            data, rows = np.ascontiguousarray(piece, dtype).view(np.uint8).data, rows + len(piece)
            for start in range(0, len(data), _PIECE_BYTES):
                checksum = deflate_library.crc32(
                    part := data[start : start + _PIECE_BYTES], checksum
                )
                self._file.write(part)
        self.directory[name] = _Section(dtype.str, rows, offset, checksum)

    def add_table(self, name: str, table: Any) -> None:
        """`table` is a dataclass of arrays."""
        for field in fields(table):
            self.add_array(f"{name}.{field.name}", getattr(table, field.name))

    def add_document(self, name: str, document: Any) -> None:
        self.add_array(name, np.frombuffer(json.dumps(document).encode(), np.uint8))

    def finish(self) -> None:
        directory = json.dumps(self.directory).encode()
        footer = _FOOTER.pack(len(directory), deflate_library.crc32(directory), _MAGIC)
        self._file.write(directory + footer)
        self._file.flush()
        with suppress(OSError):  # so that even an immediate write changes the date
            earlier_ns = os.fstat(self._file.fileno()).st_mtime_ns - _BACKDATED_NS
            os.utime(self._file.name, ns=(earlier_ns, earlier_ns))
            _verified.add(version_of(os.fstat(self._file.fileno())))


class Container:
    """A container file, checked and mapped into memory. Raises DamagedIndexError."""

    def __init__(self, path: Path, max_copied_bytes: int = 0) -> None:
        """A file of at most `max_copied_bytes` is read and not mapped, so it need not stay open."""
        self._map: mmap.mmap | bytes
        self.copied_bytes = 0
        with path.open("rb", buffering=0) as file:
            origin = Origin.of(path, status := os.fstat(file.fileno()))
            self._origin: Origin | None = origin
            if status.st_size <= max_copied_bytes:
                self._map, self.copied_bytes = file.readall(), status.st_size
                self._check(io.BytesIO(self._map), origin)
                return
            self._check(file, origin)
            try:
                self._map = map_file(file, origin)
            except ValueError as error:
                raise DamagedIndexError from error

    @classmethod
    def in_memory(cls, write: Callable[[ContainerWriter], None]) -> "Container":
        """What `write` makes, with no file behind it."""
        write(out := ContainerWriter(file := io.BytesIO()))
        container = cls.__new__(cls)
        container._map, container.copied_bytes = file.getvalue(), file.tell()
        container._directory, container._origin = out.directory, None
        return container

    def _check(self, file: BinaryIO, origin: Origin) -> None:
        self._directory = _read_directory(file)
        if origin.version in _verified:
            return
        sections = sorted(self._directory.values(), key=lambda each: each.offset - each.end)
        if file.seek(0, os.SEEK_END) > _SHARED_CHECK_BYTES:
            list(map_ahead(partial(_verify_apart, origin), sections))
        else:
            for section in sections:
                _verify(file, section)
        _verified.add(origin.version)

    @property
    def is_current(self) -> bool:
        """Whether its file is still there, just as it was opened."""
        return self._origin is None or self._origin.is_current

    def array(self, name: str) -> Array:
        try:
            dtype, rows, offset, _ = self._directory[name]
            return np.frombuffer(self._map, dtype, rows, offset)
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


def read_document(path: Path, name: str) -> Any:
    """Equals `Container(path).document(name)`, but reads and checks nothing else."""
    with path.open("rb", buffering=0) as file:
        if (section := _read_directory(file).get(name)) is None:
            raise DamagedIndexError
        _verify(file, section)
        file.seek(section.offset)
        return json.loads(file.read(section.end - section.offset))


def _read_directory(file: BinaryIO) -> dict[str, _Section]:
    if (end := file.seek(0, os.SEEK_END) - _FOOTER.size) < 0:
        raise DamagedIndexError
    file.seek(end)
    size, checksum, magic = _FOOTER.unpack(file.read(_FOOTER.size).ljust(_FOOTER.size))
    if magic != _MAGIC or size > end:
        raise DamagedIndexError
    file.seek(end - size)
    if deflate_library.crc32(text := file.read(size)) != checksum:
        raise DamagedIndexError
    try:
        rows = orjson.loads(text)
        directory = dict(zip(rows, map(_Section._make, rows.values()), strict=True))
        last_end = directory[next(reversed(directory))].end if directory else 0  # in file order
    except (ValueError, TypeError, AttributeError) as error:
        raise DamagedIndexError from error
    if last_end != end - size:  # bytes lost or added in the middle
        raise DamagedIndexError
    return directory


def _verify_apart(origin: Origin, section: _Section) -> None:
    """With a file position of its own."""
    with origin.path.open("rb", buffering=0) as file:
        if version_of(os.fstat(file.fileno())) != origin.version:
            raise DamagedIndexError
        _verify(file, section)


def _verify(file: BinaryIO, section: _Section) -> None:
    checksum, left_bytes = 0, section.end - file.seek(section.offset)
    while left_bytes and (piece := file.read(min(left_bytes, _PIECE_BYTES))):
        checksum, left_bytes = deflate_library.crc32(piece, checksum), left_bytes - len(piece)
    if checksum != section.checksum:
        raise DamagedIndexError
