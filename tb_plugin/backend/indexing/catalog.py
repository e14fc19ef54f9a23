"""The traces under a server's logdirs, kept current, and the state of each one's index."""

import functools
import hashlib
import logging
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cachetools import LRUCache

from tb_plugin.backend.files.discovery import Stamp, natural_key, printable
from tb_plugin.backend.files.location import AnyPath, naming_errors
from tb_plugin.backend.files.merged import rank_path, rank_suffix
from tb_plugin.backend.indexing.indexer import Indexer, failed
from tb_plugin.backend.model.errors import IndexStatus, TraceError
from tb_plugin.backend.model.trace import Facts
from tb_plugin.backend.runs.folders import Placement, join_folders, worker_folders
from tb_plugin.backend.runs.trace_files import Finder, TraceFile
from tb_plugin.backend.store.cache import Cache, cache_key, rank_key
from tb_plugin.backend.store.trace import StoredTrace

_MAX_OPEN_TRACES = 16
_FILES_FOR_AN_OPEN_TRACE = 16  # it maps three, and the rest are left to sockets and indexers
_SCAN_WAIT_S = 0.5  # a longer scan shows its runs as it finds them
_REST_PER_SCAN_TIME = 4  # a slow file system is scanned for at most a fifth of the time
_SETTLED_AFTER_S = 1.0  # a younger file may still be being written

_log = logging.getLogger(__name__)


class Logdir(NamedTuple):
    path: AnyPath
    name: str | None = None


class RunFolder(NamedTuple):
    """A run's folder, and the logdir that it was found under."""

    folder: AnyPath
    logdir: AnyPath
    is_one_file: bool = False  # the logdir is that file, and the folder's others are left out
    first_inside: str | None = None  # for a job over several folders, the first of their runs


@dataclass
class CatalogEntry:
    """One state of one file. When the file changes, a new entry takes over its id."""

    id: str
    run: str
    file: TraceFile
    key: str
    name: str  # its path within the run's folder
    worker: str
    error: str | None = None  # why not even the key could be read
    facts: Facts | None = None
    was_queued: bool = False  # by `index_in_background`
    ranks: dict[str, "CatalogEntry"] = field(default_factory=dict)  # of a merged file

    @functools.cached_property
    def order(self) -> tuple[list[str | int], int, list[str | int]]:
        """By worker, and then by span."""
        return natural_key(self.worker), self.file.span, natural_key(self.name)

    @property
    def is_merged(self) -> bool:
        """Whether it is known to be a merged file, whose ranks are entries of their own."""
        return bool(self.ranks)

    def list_ranks(self) -> None:
        """Fills `ranks`, once the facts are known."""
        if self.facts and self.facts.merged_ranks and not self.ranks:
            self.ranks = {
                str(each.rank): self.rank_entry(each.rank) for each in self.facts.merged_ranks
            }

    def rank_entry(self, rank: int) -> "CatalogEntry":
        path, suffix = rank_path(self.file.path, rank), rank_suffix(rank)
        file = TraceFile(path, self.file.stamp, self.file.identity._replace(rank=rank))
        names = self.name + suffix, self.worker + suffix
        return CatalogEntry(f"{self.id}-{rank}", self.run, file, rank_key(self.key, rank), *names)


