"""A file's bytes as a stream, inflated if they are gzip whatever the file is called."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from tb_plugin.backend.errors import FormatError

deflate_library: ModuleType
try:
    from isal import isal_zlib as deflate_library
except ImportError:  # no wheel for this processor
    deflate_library = zlib

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WBITS = 31


class Source:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size_bytes = os.fstat(file.fileno()).st_size
        self._inflater = (
            deflate_library.decompressobj(_GZIP_WBITS) if file.read(2) == _GZIP_MAGIC else None
        )
        self._compressed = b""
        self.is_exhausted = False
        file.seek(0)

    @property
    def fraction_read(self) -> float:
        return min(1.0, self._file.tell() / max(1, self._size_bytes))

    @property
    def is_cut(self) -> bool:
        """Whether the file has ended, and its gzip stream stopped short of the trailer."""
        return self.is_exhausted and self._inflater is not None and not self._inflater.eof

    def read(self, size_bytes: int) -> bytes:
        """At most `size_bytes`, and none only at the end."""
        data = self._read(size_bytes)
        self.is_exhausted = not data
        return data

    def _read(self, size_bytes: int) -> bytes:
        if self._inflater is None:
            return self._file.read(size_bytes)
        while True:
            compressed = self._compressed or self._file.read(max(size_bytes // 8, 512))
            if self._inflater.eof:
                if not compressed:
                    return b""
                compressed = compressed.lstrip(b"\0")  # tapes and some writers pad members
                self._compressed = b""
                if not compressed:
                    continue
                self._inflater = deflate_library.decompressobj(_GZIP_WBITS)
            try:
                data: bytes = self._inflater.decompress(compressed, size_bytes)
            except deflate_library.error as error:
                raise FormatError(f"the gzip data is damaged ({error})") from error
            inflater = self._inflater
            self._compressed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if data or not compressed:
                return data


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with path.open("rb") as file:
        yield Source(file)
