"""The cache folder: one index file for each distinct trace, built once and published whole."""

import copy
import errno
import hashlib
import os
import random
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import platformdirs

from tb_plugin.backend.files.location import AnyPath, locate, naming_errors, writable
from tb_plugin.backend.files.merged import split_rank
from tb_plugin.backend.files.remote.path import RemotePath
from tb_plugin.backend.model.communication import communication_pattern
from tb_plugin.backend.model.errors import (
    FormatError,
    IndexStatus,
    NotReadyError,
    RemoteError,
    TraceError,
    describe_os_error,
)
from tb_plugin.backend.model.trace import Facts, TraceColumns
from tb_plugin.backend.model.versions import INDEX_VERSION, SUMMARY_VERSION
from tb_plugin.backend.readers import formats
from tb_plugin.backend.readers.chrome.scanner import has_scanner
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.backend.store.container import (
    Container,
    ContainerWriter,
    DamagedIndexError,
    read_document,
)
from tb_plugin.backend.store.housekeeping import evict, list_cached_files, size_limit_bytes
from tb_plugin.backend.store.locking import building_alone
from tb_plugin.backend.store.mapped import unless_cut
from tb_plugin.backend.store.memory_cache import RESULTS
from tb_plugin.backend.store.merged import extract_rank
from tb_plugin.backend.store.trace import StoredTrace, write_trace

OnProgress = Callable[[float], None]
WriteSummary = Callable[[StoredTrace, ContainerWriter], None]
_T = TypeVar("_T")

_MAX_TRIES = 3
_MAX_COPIED_SUMMARY_BYTES = 256 << 10  # a server can keep those of a thousand ranks in memory
_SAMPLES, _SAMPLE_BYTES = 8, 4096
_READING_SHARE = 0.7  # of the time that indexing takes, roughly
_EVICTIONS_PER_LIMIT = 1000  # listing the folder after each small file would take quadratic time
_ADVICE = {
    (errno.ENOSPC, errno.EDQUOT): "Free some space, as with `tbtrace cache clear`, or set",
    (errno.EROFS, errno.EACCES): "If the cache may not be written, set",
}
_NO_WRITING = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_unwritten: set[Path] = set()  # derived files that failed so, and are not worked out twice again
# Those that something still holds. A second map of a file would fault each of its pages in again.
_open_traces = WeakValueDictionary[Path, StoredTrace]()


def speed_notices() -> list[str]:
    if has_scanner():
        return []
    return [
        "The C scanner is not in use, so indexing is many times slower. "
        "Install a C compiler and the Python headers, then reinstall tb_plugin."
    ]


def cache_key(path: AnyPath) -> str:
    """Names a file's content, not its path, so an index survives a move or another mount point."""
    file, rank = split_rank(path)
    return _file_key(file) if rank is None else rank_key(_file_key(file), rank)


def rank_key(file_key: str, rank: int) -> str:
    """The key of one rank of a merged file, which has an index and a summary of its own."""
    digest = hashlib.blake2b(f"{file_key} rank {rank}".encode(), digest_size=16)
    return f"v{INDEX_VERSION}-{digest.hexdigest()}"


