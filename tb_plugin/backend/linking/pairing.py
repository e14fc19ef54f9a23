"""Finds the trace that each execution trace was recorded with, from the cheapest evidence up."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tb_plugin.backend.files.discovery import Stamp, natural_key
from tb_plugin.backend.files.location import AnyPath, glance, locate
from tb_plugin.backend.files.merged import split_rank
from tb_plugin.backend.linking.by_id import link_by_id
from tb_plugin.backend.linking.operators import Operators, read_sides
from tb_plugin.backend.linking.result import MismatchError
from tb_plugin.backend.model.errors import FormatError, TraceError, describe_os_error
from tb_plugin.backend.model.versions import ET_VERSION, LINK_VERSION, SIMILARITY_VERSION
from tb_plugin.backend.readers.execution_trace import EtIdentity, looks_like_execution_trace, peek
from tb_plugin.backend.runs.trace_files import find_files
from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.store.container import ContainerWriter
from tb_plugin.backend.store.execution_trace import open_et
from tb_plugin.backend.store.memory_cache import FILE_FACTS
from tb_plugin.sampler.arrays import NO_ROW, Ints

_T = TypeVar("_T")
_MAX_OTHER_PROCESSES = 16  # traces of other processes that are worth reading for one ET
_MIN_NAMES_SHARED = 0.9  # with such a trace
_RANK_IN_NAME = re.compile(r"(?<![a-z])rank[-_]?([0-9]{1,9})(?![0-9])", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?<![0-9])([0-9]{1,5})$")
_FILE_TYPE = re.compile(r"(\.(json|gz|zstd?|xz|bz2))+$", re.IGNORECASE)
_SUFFIXES = re.compile(r"([-_.](et|eg|pt|trace|kineto|json|gz|zstd?|xz|bz2))+$")


class Similarity(NamedTuple):
    """Shares of the ET's operators that the trace has too. The strongest evidence is first."""

    by_id: float = 0
    by_sequence_number: float = 0
    by_full_name: float = 0  # such as ProfilerStep#12
    by_shapes: float = 0
    by_name: float = 0
    first_id: int = 0  # the range of the record function ids that both have
    last_id: int = 0

    @property
    def shares(self) -> tuple[float, ...]:
        return self[:-2]


Compare = Callable[[AnyPath, Sequence[AnyPath]], list[Similarity]]


def compare(et_path: AnyPath, trace_paths: Sequence[AnyPath], cache: Cache) -> list[Similarity]:
    def write(trace_path: AnyPath, out: ContainerWriter) -> None:
        out.add_document("similarity", _similarity(et_path, trace_path, cache))

    what = f"similarity {ET_VERSION} {LINK_VERSION} {SIMILARITY_VERSION}"
    kept = (cache.derive(what, [et_path, path], partial(write, path)) for path in trace_paths)
    return [Similarity(*each.document("similarity")) for each in kept]


def _similarity(et_path: AnyPath, trace_path: AnyPath, cache: Cache) -> Similarity:
    et = open_et(et_path, cache)
    try:
        sides = read_sides(et, cache.open(trace_path))
    except MismatchError:
        return Similarity()

    def keys(threads: list[Operators], column: str) -> Ints:
        """The column's value together with the operator's name."""
        parts = [getattr(t, column).astype(np.int64) * len(sides.names) + t.name for t in threads]
        return np.concatenate(parts)

    def share(column: str) -> float:
        return float(np.isin(keys(sides.et, column), keys(sides.trace, column)).mean())

    joined = link_by_id(sides)
    ids = et.nodes.rf_id[joined.event != NO_ROW] if joined else np.zeros(0, np.int64)
    first_id, last_id = (int(ids.min()), int(ids.max())) if len(ids) else (0, 0)
    by_id = len(ids) / sum(map(len, sides.et))
    by_order = share("sequence"), share("full_name"), share("shapes"), share("name")
    return Similarity(by_id, *by_order, first_id, last_id)


class _Candidate(NamedTuple):
    path: AnyPath
    folder: str  # as text, since a large job compares these a million times
    stem: str
    pids: frozenset[str]
    rank: int | None
    world_size: int | None


