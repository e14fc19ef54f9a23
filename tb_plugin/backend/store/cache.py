"""The cache folder: one index file for each distinct trace, built once and published whole."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import filelock
import platformdirs

from tb_plugin.backend.errors import FormatError, TraceError, describe_os_error
from tb_plugin.backend.readers import formats
from tb_plugin.backend.readers.chrome.chunk import has_scanner
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.backend.store.container import Container, ContainerWriter, DamagedIndexError
from tb_plugin.backend.store.summary import Summary, summary_variant, write_summary
from tb_plugin.backend.store.trace import FORMAT_VERSION, StoredTrace, write_trace

OnProgress = Callable[[float], None]

_SAMPLES, _SAMPLE_BYTES = 8, 4096
_READING_SHARE = 0.7  # of the time that indexing takes, roughly


def speed_notices() -> list[str]:
    if has_scanner():
        return []
    return [
        "The C scanner is not in use, so indexing is many times slower. "
        "Install a C compiler and the Python headers, then reinstall tb_plugin."
    ]


def cache_key(path: Path) -> str:
    """Follows the content and not the path, so an index survives a move or another mount point."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise TraceError(path, "not a regular file")
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            digest = hashlib.blake2b(
                b"%d %d" % (status.st_size, status.st_mtime_ns), digest_size=16
            )
            last_start = max(0, status.st_size - _SAMPLE_BYTES)
            for sample in range(_SAMPLES):
                file.seek(last_start * sample // (_SAMPLES - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    except OSError as error:
        raise TraceError(path, describe_os_error(error)) from error
    return f"v{FORMAT_VERSION}-{digest.hexdigest()}"


class Cache:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        chosen = folder or os.environ.get("TBTRACE_CACHE_DIR")
        default = platformdirs.user_cache_dir("tbtrace", appauthor=False)
        self.folder = Path(chosen or default).expanduser().absolute()

    def find(self, key: str) -> StoredTrace | None:
        try:
            return StoredTrace(self._index_path(key))
        except (OSError, DamagedIndexError):
            return None

    def has(self, key: str) -> bool:
        return os.access(self._index_path(key), os.R_OK)

    def discard(self, key: str) -> None:
        for path in (self._index_path(key), self._summary_path(key)):
            path.unlink(missing_ok=True)

    def open(self, path: Path, on_progress: OnProgress = lambda fraction: None) -> StoredTrace:
        """The trace's index, built in this process if it is not there."""
        key = cache_key(path)
        if trace := self.find(key):
            return trace
        with self._building(path, key):
            return self.find(key) or self._build(path, key, on_progress)

    def summarise(self, path: Path) -> Summary:
        """The trace's summary. Indexing leaves one; other options make another, from the index."""
        key = cache_key(path)
        if summary := self.find_summary(key):
            return summary
        trace = self.open(path)
        with self._building(path, key):
            return self.find_summary(key) or self._summarise(trace, key)

    def find_summary(self, key: str) -> Summary | None:
        try:
            return Summary(self._summary_path(key))
        except (OSError, DamagedIndexError):
            return None

    def derive(
        self, what: str, sources: Sequence[Path], write: Callable[[ContainerWriter], None]
    ) -> Container:
        """Something made from files, built once. `what` holds its version and its options."""
        parts = "\n".join([what, *map(cache_key, sources)]).encode(errors="backslashreplace")
        key = f"v{FORMAT_VERSION}-{hashlib.blake2b(parts, digest_size=16).hexdigest()}"
        whole = self.folder / f"{key}.derived"
        with suppress(OSError, DamagedIndexError):
            return Container(whole)
        with self._building(sources[0], key):
            with suppress(OSError, DamagedIndexError):
                return Container(whole)
            with _publishing(whole) as partial, partial.open("wb") as file:
                write(out := ContainerWriter(file))
                out.finish()
            return Container(whole)

    @contextmanager
    def _building(self, path: Path, key: str) -> Iterator[None]:
        """Holds the trace's lock, so whoever waited for it finds the work done."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with filelock.FileLock(self.folder / f"{key}.lock"):
                yield
        except FormatError as error:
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
            raise TraceError(path, cause) from error

    def _build(self, path: Path, key: str, on_progress: OnProgress) -> StoredTrace:
        summary_variant()  # a bad option should fail before the file is read
        with _publishing(whole := self._index_path(key)) as partial:
            with Scratch(self.folder) as scratch:
                columns = formats.read(
                    path, scratch, lambda read: on_progress(_READING_SHARE * read)
                )
            on_progress((1 + _READING_SHARE) / 2)
            with partial.open("wb") as file:
                write_trace(columns, file)
            del columns
            if cache_key(path) != key:
                raise FormatError(
                    "the file changed while it was read. Try again once it is written"
                )
            self._summarise(StoredTrace(partial), key)
        on_progress(1.0)
        return StoredTrace(whole)

    def _summarise(self, trace: StoredTrace, key: str) -> Summary:
        with _publishing(whole := self._summary_path(key)) as partial, partial.open("wb") as file:
            write_summary(trace, file)
        return Summary(whole)

    def _index_path(self, key: str) -> Path:
        return self.folder / f"{key}.index"

    def _summary_path(self, key: str) -> Path:
        return self.folder / f"{key}-{summary_variant()}.summary"


class NotBuiltError(Exception):
    pass


class ReadyCache(Cache):
    """For a server's threads: it gives what is there, and raises NotBuiltError for the rest."""

    def _building(self, path: Path, key: str) -> NoReturn:
        raise NotBuiltError(path)


@contextmanager
def _publishing(whole: Path) -> Iterator[Path]:
    partial = whole.with_suffix(".partial")
    try:
        yield partial
        partial.replace(whole)
    finally:
        partial.unlink(missing_ok=True)
