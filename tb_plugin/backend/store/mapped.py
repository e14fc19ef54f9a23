"""The files that this process has mapped into memory, and what happens when one changes.

Reading a map whose file was cut short normally ends the process. After `survive_cuts`, it gives
zeros instead, and `unless_cut` throws away whatever may have been worked out from them. After
`exit_at_cuts`, the process ends with a message.
"""

import mmap
import os
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np

from tb_plugin.sampler.native import SWEEPS, load_extension

Version = tuple[int, int, int, int]  # of a file: any write gives it another
_T = TypeVar("_T")


class CutShortError(Exception):
    """Some mapped file was cut short while it may have been read. Starting again is safe."""


class Origin(NamedTuple):
    """A file as it was when it was opened."""

    path: Path
    version: Version
    cuts: int

    @classmethod
    def of(cls, path: Path, status: os.stat_result) -> "Origin":
        return cls(path, version_of(status), _count_cuts())

    @property
    def is_current(self) -> bool:
        """After any cut no map is trusted: one that has faulted keeps its zeros for good."""
        try:
            return self.cuts == _count_cuts() and version_of(self.path.stat()) == self.version
        except OSError:
            return False


_maps = weakref.WeakKeyDictionary[mmap.mmap, Origin]()
_cut = weakref.WeakSet[mmap.mmap]()
_lock = threading.Lock()
_guard: ModuleType | None = None
_seen_cuts = 0


def survive_cuts() -> None:
    """For a server, which must then do all its reading inside `unless_cut`. Needs the C code."""
    global _guard
    native = load_extension(SWEEPS)
    _guard = native if hasattr(native, "guard_map") else None  # Windows cannot cut a mapped file


def exit_at_cuts(message: str) -> None:
    """For a command: such a read writes this to standard error, and exits with status 1."""
    survive_cuts()
    if _guard:
        _guard.exit_at_map_fault(message.encode())


def map_file(file: BinaryIO, origin: Origin) -> mmap.mmap:
    """Raises ValueError if the file has been cut short since `origin` was taken."""
    _, _, size_bytes, _ = origin.version
    mapped = mmap.mmap(file.fileno(), size_bytes, access=mmap.ACCESS_READ)
    if _guard:
        address = np.frombuffer(mapped, np.uint8).__array_interface__["data"][0]
        weakref.finalize(mapped, _guard.unguard_map, _guard.guard_map(address, len(mapped)))
    with _lock:
        _maps[mapped] = origin
    return mapped


def was_a_mapped_file_touched() -> bool:
    """Whether a mapped file has changed since the last call. Drop what may hold on to it."""
    _note_cuts()
    with _lock:
        touched = [each for each, origin in _maps.items() if not origin.is_current]
        for each in touched:
            del _maps[each]
    return bool(touched)


def unless_cut(work: Callable[[], _T], *, checks_sizes: bool = False) -> _T:
    """`work()`, or CutShortError in place of its result or its error.

    A cut leaves zeros without a fault up to the end of its page. To see those too, `checks_sizes`
    costs a system call for each map.
    """
    before = _count_cuts()
    try:
        return work()
    finally:
        if checks_sizes:
            _note_cuts()
        if _count_cuts() != before:
            raise CutShortError("A file in the cache was cut short while it was read. Try again.")


def _count_cuts() -> int:
    return _seen_cuts + (int(_guard.count_map_faults()) if _guard else 0)


def _note_cuts() -> None:
    global _seen_cuts
    with _lock:
        for each in [each for each in _maps if each not in _cut and _is_cut(each)]:
            _cut.add(each)
            _seen_cuts += 1


def _is_cut(mapped: mmap.mmap) -> bool:
    try:
        return mapped.size() < len(mapped)
    except OSError:  # another machine has deleted it from NFS
        return True


def version_of(status: os.stat_result) -> Version:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
