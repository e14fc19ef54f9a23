"""What a view is given."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tb_plugin.backend.discovery import find_benchmarks, printable
from tb_plugin.backend.model import Facts
from tb_plugin.backend.readers.nccl_tests import read_nccl_tests
from tb_plugin.backend.store.cache import Cache, OnProgress
from tb_plugin.backend.store.summary import Summary
from tb_plugin.backend.store.trace import StoredTrace


@dataclass(frozen=True)
class RunTrace:
    """A view over many ranks reads `facts` and `summary`; only one that needs events opens."""

    file: str
    path: Path
    facts: Facts
    cache: Cache

    @classmethod
    def load(cls, path: Path, cache: Cache, on_progress: OnProgress = lambda _: None) -> "RunTrace":
        """Index the file if need be. The index is not kept open: a run may have thousands."""
        return cls(printable(path), path, cache.open(path, on_progress).facts, cache)

    @property
    def label(self) -> str:
        return self.file if self.facts.rank is None else f"rank {self.facts.rank}"

    def summary(self) -> Summary:
        return self.cache.summarise(self.path)

    def open(self) -> StoredTrace:
        return self.cache.open(self.path)


@dataclass(frozen=True)
class Run:
    traces: Sequence[RunTrace]
    find_benchmarks: Callable[[], list[Path]]  # the nccl-tests results that lie with the run

    @classmethod
    def at(cls, path: Path, traces: Sequence[RunTrace]) -> "Run":
        """The run of a file or a folder that the user named."""
        if not traces and path.is_dir():  # like traces, results are found at any depth
            return cls(traces, lambda: find_benchmarks(path, _folders_below(path)))
        if not traces:
            read_nccl_tests(path)  # a file named outright must be readable
            return cls(traces, lambda: [path])
        return cls(traces, lambda: find_benchmarks(path, [trace.path.parent for trace in traces]))

    def by_rank(self) -> list[RunTrace]:
        return sorted(self.traces, key=lambda trace: (trace.facts.rank is None, trace.facts.rank))


def _folders_below(path: Path) -> list[Path]:
    return sorted(Path(folder) for folder, _, _ in os.walk(path))
