"""What a view is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tb_plugin.backend.discovery import printable
from tb_plugin.backend.model import Facts
from tb_plugin.backend.store.cache import Cache, OnProgress
from tb_plugin.backend.store.trace import StoredTrace


@dataclass(frozen=True)
class RunTrace:
    """A view over many ranks reads `facts`; one that needs events calls `open`."""

    file: str
    facts: Facts
    open: Callable[[], StoredTrace]

    @classmethod
    def load(cls, path: Path, cache: Cache, on_progress: OnProgress = lambda _: None) -> "RunTrace":
        """Index the file if need be. The index is not kept open: a run may have thousands."""
        return cls(printable(path), cache.open(path, on_progress).facts, lambda: cache.open(path))


Run = Sequence[RunTrace]