class Pairing(NamedTuple):
    traces: list[AnyPath]  # in time order; several if the ET covers several profiler windows
    by: str  # the evidence, such as "process id and rank"


class Pairer:
    """Pairs a set of ETs with a set of traces. `compare` may do its work in a subprocess."""

    def __init__(
        self, ets: Sequence[AnyPath], traces: Iterable[AnyPath], cache: Cache, compare: Compare
    ) -> None:
        self._compare = compare
        self._traces = [_describe(path, cache) for path in traces]
        self._by_pid: dict[str, list[_Candidate]] = defaultdict(list)
        for trace in self._traces:
            for pid in trace.pids:
                self._by_pid[pid].append(trace)
        self._et_folders = {str(et.parent) for et in ets}
        self._trace_folders = {trace.folder for trace in self._traces}
        self._shortlists = {et: self._of_its_process(et) for et in ets}
        # Where `eg_1` has rank 1 for its number, `eg_0` is no second execution trace of that rank.
        ranked = {t for traces, by in self._shortlists.values() if "rank" in by for t in traces}
        for et, (listed, evidence) in self._shortlists.items():
            if len(evidence) == 1 and _LAST_NUMBER.search(_stem(et)):
                listed[:] = [trace for trace in listed if trace not in ranked]
        taken = {trace for traces, _ in self._shortlists.values() for trace in traces}
        self._free = [trace for trace in self._traces if trace not in taken]

    def traces_of(self, et: AnyPath) -> Pairing | None:
        """None where no trace fits, or where traces of several ranks fit equally well."""
        traces, evidence = self._shortlist(et)
        is_sure = "process id" in evidence
        scores = [Similarity()] * len(traces)
        if traces and (len(traces) > 1 or not is_sure):
            scores = self._compare(et, [trace.path for trace in traces])
            if max(scores).by_name < _MIN_NAMES_SHARED and not is_sure:
                return None
            evidence = [*evidence, "content"]
        scored = sorted(zip(traces, scores, strict=True), key=lambda s: s[1].shares, reverse=True)
        ranks = {trace.rank for trace, score in scored if score.shares == scored[0][1].shares}
        if len(ranks) != 1:
            return None
        stated = " and ".join(filter(None, [", ".join(evidence[:-1]), evidence[-1]]))
        return Pairing(_windows([each for each in scored if each[0].rank in ranks]), stated)

    def et_of(self, trace: AnyPath) -> tuple[AnyPath, Pairing] | None:
        """The ET that pairs with a trace: of several, the one named like it, or else the first."""
        own = next(each for each in self._traces if each.path == trace)
        ets = [et for et in self._shortlists if own in self._shortlist(et)[0]]
        for et in sorted(ets, key=lambda et: _stem(et) != own.stem):
            if (match := self.traces_of(et)) and trace in match.traces:
                return et, match
        return None

    def span_with_et(self, trace: AnyPath) -> AnyPath | None:
        """A trace that pairs with an ET, and is of the same process and rank as this one."""
        traces = {each.path: each for each in self._traces}
        for et in self._shortlists:
            match = str(identify(et).pid) in traces[trace].pids and self.traces_of(et)
            if match and traces[match.traces[0]].rank == traces[trace].rank:
                return match.traces[0]
        return None

    def _shortlist(self, et: AnyPath) -> tuple[list[_Candidate], list[str]]:
        return self._shortlists[et] if self._shortlists[et][0] else self._of_other_processes(et)

    def _of_its_process(self, et: AnyPath) -> tuple[list[_Candidate], list[str]]:
        """The nearby traces with the ET's process id, and the evidence that narrowed them down."""
        same_pid = self._by_pid.get(str(identify(et).pid), [])
        near = self._folders_near(et)
        traces, evidence = _narrow(et, [trace for trace in same_pid if trace.folder in near])
        return traces, ["process id", *evidence]

    def _of_other_processes(self, et: AnyPath) -> tuple[list[_Candidate], list[str]]:
        """The unclaimed traces that another run of the same script may have recorded."""
        folder, stem, near = str(et.parent), _stem(et), self._folders_near(et)
        nearby = (trace for trace in self._free if trace.folder in near)
        free = [trace for trace in nearby if trace.folder == folder or trace.stem == stem]
        traces, evidence = _narrow(et, free)
        if not evidence:  # content alone cannot tell the ranks of a job apart
            traces = [trace for trace in traces if (trace.world_size or 1) == 1 and not trace.rank]
        return traces if len(traces) <= _MAX_OTHER_PROCESSES else [], evidence

    def _folders_near(self, et: AnyPath) -> set[str]:
        """The ET's folder, and the folders next to it that have traces but no ETs."""
        others = self._trace_folders - self._et_folders
        near = (each for each in others if are_neighbours(et.parent, locate(each)))
        return {str(et.parent), *near}


