"""Replays a job with changes, and says how long its step would take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.model.notes import Note, warning
from tb_plugin.backend.model.wording import format_list
from tb_plugin.backend.replay.effects import Change, Effects, HostScale
from tb_plugin.backend.replay.graph import Certainty, Graph, is_transfer
from tb_plugin.backend.replay.job_graph import CaptureGraph, JobGraph
from tb_plugin.backend.replay.trace_graph import TraceGraph
from tb_plugin.sampler.arrays import Bools, Ints


class PartlyTraced(NamedTuple):
    """The transfer edges of collectives with an untraced rank, which may hold waiting for it.

    The two bounds are what the changes add to each: whether it is all transfer or all waiting,
    and whether or not the changes reach whatever made that rank late.
    """

    edges: Ints
    least_added_ns: Ints
    most_added_ns: Ints


@dataclass(frozen=True)
class Replay:
    """One capture after some changes."""

    capture: CaptureGraph
    added_ns: Ints  # to each edge's weight
    is_kept: Bools
    hosts: list[HostScale | None]  # for each trace
    partly_traced: PartlyTraced
    is_one_sided: bool = False  # whether a change is to one rank, and so not to untraced ones

    @cached_property
    def likeliest(self) -> tuple[Ints, Ints]:
        """Each node's shift, and the edge that decides it."""
        return self._shifts(Certainty.LIKELY, self._cost_ns(), self.capture.graph.floor_ns)

    def lowest(self) -> Ints:
        """Each node's shift in the best case, with only the sure edges.

        A collective with an untraced rank may have been all waiting for that rank. Then a slower
        network costs nothing, and nor does a delay on one traced rank.
        """
        graph, edges = self.capture.graph, self.partly_traced.edges
        added_ns, floor_ns = self.partly_traced.least_added_ns, graph.floor_ns
        if self.is_one_sided:
            ends, floor_ns = graph.target[edges], floor_ns.copy()
            floor_ns[ends] = np.minimum(self.likeliest[0][ends], 0)
            added_ns = -graph.weight_ns[edges]
        return self._shifts(Certainty.SURE, self._cost_ns(added_ns), floor_ns)[0]

    def highest(self) -> Ints:
        """Each node's shift in the worst case, with all possible edges.

        While an untraced rank is the late one, a faster network or one faster rank gains nothing.
        """
        graph, edges = self.capture.graph, self.partly_traced.edges
        cost_ns, floor_ns = self._cost_ns(self.partly_traced.most_added_ns), graph.floor_ns
        if self.is_one_sided:
            floor_ns = floor_ns.copy()
            floor_ns[graph.target[edges]] = 0
        return self._shifts(Certainty.POSSIBLE, cost_ns, floor_ns)[0]

    def _cost_ns(self, added_to_partly_traced_ns: Ints | None = None) -> Ints:
        slack_ns, edges = self.capture.graph.slack_ns, self.partly_traced.edges
        cost_ns = self.added_ns - slack_ns
        if added_to_partly_traced_ns is not None:
            cost_ns[edges] = added_to_partly_traced_ns - slack_ns[edges]
        return cost_ns

    def _shifts(self, certainty: Certainty, cost_ns: Ints, floor_ns: Ints) -> tuple[Ints, Ints]:
        graph = self.capture.graph
        return graph.shifts(cost_ns, self.is_kept & (graph.certainty <= int(certainty)), floor_ns)


def _partial_transfers(graph: Graph, part: TraceGraph) -> tuple[Ints, Ints]:
    """The transfer edges of a trace's `partial_comm`, and how much of each is likely transfer."""
    if not len(part.partial_comm):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    kind = graph.kind[part.edges]
    edges = part.edges.start + np.flatnonzero(is_transfer(kind))
    edges = edges[np.isin(graph.row[graph.target[edges]], part.partial_comm)]
    at = np.searchsorted(part.partial_comm, graph.row[graph.target[edges]])
    return edges, np.minimum(part.partial_transfer_ns[at], graph.weight_ns[edges])


