"""The cache folder: one index file for each distinct trace, built once and published whole."""

import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

import filelock
import platformdirs

from tb_plugin.backend.errors import FormatError, TraceError, describe_os_error
from tb_plugin.backend.readers import kineto
from tb_plugin.backend.readers.chrome.chunk import has_scanner
from tb_plugin.backend.readers.spill import Scratch
from tb_plugin.backend.store.container import DamagedIndexError
from tb_plugin.backend.store.trace import FORMAT_VERSION, StoredTrace, write_trace

OnProgress = Callable[[float], None]

_SAMPLES, _SAMPLE_BYTES = 8, 4096
_READING_SHARE = 0.8  # of the time that indexing takes, roughly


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
            return StoredTrace(self.folder / f"{key}.index")
        except (OSError, DamagedIndexError):
            return None

    def open(self, path: Path, on_progress: OnProgress = lambda fraction: None) -> StoredTrace:
        """The trace's index, built in this process if it is not there."""
        key = cache_key(path)
        if trace := self.find(key):
            return trace
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Whoever waited for the lock finds the work done.
            with filelock.FileLock(self.folder / f"{key}.lock"):
                return self.find(key) or self._build(path, key, on_progress)
        except FormatError as error:
            raise TraceError(path, str(error)) from error
        except RecursionError as error:
            raise TraceError(path, "a JSON value is nested too deeply") from error
        except MemoryError as error:
            raise TraceError(path, "ran out of memory while indexing") from error
        except OSError as error:
            cause = f"could not be indexed into {self.folder}: {describe_os_error(error)}"
            raise TraceError(path, cause) from error

    def _build(self, path: Path, key: str, on_progress: OnProgress) -> StoredTrace:
        partial, whole = self.folder / f"{key}.partial", self.folder / f"{key}.index"
        try:
            with Scratch(self.folder) as scratch:
                columns = kineto.read(
                    path, scratch, lambda read: on_progress(_READING_SHARE * read)
                )
            on_progress((1 + _READING_SHARE) / 2)
            with partial.open("wb") as file:
                write_trace(columns, file)
            if cache_key(path) != key:
                raise FormatError(
                    "the file changed while it was read. Try again once it is written"
                )
            partial.replace(whole)
        finally:
            partial.unlink(missing_ok=True)
        on_progress(1.0)
        return StoredTrace(whole)