class Catalog:
    """Knows which runs and traces a server has, and gets them indexed. Safe for threads.

    A background thread scans the logdirs, and subprocesses build the indexes. Only `wait_` methods
    wait for an index: others poll `status` or `open`. The most recently used indexes are kept open.
    """

    def __init__(self, logdirs: Sequence[Logdir], cache: Cache, max_processes: int) -> None:
        self._indexer = Indexer(cache, max_processes)
        self._finders = {logdir: Finder(watches=True) for logdir in logdirs}
        self.logdirs = logdirs
        self.cache = Cache(cache.folder, index_elsewhere=self._indexer.wait_for)
        self._lock = threading.RLock()
        self._entries: dict[str, CatalogEntry] = {}
        self.places: dict[str, RunFolder] = {}
        self._open: LRUCache[str, StoredTrace] = LRUCache(_max_open_traces())
        self._scan: threading.Thread | None = None
        self._next_scan_at_s = self._last_scan_s = 0.0
        self.has_scanned = False

    def refresh(self, wait_s: float = _SCAN_WAIT_S) -> None:
        """Look for new, changed and removed files. A longer scan goes on in the background."""
        with self._lock:
            is_idle = self._scan is None or not self._scan.is_alive()
            if is_idle and time.monotonic() >= self._next_scan_at_s:
                self._scan = threading.Thread(target=self._scan_until_done, daemon=True)
                self._scan.start()
            scan = self._scan if is_idle else None
        if scan:
            scan.join(wait_s)

    def runs(self) -> dict[str, list[CatalogEntry]]:
        """Each run's traces, in order. A run that holds only results, such as a plan, has none."""
        with self._lock:
            runs = {name: list[CatalogEntry]() for name in sorted(self.places, key=self._order)}
            entries = list(self._entries.values())
        for entry in sorted(entries, key=lambda each: each.order):
            runs.setdefault(entry.run, []).extend((*entry.ranks.values(), entry))
        return runs

    def _order(self, run: str) -> tuple[list[str | int], bool]:
        """By name, but a job comes before its own folders."""
        first_inside = self.places[run].first_inside
        return natural_key(first_inside or run), first_inside is None

    def entry(self, trace_id: str) -> CatalogEntry | None:
        """The trace as its file is right now, so that nothing stale is served between scans."""
        file_id, _, rank = trace_id.partition("-")
        if rank and (whole := self.entry(file_id)):
            self.status(whole)
            if not whole.facts and rank.isdecimal() and len(rank) < 10:  # it has yet to be read
                return whole.rank_entry(int(rank))
            return whole.ranks.get(rank)
        if trace_id not in self._entries:
            self.refresh()
        if (entry := self._entries.get(trace_id)) is None:
            return None
        with naming_errors(entry.file.path):
            stamp = Stamp.of(entry.file.path.stat())
        if stamp == entry.file.stamp and not entry.error:
            return entry
        entry = self._current(replace(entry, file=replace(entry.file, stamp=stamp)))
        with self._lock:
            self._entries[trace_id] = entry
        return entry

    def restat(self, entry: CatalogEntry) -> CatalogEntry:
        """Like `entry`, but a file that has vanished is a failed trace, and fails no others."""
        try:
            return self.entry(entry.id) or entry
        except TraceError as error:
            return replace(entry, key="", error=error.cause, facts=None, ranks={})

    def status(self, entry: CatalogEntry) -> IndexStatus:
        job = self._indexer.job(entry.key)
        if error := entry.error or (job and job.error):
            return failed(entry.file.path, error)
        if job and job.process:
            return IndexStatus("indexing", job.progress)
        if job and not entry.facts:  # as most of a large run is at first, so no file is looked for
            return IndexStatus("unindexed", 0.0)
        has_index = self.cache.has(entry.key)
        if entry.facts and not (has_index or self.cache.has_summary(entry.key)):
            entry.facts = None  # the cache was cleared
        if entry.facts is None and not job:
            entry.facts = self.cache.find_facts(entry.key)
        entry.list_ranks()
        is_ready = entry.facts and has_index and not job
        return IndexStatus("ready", 1.0) if is_ready else IndexStatus("unindexed", 0.0)

    def index_in_background(self, entries: Sequence[CatalogEntry]) -> dict[str, IndexStatus]:
        """Queues the unindexed entries, and returns the status of each entry by its id.

        One that was evicted is queued only once, and only if there is room: otherwise traces that
        do not fit together would evict each other for ever.
        """
        statuses = {entry.id: self.status(entry) for entry in entries}
        now_ns, has_room = time.time_ns(), functools.cache(self.cache.has_room)
        queued = [
            entry
            for entry in entries
            if statuses[entry.id].state == "unindexed"
            and abs(now_ns - entry.file.stamp.mtime_ns) > _SETTLED_AFTER_S * 1e9
            and (entry.facts is None or (not entry.was_queued and has_room()))
        ]
        for entry in queued:
            entry.was_queued = True
        self._indexer.enqueue((entry.file.path, entry.key) for entry in queued)
        return statuses | {entry.id: self.status(entry) for entry in queued}

    def open(self, entry: CatalogEntry) -> StoredTrace | None:
        """The index; or None, having moved the trace to the front of the queue."""
        if entry.error:
            return None
        self.cache.note_shown(entry.key)
        with self._lock:
            held = self._open.get(entry.key)
        # Outside the lock, since the first opening reads the whole index to check it.
        trace = held if held and held.is_current else self.cache.find(entry.key)
        with self._lock:
            self._open.pop(entry.key, None)
            if trace:
                entry.facts = trace.facts
                entry.list_ranks()
                self._open[entry.key] = trace
                self._indexer.forget_failure(entry.key)  # someone else has built it since
        if not trace:
            self._indexer.ask_for(entry.file.path, entry.key)
        return trace

    def wait_for_index(self, path: AnyPath, key: str, *, until_drawable: bool = False) -> None:
        """Raises TraceError if the indexing fails."""
        self._indexer.wait_for(path, key, until_drawable=until_drawable)

    def wait_briefly(self, entry: CatalogEntry, timeout_s: float) -> None:
        """Returns as soon as the timeline can be drawn, or any work on the index has ended."""
        if job := self._indexer.job(entry.key):
            job.drawable.wait(timeout_s)

    def start_an_indexer(self) -> None:
        self._indexer.start_a_process()

    def retry(self, entry: CatalogEntry) -> None:
        self._indexer.forget_failure(entry.key)

    def rebuild(self, entry: CatalogEntry) -> None:
        """Discards an index whose damage showed only after it was opened, and builds it again."""
        with self._lock:
            self._open.pop(entry.key, None)
            entry.facts = None
            self.cache.discard(entry.key)
        self._indexer.ask_for(entry.file.path, entry.key)

    def _scan_until_done(self) -> None:
        """In a crowded logdir new files take several scans, and each shows what it has found."""
        has_backlog = True
        while has_backlog:
            started_s = time.monotonic()
            has_backlog = self._scan_logdirs() and any(
                f.has_backlog for f in self._finders.values()
            )
        self.has_scanned = True
        now_s = time.monotonic()
        # One long scan, such as the first, says little about the next.
        usual_s, self._last_scan_s = min(now_s - started_s, self._last_scan_s), now_s - started_s
        self._next_scan_at_s = now_s + _REST_PER_SCAN_TIME * usual_s

    def _scan_logdirs(self) -> bool:
        """Whether it succeeded."""
        found, places = set[str](), dict[str, RunFolder]()
        try:
            for logdir in self.logdirs:
                for run, place, files in self._runs_in(logdir):
                    listed = (self._current(_listed(run, place.folder, file)) for file in files)
                    entries = {entry.id: entry for entry in listed}
                    with self._lock:  # all at once, or a view would take a part for the whole run
                        self._entries.update(entries)
                        places[run] = self.places[run] = place
                    found.update(entries)
        except Exception:  # keep what is known; the next scan tries again
            _log.exception("could not scan the logdir")
            return False
        with self._lock:
            self.places = places
            self._entries = {key: e for key, e in self._entries.items() if key in found}
            ranks = [rank for entry in self._entries.values() for rank in entry.ranks.values()]
            self._indexer.keep_only({entry.key for entry in (*self._entries.values(), *ranks)})
        return True

    def _runs_in(self, logdir: Logdir) -> Iterator[tuple[str, RunFolder, list[TraceFile]]]:
        """Each folder as it is found; and then each job that spans folders, as one more run."""
        files_in: dict[AnyPath, list[TraceFile]] = {}
        for folder, files in self._finders[logdir].walk(logdir.path):
            if len(folder.parts) < len(logdir.path.parts):
                place = RunFolder(folder, logdir.path, is_one_file=True)
                yield printable(logdir.name or logdir.path.name), place, files
                return
            yield _run_name(logdir, folder), RunFolder(folder, logdir.path), files
            if files:
                files_in[folder] = files
        placements = {
            folder: [Placement(file.identity.rank, file.identity.world_size) for file in files]
            for folder, files in files_in.items()
        }
        jobs = [job for job in join_folders(placements) if len(job.folders) > 1]
        sharing = Counter(job.root for job in jobs)
        for job in jobs:
            if sharing[job.root] == 1:
                first = min((_run_name(logdir, each) for each in job.folders), key=natural_key)
                place = RunFolder(job.root, logdir.path, first_inside=first)
                files = [file for folder in job.folders for file in files_in[folder]]
                yield _run_name(logdir, job.root), place, files

    def _current(self, seen: CatalogEntry) -> CatalogEntry:
        """The known entry with that id; or, if its file has changed, a new one."""
        entry = self._entries.get(seen.id)
        if entry and entry.file == seen.file and not entry.error:
            return entry
        entry = CatalogEntry(seen.id, seen.run, seen.file, "", seen.name, seen.worker)
        try:
            entry.key = cache_key(seen.file.path)
        except TraceError as error:
            entry.error = error.cause
        return entry


def _listed(run: str, folder: AnyPath, file: TraceFile) -> CatalogEntry:
    """An entry with no key yet. Its id comes from names alone, so that a URL outlives a restart."""
    parts = file.path.parts[len(folder.parts) :]
    # A file below the run's folder has another id in that folder's own run.
    name = os.fsencode(f"{run}/{'//'.join(parts)}")
    worker = "/".join((*map(printable, worker_folders(file.path.parent, folder)), file.worker))
    trace_id = hashlib.blake2b(name, digest_size=8).hexdigest()
    return CatalogEntry(trace_id, run, file, "", printable("/".join(parts)), worker)


def _max_open_traces() -> int:
    max_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    if max_files < 0:  # no limit is known
        return _MAX_OPEN_TRACES
    return max(1, min(_MAX_OPEN_TRACES, max_files // _FILES_FOR_AN_OPEN_TRACE))


def _run_name(logdir: Logdir, folder: AnyPath) -> str:
    parts = folder.parts[len(logdir.path.parts) :]
    if logdir.name:
        return printable("/".join((logdir.name, *parts)))
    if parts:
        return printable("/".join(parts))
    # The logdir itself goes by its own name, unless a folder inside it has that.
    return "." if (folder / folder.name).is_dir() else printable(folder.name)
