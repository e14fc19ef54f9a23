"""Cuts the event list into chunks, reads them on several cores, and yields them in file order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from tb_plugin.backend.model.errors import FormatError
from tb_plugin.backend.readers.chrome.batch import MAX_EVENT_BYTES, ArgColumn, Batch
from tb_plugin.backend.readers.chrome.chunk import read_chunk
from tb_plugin.backend.readers.chrome.envelope import read_header, read_tail
from tb_plugin.backend.readers.chrome.python_reader import EVENTS_KEY
from tb_plugin.backend.readers.chrome.repair import NEXT_EVENT
from tb_plugin.backend.readers.chrome.scanner import has_scanner
from tb_plugin.backend.readers.notices import Notice, Notices
from tb_plugin.backend.readers.source import Source
from tb_plugin.sampler.blocks import usable_cores

CHUNK_BYTES = 16 << 20  # the scanner learns each chunk's repeats anew, so small ones cost more
_HUGE_BYTES = 1 << 20
_HOLE = bytes(1 << 20)
_MAX_THREADS = 4  # one thread reads and one collects, so more would only hold more chunks


class _Chunk(NamedTuple):
    """`data[stop:]` is also the next chunk's beginning, and is guessed to begin with an event."""

    offset: int
    data: bytes
    stop: int
    is_last: bool


class EventStream:
    """Iterate for each batch and its byte offset. After that, `metadata` is complete."""

    def __init__(
        self, source: Source, arg_columns: tuple[ArgColumn, ...], notices: Notices, chunk_bytes: int
    ) -> None:
        self._source, self._notices, self._chunk_bytes = source, notices, chunk_bytes
        self._read = partial(read_chunk, arg_columns)
        self._header = read_header(source, notices)
        self.metadata: dict[str, Any] = self._header.metadata
        self._has_second_header = self._has_hole = False

    def __iter__(self) -> Iterator[tuple[int, Batch]]:
        threads = min(usable_cores(), _MAX_THREADS) if has_scanner() else 1
        position, untaken = self._header.events_offset, b""
        with ThreadPoolExecutor(threads) as pool:
            for guess, reading in self._read_ahead(pool, threads + 1):
                if position == guess.offset:
                    chunk, batch = guess, reading.result()
                else:  # the guessed boundary lay inside an event
                    reading.cancel()
                    if self._skips_hole(guess, position, untaken):
                        position += guess.stop
                        continue
                    chunk = _starting_at(guess, position, untaken)
                    if _can_wait(chunk, untaken):
                        untaken = chunk.data[: chunk.stop]
                        continue
                    batch = self._read(*chunk[1:])
                self._notices.merge(batch.notices, chunk.offset)
                for list_end in batch.list_ends:
                    self._take_metadata(list_end, 0, Notices())
                yield chunk.offset, batch
                position, untaken = chunk.offset + batch.end, chunk.data[batch.end : chunk.stop]
                if len(untaken) > MAX_EVENT_BYTES:
                    break
        self._finish(position, untaken)

    def _finish(self, position: int, untaken: bytes) -> None:
        is_too_long = len(untaken) > MAX_EVENT_BYTES
        if untaken.startswith(b"]"):
            self._take_metadata(untaken, position, Notices() if is_too_long else self._notices)
            if is_too_long:
                self._notices.add(Notice.LONG_TAIL, position + MAX_EVENT_BYTES)
        elif is_too_long:
            raise FormatError(
                f"the event at byte {position:,} does not end within {MAX_EVENT_BYTES >> 20} MiB, "
                "which is the limit"
            )
        elif untaken.strip() or not self._header.is_bare_array or self._source.is_cut:
            # The format lets a bare array stay open.
            self._notices.add(Notice.CUT_FILE, position + len(untaken))
            if self._source.is_cut:
                return
        self._source.add_notices(self._notices)

    def _take_metadata(self, tail: bytes, offset: int, notices: Notices) -> None:
        """A second rank or time base is another writer's, and so is all after a second header."""
        later = read_tail(tail, offset, self._header.is_bare_array, notices)
        if not self._has_second_header:
            self.metadata = later | self.metadata
        self._has_second_header |= bool(EVENTS_KEY.search(tail))

    def _skips_hole(self, guess: _Chunk, position: int, untaken: bytes) -> bool:
        """A file that one writer truncates under another reads as zeros, perhaps for gigabytes."""
        if not untaken.endswith(_HOLE) or guess.is_last or guess.data != bytes(len(guess.data)):
            return False
        if not self._has_hole:
            self._notices.add(Notice.HOLE, position + len(untaken.rstrip(b"\0")))
        self._has_hole = True
        return True

    def _read_ahead(
        self, pool: ThreadPoolExecutor, depth: int
    ) -> Iterator[tuple[_Chunk, Future[Batch]]]:
        pending: deque[tuple[_Chunk, Future[Batch]]] = deque()
        for chunk in self._chunks():
            pending.append((chunk, pool.submit(self._read, *chunk[1:])))
            if len(pending) > depth:
                yield pending.popleft()
        yield from pending

    def _chunks(self) -> Iterator[_Chunk]:
        offset, carried = self._header.events_offset, b""
        size, rest = self._chunk_bytes, self._header.rest
        already_read = (rest[start : start + size] for start in range(0, len(rest), size))
        while True:
            block = next(already_read, b"")
            data = carried + block if block else self._source.read_on(carried, size)
            if len(data) <= len(carried):
                break
            stop = _guess_boundary(data)
            yield _Chunk(offset, data, stop, is_last=False)
            offset, carried = offset + stop, data[stop:]
        yield _Chunk(offset, carried, len(carried), is_last=True)


def _guess_boundary(data: bytes) -> int:
    """Where an event near the end seems to start. A name can hold the same bytes."""
    for window_bytes in (1 << 10, 1 << 14, 1 << 18):
        if boundary := NEXT_EVENT.search(data, max(0, len(data) - window_bytes)):
            return boundary.end()
    return len(data)


def _starting_at(guess: _Chunk, position: int, untaken: bytes) -> _Chunk:
    data = untaken + guess.data[max(0, position - guess.offset) :]
    return _Chunk(position, data, max(0, guess.offset + guess.stop - position), guess.is_last)


def _can_wait(chunk: _Chunk, untaken: bytes) -> bool:
    """A huge event is tried again only at each doubling, which keeps its cost linear."""
    is_huge = _HUGE_BYTES < len(untaken) <= chunk.stop <= MAX_EVENT_BYTES
    return is_huge and not chunk.is_last and chunk.stop.bit_length() == len(untaken).bit_length()
