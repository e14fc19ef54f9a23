"""The critical path with names, and its totals by name, kind or rank."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.grouping import group_by, operator_names
from tb_plugin.backend.model.args import Coded
from tb_plugin.backend.replay.critical_path import (
    PathKind,
    Stretches,
    critical_path,
    time_by_kind_ns,
)
from tb_plugin.backend.replay.predict import Prediction, Replay
from tb_plugin.backend.runs.run import RunTrace
from tb_plugin.sampler.arrays import NO_ROW, Array, argmax_by, sum_by

KIND_NAMES = [kind.name.lower() for kind in PathKind]
_NAME_OF_KIND = {
    PathKind.LAUNCH: "(launch latency)",
    PathKind.GAP: "(gap between kernels)",
    PathKind.SYNC: "(return from a wait)",
    PathKind.UNEXPLAINED: "(waiting for something that is not traced)",
    PathKind.LATE_START: "(another rank starts later)",
}
_NO_SLICE = "(outside operators)"


class NamedPath(NamedTuple):
    """The path of one capture."""

    traces: list[RunTrace]
    stretches: Stretches
    names: Coded
    steps: int

    @property
    def kinds(self) -> Array:
        return np.array(KIND_NAMES, object)[self.stretches.kind]


class PathTotal(NamedTuple):
    """`trace`, `row` and the rest describe the longest stretch among those that are summed."""

    time_ns: float  # in the mean step
    kind: str
    name: str
    trace: RunTrace
    row: int | None


def named_paths(prediction: Prediction) -> Iterator[NamedPath]:
    for replay in prediction.replays:
        path, traces = critical_path(replay), [part.trace for part in replay.capture.traces]
        codes = {name: at for at, name in enumerate([_NO_SLICE, *_NAME_OF_KIND.values()])}
        code = np.zeros(len(path.row), np.int64)
        by_trace = np.argsort(path.trace, kind="stable")
        for mine in np.split(by_trace, np.flatnonzero(np.diff(path.trace[by_trace])) + 1):
            if len(mine):
                own, names = operator_names(traces[path.trace[mine[0]]].open(), path.row[mine])
                new = [0, *(codes.setdefault(name, len(codes)) for name in names[1:])]
                code[mine] = np.array(new)[own]
        for kind, name in _NAME_OF_KIND.items():
            code[path.kind == kind] = codes[name]
        yield NamedPath(traces, path, Coded(code, list(codes)), _count_steps(replay))


def kind_totals_ns(prediction: Prediction) -> dict[str, float]:
    """The times of `path_totals` by kind, in their order, without naming or cutting the path."""
    sums_ns, steps = Counter[str](), 0
    for replay in prediction.replays:
        by_kind_ns = zip(KIND_NAMES, time_by_kind_ns(replay).tolist(), strict=True)
        sums_ns.update({kind: time_ns for kind, time_ns in by_kind_ns if time_ns})
        steps += _count_steps(replay)
    return {kind: time_ns / steps for kind, time_ns in sums_ns.most_common()}


def _count_steps(replay: Replay) -> int:
    return len(replay.capture.longest(replay.likeliest[0])[0].step_number)


def path_totals(prediction: Prediction, by: str) -> list[PathTotal]:
    """By "name", "kind" or "rank", the largest first. Together they make one step."""
    totals: dict[Hashable, tuple[int, int, PathTotal]] = {}
    steps = 0
    for path in named_paths(prediction):
        stretches, steps = path.stretches, steps + path.steps
        kind = Coded(stretches.kind.astype(np.int64), KIND_NAMES)
        rank = Coded(stretches.trace, [trace.label for trace in path.traces])
        group, keys = group_by(*{"name": (kind, path.names), "kind": (kind,), "rank": (rank,)}[by])
        sums_ns = sum_by(group, stretches.duration_ns, len(keys)).tolist()
        longest = argmax_by(group, stretches.duration_ns, len(keys)).tolist()
        for key, sum_ns, at in zip(keys, sums_ns, longest, strict=True):
            row, name = int(stretches.row[at]), path.names.values[path.names.code[at]]
            trace, kind_name = path.traces[stretches.trace[at]], KIND_NAMES[stretches.kind[at]]
            own = PathTotal(0, kind_name, name, trace, None if row == NO_ROW else row)
            before_ns, longest_ns, example = totals.get(key, (0, -1, own))
            if stretches.duration_ns[at] > longest_ns:
                longest_ns, example = int(stretches.duration_ns[at]), own
            totals[key] = before_ns + sum_ns, longest_ns, example
    found = [example._replace(time_ns=sum_ns / steps) for sum_ns, _, example in totals.values()]
    return sorted(found, key=lambda total: -total.time_ns)
