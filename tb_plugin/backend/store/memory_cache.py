"""Keeps results in memory, within a limit in bytes. The least recently used go first."""

import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from tb_plugin.backend.store.demand import CURRENT_DEMAND, Abandoned, Demand, stop_if_abandoned
from tb_plugin.backend.store.mapped import unless_cut

_T = TypeVar("_T")
_ENTRY_BYTES = 600  # a key and its bookkeeping
_SAMPLED_ITEMS, _MAX_DEPTH = 8, 6
_POLL_S = 0.05


def estimate_bytes(value: Any, depth: int = _MAX_DEPTH) -> int:
    """Roughly the memory that a value holds. A long collection is judged by its first items."""
    if isinstance(value, np.ndarray):
        return value.nbytes if value.flags.writeable else 0  # the rest are mapped from files
    items = getattr(value, "__dict__", value)
    items = items.values() if isinstance(items, dict) else items
    if not depth or isinstance(items, str | bytes) or not hasattr(items, "__len__"):
        return sys.getsizeof(value)
    is_record = hasattr(value, "__dict__") or hasattr(value, "_fields")
    sample = list(islice(items, None if is_record else _SAMPLED_ITEMS))
    sample_bytes = sum(estimate_bytes(item, depth - 1) for item in sample)
    return sys.getsizeof(value) + sample_bytes * len(items) // max(1, len(sample))


class _Entry(NamedTuple):
    value: Any
    version: Hashable
    size_bytes: int


class _Pending(NamedTuple):
    """A value that some thread is making."""

    result: "Future[Any]"
    maker: Demand | None

    def wait(self) -> None:
        """Keeps the maker going meanwhile, even if its own request is abandoned."""
        follower, followers = CURRENT_DEMAND.get() or Demand(), (self.maker or Demand()).followers
        followers.append(follower)
        try:
            while not wait([self.result], _POLL_S).done:
                stop_if_abandoned()
        finally:
            followers.remove(follower)


class MemoryCache:
    """Safe for threads: those that ask for one key at once share the work.

    No result counts for more than half of the limit, so that one which is too large is still
    kept, at the cost of most others. Callers share a result, so none may change it.
    """

    def __init__(self, max_bytes: int) -> None:
        self._lock = threading.Lock()
        self._entries: LRUCache[tuple[Any, Hashable], _Entry] = LRUCache(
            max_bytes, lambda entry: min(entry.size_bytes, max_bytes // 2)
        )
        self._pending: dict[Hashable, _Pending] = {}
        self._dead_owners: deque[object] = deque()

    def get(
        self,
        key: Hashable,
        make: Callable[[], _T],
        *,
        owner: object = None,
        version: Hashable = None,
        size_bytes: Callable[[_T], int] = estimate_bytes,
    ) -> _T:
        """The value kept under `key`, or else `make()`. Exceptions are not cached.

        With an `owner`, such as an open trace, the key is that object's own, and the value is
        dropped after it, so the value must not refer to it. A new `version` replaces the old one.
        """
        place = None if owner is None else weakref.ref(owner, self._dead_owners.append), key
        value: _T
        while True:
            stop_if_abandoned()
            with self._lock:
                self._drop_orphans()
                entry = self._entries.get(place)
                if entry and entry.version == version:
                    value = entry.value
                    return value
                if (work := self._pending.get((place, version))) is None:
                    work = self._pending[place, version] = _Pending(Future(), CURRENT_DEMAND.get())
                    break
            work.wait()
            if not isinstance(work.result.exception(), Abandoned):  # else this thread takes over
                value = work.result.result()
                return value
        try:
            try:
                value = unless_cut(make)
                entry = _Entry(value, version, _ENTRY_BYTES + size_bytes(value))
                with self._lock:
                    self._entries[place] = entry
            finally:
                del self._pending[place, version]
        except BaseException as error:
            work.result.set_exception(error)
            del work  # or the error and this frame form a cycle, which keeps the partial work
            raise
        work.result.set_result(value)
        return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def _drop_orphans(self) -> None:
        # Not in the weak reference's callback, which can run while the lock is held.
        if self._dead_owners:
            self._dead_owners.clear()
            for place in [place for place in self._entries if place[0] and place[0]() is None]:
                del self._entries[place]


RESULTS = MemoryCache(1 << 30)  # tables, matched collectives, search hits and the like
FILE_FACTS = MemoryCache(128 << 20)  # what a file's head says; apart, so no result evicts them