def find_execution_traces(folders: Iterable[AnyPath]) -> list[AnyPath]:
    """The ETs in these folders, without copies that `tbtrace link` left beside them."""
    found = find_files(folders, looks_like_execution_trace)
    originals = set(found) - set(map(linked_copy_of, found))
    return sorted(originals, key=lambda path: natural_key(str(path)))


def linked_copy_of(et: AnyPath) -> AnyPath:
    """Where `tbtrace link` writes by default."""
    return et.with_name(f"{_FILE_TYPE.sub('', et.name)}_plus.json")


def are_neighbours(one: AnyPath, other: AnyPath) -> bool:
    return one.parent in (other, other.parent) or other.parent == one


def identify(et: AnyPath) -> EtIdentity:
    """What the head of an execution trace says. Raises TraceError if the file is none."""
    return _file_fact(et, lambda: peek(glance(et)))


def _windows(best_first: list[tuple[_Candidate, Similarity]]) -> list[AnyPath]:
    """The best trace, and those that have other parts of the ET by id. A copy has the same part."""
    chosen = best_first[:1]
    for trace, score in best_first[1:]:
        is_apart = (score.first_id > s.last_id or score.last_id < s.first_id for _, s in chosen)
        if score.by_id and all(is_apart):
            chosen.append((trace, score))
    return [trace.path for trace, _ in sorted(chosen, key=lambda each: each[1].first_id)]


def _narrow(et: AnyPath, traces: list[_Candidate]) -> tuple[list[_Candidate], list[str]]:
    """Keeps those with the ET's name, or else its rank, and says which of the two it used."""
    folder, stem, rank = str(et.parent), _stem(et), identify(et).rank
    traces = [trace for trace in traces if trace.folder == folder] or traces
    traces = [trace for trace in traces if rank is None or trace.rank in (rank, None)]
    if named := [trace for trace in traces if trace.stem == stem]:
        return named, ["file name"]
    if rank is None and (stated := _RANK_IN_NAME.search(stem)):
        rank = int(stated[1])
        traces = [trace for trace in traces if trace.rank in (rank, None)]
    elif rank is None and (number := _LAST_NUMBER.search(stem)):
        rank = int(number[1])  # it may mean something else, so it rules nothing out
    ranked = [trace for trace in traces if rank is not None and trace.rank == rank]
    return (ranked, ["rank"]) if ranked else (traces, [])


def _stem(path: AnyPath) -> str:
    return _SUFFIXES.sub("", path.name)


def _describe(path: AnyPath, cache: Cache) -> _Candidate:
    def read() -> _Candidate:
        trace = cache.open(path)
        pids, facts = frozenset(process.pid for process in trace.processes), trace.facts
        return _Candidate(path, str(path.parent), _stem(path), pids, facts.rank, facts.world_size)

    return _file_fact(path, read, owner=cache)


def _file_fact(path: AnyPath, read: Callable[[], _T], owner: object = None) -> _T:
    """Calls `read` once for each version of the file."""
    try:
        stamp = Stamp.of(split_rank(path)[0].stat())
        return FILE_FACTS.get(("pairing", path), read, owner=owner, version=stamp)
    except FormatError as error:
        raise TraceError(path, str(error)) from error
    except OSError as error:
        raise TraceError(path, describe_os_error(error)) from error