class Prediction:
    """A job's step time after some changes. The times are for one step, in ns.

    `idle_changes` found nothing to change in any trace.
    """

    def __init__(self, job: JobGraph, changes: Sequence[Change] = ()) -> None:
        self.job, self.changes = job, changes
        self._applies = [change.prepare(self._each_trace) for change in changes]
        self._hits = [0] * len(changes)
        self.replays = [self._replay(capture) for capture in job.captures]
        hits = zip(changes, self._hits, strict=True)
        self.idle_changes = [change for change, count in hits if not count]

    @cached_property
    def measured_ns(self) -> float:
        captures = self.job.captures
        return self._step_ns([np.zeros(len(each.graph.time_ns), np.int8) for each in captures])

    @cached_property
    def predicted_ns(self) -> float:
        return self._step_ns([replay.likeliest[0] for replay in self.replays])

    @property
    def range_ns(self) -> tuple[float, float]:
        """Not cached: before Python 3.12 that would let one thread at a time replay."""
        bounds_ns = (
            self._step_ns([replay.lowest() for replay in self.replays]),
            self._step_ns([replay.highest() for replay in self.replays]),
            self.predicted_ns,
        )
        return min(bounds_ns), max(bounds_ns)

    @property
    def gain_ns(self) -> float:
        return self.measured_ns - self.predicted_ns

    @property
    def notes(self) -> list[Note]:
        return [*map(self._why_idle, self.idle_changes), *self.job.notes]

    def _why_idle(self, change: Change) -> Note:
        text, ranks = change.text, self.job.ranks
        if change.rank is None or change.rank in ranks:
            return warning(
                "no_match", f"{text} matches nothing in this job, so it is not replayed."
            )
        if not ranks:
            why = (
                f"{text} is not replayed, because this job's traces name no rank. Leave out the @."
            )
        else:
            why = (
                f"{text} is not replayed, because rank {change.rank} has no trace here. The "
                f"traced ranks are {format_list(sorted(ranks))}."
            )
        return warning("no_such_rank", why)

    def _step_ns(self, shifts_ns: list[Ints]) -> float:
        longest = [each.longest(ns) for each, ns in zip(self.job.captures, shifts_ns, strict=True)]
        steps = sum(len(trace.step_number) for trace, _, _ in longest)
        return sum(span_ns for _, _, span_ns in longest) / steps

    def _each_trace(self) -> Iterator[Effects]:
        for capture in self.job.captures:
            yield from (Effects(capture.graph, part) for part in capture.traces)

    def _replay(self, capture: CaptureGraph) -> Replay:
        edges, hosts = len(capture.graph.kind), []
        added_ns, is_kept = np.zeros(edges, np.int64), np.ones(edges, bool)
        bounds = []
        for part in capture.traces:
            effects = Effects(capture.graph, part)
            for at, (change, apply) in enumerate(zip(self.changes, self._applies, strict=True)):
                self._hits[at] += effects.make(apply, change.rank)
            hosts.append(effects.host_scale())
            is_outside = effects.is_outside_steps()
            effects.add_to(added_ns[part.edges], hosts[-1])
            added_ns[part.edges][is_outside] = 0
            is_kept[part.edges] = is_outside | ~effects.is_lifted
            partial, transfer_ns = _partial_transfers(capture.graph, part)
            is_inside = ~is_outside[partial - part.edges.start]
            partial, transfer_ns = partial[is_inside], transfer_ns[is_inside]
            weight_ns, factors = capture.graph.weight_ns[partial], effects.shared_factors
            as_waiting_ns = (np.outer([min(factors), max(factors)], weight_ns) - weight_ns).round()
            either_ns = np.vstack([as_waiting_ns.astype(np.int64), added_ns[partial]])
            bounds.append((partial, either_ns.min(axis=0), either_ns.max(axis=0)))
            added_ns[partial] = added_ns[partial] * (transfer_ns / np.maximum(weight_ns, 1))
        partly_traced = PartlyTraced(*map(np.concatenate, zip(*bounds, strict=True)))
        is_one_sided = any(change.rank is not None for change in self.changes)
        return Replay(capture, added_ns, is_kept, hosts, partly_traced, is_one_sided)
