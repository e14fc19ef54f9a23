"""Matches collectives across ranks. What cannot be matched for sure is left unmatched.

Each trace's collectives fall into blocks that every member of the group must have alike: one for
each `Seq`, or else one for each group or stream and step. A block matches, place by place, among
the ranks where it has the same types and sizes in the same order. So a rank that lacks a
collective loses that block, and never shifts another.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from tb_plugin.backend.analysis.collective_args import Description
from tb_plugin.backend.analysis.collectives import Collectives
from tb_plugin.backend.views.common import say_count, say_list
from tb_plugin.backend.views.run import Run, RunTrace

_SAME_SIZE_EVERYWHERE = ("all_reduce", "broadcast", "reduce", "send", "recv")


@dataclass(eq=False)
class Match:
    method: str  # "seq", or "order" where it is inferred
    calls: list["Call"]
    transfer_ns: int
    last: "Call"  # the shortest: it found the others waiting
    wait_ns: int  # summed over the others


@dataclass(eq=False, slots=True)
class Call:
    """One collective on one rank."""

    trace: RunTrace
    found: Collectives
    position: int
    match: Match | None = field(default=None, repr=False)

    @property
    def what(self) -> Description:
        return self.found.description[self.position]

    @property
    def duration_ns(self) -> int:
        return self.found.duration_ns[self.position]

    @property
    def step(self) -> int | None:
        return self.found.step[self.position]


class Matching(NamedTuple):
    calls: list[Call]  # by rank, then time
    matches: list[Match]
    notes: list[str]


def match_collectives(run: Run) -> Matching:
    calls: list[Call] = []
    blocks: dict[Hashable, dict[int, list[Call]]] = defaultdict(lambda: defaultdict(list))
    spans, spans_seen = Counter(map(worker_of, run.traces)), Counter[Hashable]()
    for member, trace in enumerate(run.by_rank()):
        spans_seen[worker := worker_of(trace)] += 1
        found = trace.summary().collectives
        for position in range(len(found.event)):
            calls.append(call := Call(trace, found, position))
            if block := _block(call, spans[worker]):
                blocks[trace.path.parent, spans_seen[worker], block][member].append(call)
    matches = [match for block in blocks.values() for match in _match_block(list(block.values()))]
    return Matching(calls, matches, _explain(run, calls, matches))


def worker_of(trace: RunTrace) -> Hashable:
    """The same for all spans of one rank in one folder."""
    return trace.path.parent, trace.facts.rank if trace.facts.rank is not None else trace.path


def _block(call: Call, spans: int) -> Hashable:
    what, rank = call.what, call.trace.facts.rank
    group = (what.group, what.members)
    # With neither steps nor Seq to tell them apart, files pair up only among equally many.
    when = (call.step, spans if call.step is None else None)
    if what.collective in ("send", "recv"):
        # Their Seq counts all of a rank's sends and receives, so it differs between two peers.
        pair = (rank, what.peer) if what.collective == "send" else (what.peer, rank)
        return None if None in pair else ("pair", what.group, pair, when)
    if what.collective == "sendrecv" or what.ranks == 1:  # with whom, the trace does not say
        return None
    stream = call.found.stream[call.position]
    if what.seq is not None and any(group):
        return "seq", group, what.seq
    return "order", stream is None, group if any(group) else stream, when


def _signature(call: Call) -> tuple[str, int]:
    kind = call.what.collective or call.found.name[call.position]
    size_bytes = call.what.bytes if kind in _SAME_SIZE_EVERYWHERE else None
    return "send" if kind == "recv" else kind, size_bytes or 0


def _match_block(members: list[list[Call]]) -> list[Match]:
    alike: dict[Hashable, list[list[Call]]] = defaultdict(list)
    for calls in members:
        if calls[0].found.stream[calls[0].position] is None:
            calls.sort(key=_signature)  # gloo's threads start queued work in any order
        alike[tuple(map(_signature, calls))].append(calls)
    matches = []
    for agreeing in alike.values():
        what = agreeing[0][0].what
        is_pair = what.collective in ("send", "recv")
        # More ranks than the group has means several groups, which the traces do not tell apart.
        if len(agreeing) < 2 or len(agreeing) > (2 if is_pair else what.ranks or len(agreeing)):
            continue
        by_seq = what.seq is not None and (what.group or what.members) and not is_pair
        for calls_together in zip(*agreeing, strict=True):
            matches.append(_join(list(calls_together), "seq" if by_seq else "order"))
    return matches


def _join(calls: list[Call], method: str) -> Match:
    last = min(calls, key=lambda call: call.duration_ns)
    wait_ns = sum(call.duration_ns - last.duration_ns for call in calls)
    match = Match(method, calls, last.duration_ns, last, wait_ns)
    for call in calls:
        call.match = match
    return match


def _explain(run: Run, calls: list[Call], matches: list[Match]) -> list[str]:
    if not calls:
        return []
    if len(run.traces) == 1:
        return ["With one rank's trace, waiting cannot be told from transfer. Add the others'."]
    notes = []
    present = {trace.facts.rank for trace in run.traces}
    world_size = max(trace.facts.world_size or 0 for trace in run.traces)
    if None not in present and len(present) < world_size:
        notes.append(
            f"Only {len(present):,} of the job's {world_size:,} ranks have a trace here. "
            "The last to arrive may be among the others."
        )
    if inferred := sum(match.method == "order" for match in matches):
        notes.append(
            f"The match of {say_count(inferred, 'collective')} is inferred from the order within "
            "a process group or stream, for want of a common Seq."
        )
    if partial := sum(map(_lacks_members, matches)):
        notes.append(
            f"{say_count(partial, 'collective')} matched on only some of the group's ranks."
        )
    if unmatched := [call for call in calls if call.match is None]:
        where = Counter(_whereabouts(call) for call in unmatched)
        listed = say_list(f"{count:,} {place}" for place, count in where.items())
        notes.append(
            f"{len(unmatched):,} of {say_count(len(calls), 'call')} are unmatched. No other "
            f"rank has the same sequence of collectives there, or their peer is unknown: {listed}."
        )
    return notes


def _lacks_members(match: Match) -> bool:
    what = match.last.what
    return what.collective not in ("send", "recv") and len(match.calls) < (what.ranks or 0)


def _whereabouts(call: Call) -> str:
    return f"on {call.trace.label}" + ("" if call.step is None else f" in step {call.step}")
