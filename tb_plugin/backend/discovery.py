"""Finds traces by their content, and groups them into runs, workers and spans."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tb_plugin.backend.errors import FormatError, TraceError, describe_os_error
from tb_plugin.backend.readers import kineto
from tb_plugin.backend.readers.kineto import Identity

_HANDLER_NAME = re.compile(
    r"(?P<worker>.+?)(?:\.(?P<span>[0-9]+))?\.pt\.trace\.json(?:\.gz)?", re.S
)
_EXTENSIONS = re.compile(r"(?<=.)(?:\.trace)?(?:\.json)?(?:\.gz)?$")
_UNKNOWN = Identity(rank=None, world_size=None, synthetic=False)


class Stamp(NamedTuple):
    """Changes when the file does."""

    size_bytes: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class TraceFile:
    path: Path
    stamp: Stamp
    identity: Identity  # from the file's beginning; the rank may turn out to be at its end

    @property
    def worker(self) -> str:
        named = _HANDLER_NAME.fullmatch(self.path.name)
        return printable(named["worker"] if named else _EXTENSIONS.sub("", self.path.name))

    @property
    def order(self) -> tuple[list[str | int], int, str]:
        """By worker, and then by span."""
        named = _HANDLER_NAME.fullmatch(self.path.name)
        return natural_key(self.worker), int(named["span"] or 0) if named else 0, self.path.name


class Finder:
    """Remembers what it saw, so that looking again reads only new and changed files."""

    def __init__(self) -> None:
        self._seen: dict[Path, tuple[Stamp, Identity | None]] = {}

    def walk(self, root: Path) -> Iterator[tuple[Path, list[TraceFile]]]:
        """Each folder that holds traces. Symlinks are followed, except back into an ancestor."""
        pending: list[tuple[Path, frozenset[str]]] = [(root, frozenset())]
        while pending:
            folder, ancestors = pending.pop()
            if (real := os.path.realpath(folder)) in ancestors:
                continue
            entries = _list_folder(folder)
            traces = [
                trace
                for path, status in entries
                if stat.S_ISREG(status.st_mode) and (trace := self._recognise(path, status))
            ]
            if traces:
                yield folder, sorted(traces, key=lambda trace: trace.order)
            inner = [path for path, status in entries if stat.S_ISDIR(status.st_mode)]
            inner.sort(key=lambda path: natural_key(path.name), reverse=True)
            pending += [(path, ancestors | {real}) for path in inner]

    def _recognise(self, path: Path, status: os.stat_result) -> TraceFile | None:
        stamp, identity = self._seen.get(path, (None, None))
        if stamp != Stamp.of(status):
            try:
                identity = kineto.peek(path)
            except (FormatError, OSError):
                # Named like a trace, it is listed all the same, so that its failure shows.
                identity = _UNKNOWN if _HANDLER_NAME.fullmatch(path.name) else None
            self._seen[path] = (Stamp.of(status), identity)
        return None if identity is None else TraceFile(path, Stamp.of(status), identity)


def find_traces(path: Path) -> list[Path]:
    """A file itself, whatever it holds; or all the traces in and below a folder."""
    try:
        if not stat.S_ISDIR(path.stat().st_mode):
            return [path]
    except OSError as error:
        raise TraceError(path, describe_os_error(error)) from error
    if found := [trace.path for _, traces in Finder().walk(path) for trace in traces]:
        return found
    raise TraceError(path, "no traces in or below this folder")


def natural_key(name: str) -> list[str | int]:
    """Sorts rank2 before rank10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]


def printable(name: str | Path) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return os.fsencode(name).decode(errors="replace")


def _list_folder(folder: Path) -> list[tuple[Path, os.stat_result]]:
    entries = []
    try:
        paths = list(folder.iterdir())
    except OSError:
        return []
    for path in paths:
        try:
            entries.append((path, path.stat()))
        except OSError:  # a dangling link, or a file that has just gone
            continue
    return entries