def _file_key(path: AnyPath) -> str:
    with naming_errors(path):
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise TraceError(path, "not a regular file")
        if isinstance(
            path, RemotePath
        ):  # the server's tag says more than samples would, and is in the listing
            digest = hashlib.blake2b(
                b"%d tag %d" % (status.st_size, status.st_ctime_ns), digest_size=16
            )
            return f"v{INDEX_VERSION}-{digest.hexdigest()}"
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            digest = hashlib.blake2b(
                b"%d %d" % (status.st_size, status.st_mtime_ns), digest_size=16
            )
            last_start = max(0, status.st_size - _SAMPLE_BYTES)
            for sample in range(_SAMPLES):
                file.seek(last_start * sample // (_SAMPLES - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    return f"v{INDEX_VERSION}-{digest.hexdigest()}"


class Cache:
    """The folder of indexes, summaries and derived files. What is missing is built on demand.

    A server's threads must not do heavy work, so they use it in one of two ways. With
    `index_elsewhere(path, key)`, a missing index or summary is built by that call, which waits
    for a subprocess. Without `may_build`, anything that is missing raises NotReadyError.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        index_elsewhere: Callable[[AnyPath, str], None] | None = None,
        may_build: bool = True,
    ) -> None:
        self._index_elsewhere, self._may_build = index_elsewhere, may_build
        self.known_keys: Mapping[AnyPath, str] = {}
        chosen = folder or os.environ.get("TBTRACE_CACHE_DIR")
        default = platformdirs.user_cache_dir("tbtrace", appauthor=False)
        self.folder = writable(locate(os.fspath(chosen or default))).expanduser().absolute()

    def knowing(self, keys: Mapping[AnyPath, str]) -> "Cache":
        """A copy for one request, which has just read these files' keys and need not again."""
        cache = copy.copy(self)
        cache.known_keys = keys
        return cache

    def find(self, key: str) -> StoredTrace | None:
        path = self._index_path(key)
        try:
            if not (trace := _open_traces.get(path)) or not trace.is_current:
                trace = _open_traces[path] = StoredTrace(path)
        except (OSError, DamagedIndexError):
            return None
        self._mark_used(key)
        return trace

    def find_facts(self, key: str) -> Facts | None:
        """The trace's facts, read from its summary, which a full cache keeps longest."""
        try:
            return Facts(**read_document(self._summary_path(key), "facts"))
        except (OSError, DamagedIndexError):
            return None

    def note_shown(self, key: str) -> None:
        """Protects an index from eviction for a while, so traces shown together can all stay."""
        with suppress(OSError):
            (self.folder / f"{key}.shown").touch()

    def _mark_used(self, key: str) -> None:
        with suppress(OSError):  # a cache that is read-only still serves
            os.utime(self._source_path(key))

    def has_room(self) -> bool:
        """Whether one more index is unlikely to push out another."""
        try:
            used_bytes = sum(entry.size_bytes for entry in list_cached_files(self.folder))
        except OSError:
            return False
        return 2 * used_bytes < size_limit_bytes()

    def has_summary(self, key: str) -> bool:
        return os.access(self._summary_path(key), os.R_OK)

    def has(self, key: str) -> bool:
        return os.access(f"{self.folder}{os.sep}{key}.index", os.R_OK)  # a Path takes far longer

    def discard(self, key: str) -> None:
        for path in (self._index_path(key), self._summary_path(key)):
            with suppress(OSError):
                path.unlink()

    def open(
        self,
        path: AnyPath,
        on_progress: OnProgress = lambda fraction: None,
        summarise: WriteSummary | None = None,
    ) -> StoredTrace:
        """The trace's index. If it has to be built, `summarise` writes its summary first."""
        if self._index_elsewhere:
            return self._wait_for(path, self.find, self._index_elsewhere)
        key = cache_key(path)
        if trace := self.find(key):
            return trace
        # The folder may be cleared while it is being written to.
        with self._building(path, key), suppress(FileNotFoundError):
            return self.find(key) or self._build(path, key, on_progress, summarise)
        with self._building(path, key):
            return self.find(key) or self._build(path, key, on_progress, summarise)

    def summary(self, path: AnyPath, summarise: WriteSummary) -> Container:
        """The trace's summary file, which `summarise` writes from the index if it is missing."""
        if self._index_elsewhere:
            return self._wait_for(path, self.find_summary, self._index_elsewhere)
        key = cache_key(path)
        if summary := self.find_summary(key):
            return summary
        trace = self.open(path, summarise=summarise)
        with self._building(path, key):
            return self.find_summary(key) or self._write_summary(trace, key, summarise)

    def find_summary(self, key: str) -> Container | None:
        try:
            summary = Container(self._summary_path(key), _MAX_COPIED_SUMMARY_BYTES)
        except (OSError, DamagedIndexError):
            return None
        self._mark_used(key)
        return summary

    def publish_preview(self, key: str, write: Callable[[ContainerWriter], None]) -> None:
        """A part of the summary, for use until the whole is written."""
        with _publishing(self._preview_path(key)) as partial, partial.open("wb") as file:
            write(out := ContainerWriter(file))
            out.finish()

    def find_preview(self, key: str) -> Container | None:
        try:
            return Container(self._preview_path(key))
        except (OSError, DamagedIndexError):
            return None

    def discard_preview(self, key: str) -> None:
        with suppress(OSError):
            self._preview_path(key).unlink()

    def _wait_for(
        self, path: AnyPath, find: Callable[[str], _T | None], index: Callable[[AnyPath, str], None]
    ) -> _T:
        # Starting the request over instead would never finish a view of more traces than fit.
        if path in self.known_keys and (found := find(self.known_keys[path])):
            return found
        for tries_left in range(_MAX_TRIES, -1, -1):
            key = cache_key(path)
            if found := find(key):
                return found
            if tries_left:
                index(path, key)
        raise TraceError(path, "keeps changing, or its index is evicted as soon as it is built")

    def derive(
        self,
        what: str,
        sources: Sequence[AnyPath],
        write: Callable[[ContainerWriter], None],
        *,
        or_in_memory: bool = False,
    ) -> Container:
        """The file that `write` makes from `sources`, built once.

        `what` names it, and must include its version and every option that shapes it. With
        `or_in_memory`, this process keeps it if the folder is read-only or full.
        """
        source_keys = [cache_key(source) for source in sources]
        parts = "\n".join([what, *source_keys]).encode(errors="backslashreplace")
        key = f"v{INDEX_VERSION}-{hashlib.blake2b(parts, digest_size=16).hexdigest()}"
        target = self.folder / f"{key}.derived"
        with suppress(OSError, DamagedIndexError):
            self._mark_used(key)
            return Container(target)

        def write_checked(out: ContainerWriter) -> None:
            unless_cut(lambda: write(out))
            for source, source_key in zip(sources, source_keys, strict=True):
                _check_unchanged(source, source_key)

        if target not in _unwritten or not (or_in_memory and self._may_build):
            try:
                return self._publish_derived(sources[0], key, target, write_checked)
            except TraceError as error:
                if not or_in_memory or getattr(error.__cause__, "errno", None) not in _NO_WRITING:
                    raise
                _unwritten.add(target)
        return RESULTS.get(
            target,
            lambda: Container.in_memory(write_checked),
            size_bytes=lambda container: container.copied_bytes,
        )

    def _publish_derived(
        self, source: AnyPath, key: str, target: Path, write: Callable[[ContainerWriter], None]
    ) -> Container:
        with self._building(source, key):
            with suppress(OSError, DamagedIndexError):
                return Container(target)
            with _publishing(target) as partial, partial.open("wb") as file:
                write(out := ContainerWriter(file))
                out.finish()
            derived = Container(target)
            self._make_room_for(target, key)
            return derived

    @contextmanager
    def _building(self, path: AnyPath, key: str) -> Iterator[None]:
        """Holds the trace's lock, so whoever waited for it finds the work done."""
        if not self._may_build:
            raise NotReadyError(IndexStatus("unindexed", 0.0))
        size_limit_bytes()  # a bad setting should fail before the file is read
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            source = self._source_path(key)
            if not (was_tried := source.exists()):
                source.write_bytes(os.fsencode(path.absolute()))
            with building_alone(self.folder / f"{key}.lock", source) as is_alone:
                if is_alone and was_tried:  # a builder that was killed may have left files
                    for leftover in self.folder.glob(f"{key}-*.partial"):
                        leftover.unlink(missing_ok=True)
                yield
        except (FormatError, RemoteError) as error:
            raise TraceError(path, str(error)) from error
        except RecursionError as error:
            raise TraceError(path, "a JSON value is nested too deeply") from error
        except MemoryError as error:
            raise TraceError(path, "ran out of memory while indexing") from error
        except DamagedIndexError as error:
            self.discard(key)
            raise TraceError(path, "its index was damaged and is deleted. Try again") from error
        except OSError as error:
            cause = f"could not be indexed into {self.folder}: {describe_os_error(error)}"
            for advice in (text for numbers, text in _ADVICE.items() if error.errno in numbers):
                cause += f". {advice} TBTRACE_CACHE_DIR to another folder"
            raise TraceError(path, cause) from error

    def _build(
        self, path: AnyPath, key: str, on_progress: OnProgress, summarise: WriteSummary | None
    ) -> StoredTrace:
        summary_variant()  # a bad option should fail before the file is read
        with _publishing(target := self._index_path(key)) as partial:
            columns = self._read(path, lambda read: on_progress(_READING_SHARE * read))
            on_progress((1 + _READING_SHARE) / 2)
            with partial.open("wb") as file:
                write_trace(columns, file)
            del columns
            _check_unchanged(path, key)
            if summarise:
                self._write_summary(StoredTrace(partial), key, summarise)
        trace = StoredTrace(target)
        self._make_room_for(target, key)
        on_progress(1.0)
        return trace

    def _read(self, path: AnyPath, on_progress: OnProgress) -> TraceColumns:
        file, rank = split_rank(path)
        if rank is not None:
            return extract_rank(self.open(file, on_progress), rank)
        with Scratch(self.folder) as scratch:
            return formats.read(path, scratch, on_progress)

    def _make_room_for(self, built: Path, key: str) -> None:
        with suppress(OSError):
            if random.random() * size_limit_bytes() < _EVICTIONS_PER_LIMIT * built.stat().st_size:
                evict(self.folder, key)

    def _source_path(self, key: str) -> Path:
        return self.folder / f"{key}.source"

    def _write_summary(self, trace: StoredTrace, key: str, summarise: WriteSummary) -> Container:
        with _publishing(target := self._summary_path(key)) as partial, partial.open("wb") as file:
            summarise(trace, out := ContainerWriter(file))
            out.finish()
        return Container(target)

    def _index_path(self, key: str) -> Path:
        return self.folder / f"{key}.index"

    def _preview_path(self, key: str) -> Path:
        """Named as unfinished files are, so that one which a killed indexer leaves is removed."""
        return self._summary_path(key).with_suffix(".partial")

    def _summary_path(self, key: str) -> Path:
        return self.folder / f"{key}-{summary_variant()}.summary"


def _check_unchanged(path: AnyPath, key: str) -> None:
    if cache_key(path) != key:
        raise TraceError(path, "the file changed while it was read. Try again once it is written")


@contextmanager
def _publishing(target: Path) -> Iterator[Path]:
    partial = target.with_name(f"{target.stem}-{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def summary_variant() -> str:
    """Part of the file's name: the version and the options that shape a summary."""
    shape = f"{SUMMARY_VERSION} {communication_pattern().pattern}"
    return hashlib.blake2b(shape.encode(errors="replace"), digest_size=4).hexdigest()
