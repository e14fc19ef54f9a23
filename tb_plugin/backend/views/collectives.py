"""What each collective cost: one by one, and grouped by type, process group and size."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from tb_plugin.backend.analysis.collective_args import Description
from tb_plugin.backend.collective_types import bus_factor
from tb_plugin.backend.views.common import (
    BYTES,
    COLLECTIVE,
    EVENT,
    FILE,
    OPERATOR,
    RANK,
    RANKS,
    START,
    STEP,
    say_count,
    say_duration,
    to_us,
)
from tb_plugin.backend.views.matching import Call, Matching, match_collectives
from tb_plugin.backend.views.overlap import NO_COMMUNICATION
from tb_plugin.backend.views.run import Run
from tb_plugin.backend.views.table import Column, Table, table_of
from tb_plugin.backend.views.yardstick import Yardstick

_WHAT = (
    COLLECTIVE,
    Column("group", None, "The process group's name"),
    RANKS,
    Column("dtype", None, "The type of the elements"),
    BYTES,
)
_SPEED = (
    Column("algbw_gbps", "GB/s", "Size over transfer time; where unmatched, over the duration"),
    Column("busbw_gbps", "GB/s", "Algorithm bandwidth times nccl-tests' factor for the type"),
    Column("expected_us", "us", "What nccl-tests measured for this type and size"),
    Column("of_expected_pct", "%", "Its speed as a share of nccl-tests'"),
    Column("caveat", None, "Why the comparison with nccl-tests is loose, or missing"),
)
_EACH = (
    *(RANK, STEP, *_WHAT),
    Column("duration_us", "us", "How long it ran on this rank"),
    Column("transfer_us", "us", "The shortest duration among the ranks"),
    Column("wait_us", "us", "The rest of its duration: waiting for the last rank"),
    *_SPEED,
    Column("last_rank", None, "The rank that arrived last"),
    Column("matched_by", None, "seq, or order where the match across ranks is inferred"),
    Column("seq", None, "Its number within the process group"),
    Column("peer", None, "The other rank of a send or a receive"),
    OPERATOR,
    Column("name", None, "The kernel or the call"),
    *(FILE, START, EVENT),
)
_GROUPED = (
    *_WHAT,
    Column("calls", "count", "Counted on each rank"),
    Column("total_us", "us", "The sum of their durations"),
    Column("mean_us", "us", "Their mean duration"),
    Column("mean_transfer_us", "us", "The mean transfer time of those that are matched"),
    Column("mean_wait_us", "us", "The mean waiting time of those that are matched"),
    *_SPEED,
    Column("file", None, "The trace with the slowest of them"),
    Column("event_id", None, "The slowest one's id on the timeline"),
)


def collectives(run: Run) -> Table:
    matching, yardstick = match_collectives(run), Yardstick(run)
    rows = [_row(call, yardstick) for call in matching.calls]
    return table_of(_EACH, rows, _notes(matching, yardstick))


def collective_groups(run: Run) -> Table:
    matching, yardstick = match_collectives(run), Yardstick(run)
    groups: dict[Hashable, list[Call]] = defaultdict(list)
    for call in matching.calls:
        groups[_what(call.what)].append(call)
    rows = [_group_row(calls, yardstick) for calls in groups.values()]
    table = table_of(_GROUPED, rows, _notes(matching, yardstick))
    return table.sorted_by("total_us", descending=True)


def _row(call: Call, yardstick: Yardstick) -> tuple[Any, ...]:
    found, at, what, match = call.found, call.position, call.what, call.match
    return (
        *(call.trace.facts.rank, call.step, *_what(what), call.duration_ns / 1000),
        to_us(match.transfer_ns if match else None),
        to_us(call.duration_ns - match.transfer_ns if match else None),
        *_speed(what, match.transfer_ns if match else call.duration_ns, yardstick),
        match.last.trace.facts.rank if match and match.wait_ns else None,
        match.method if match else None,
        *(what.seq, what.peer, found.operator[at], found.name[at]),
        *(call.trace.file, found.start_ns[at] / 1000, found.event[at]),
    )


def _group_row(calls: list[Call], yardstick: Yardstick) -> tuple[Any, ...]:
    total_ns = sum(call.duration_ns for call in calls)
    matched = [(call.duration_ns, call.match.transfer_ns) for call in calls if call.match]
    transfer_ns = sum(transfer for _, transfer in matched) / len(matched) if matched else None
    wait_ns = sum(whole - part for whole, part in matched) / len(matched) if matched else None
    mean_ns, slowest = total_ns / len(calls), max(calls, key=lambda call: call.duration_ns)
    return (
        *(*_what(slowest.what), len(calls), total_ns / 1000, mean_ns / 1000),
        *(to_us(transfer_ns), to_us(wait_ns)),
        *_speed(slowest.what, mean_ns if transfer_ns is None else transfer_ns, yardstick),
        *(slowest.trace.file, slowest.found.event[slowest.position]),
    )


def _what(what: Description) -> tuple[Any, ...]:
    return what.collective, what.group, what.ranks, what.dtype, what.bytes


def _speed(what: Description, time_ns: float, yardstick: Yardstick) -> tuple[Any, ...]:
    algbw_gbps = what.bytes / time_ns if what.bytes and time_ns else None
    if what.collective in ("send", "recv"):
        factor: float | None = 1.0
    else:
        factor = bus_factor(what.collective, what.ranks) if what.collective and what.ranks else None
    expected_ns, caveat = yardstick.expect(what.collective, what.ranks, what.bytes)
    return (
        algbw_gbps,
        algbw_gbps * factor if algbw_gbps and factor else None,
        to_us(expected_ns),
        100 * expected_ns / time_ns if expected_ns and time_ns else None,
        caveat,
    )


def _notes(matching: Matching, yardstick: Yardstick) -> list[str]:
    if not matching.calls:
        return [NO_COMMUNICATION]
    total_ns = sum(call.duration_ns for call in matching.calls)
    verdict = f"{say_count(len(matching.calls), 'call')} took {say_duration(total_ns)} in all"
    if wait_ns := sum(match.wait_ns for match in matching.matches):
        verdict += f", and {100 * wait_ns / total_ns:.3g}% of that was waiting for a later rank"
    notes = [f"{verdict}.", *matching.notes, *yardstick.notes]
    if unsized := sum(call.what.bytes is None for call in matching.calls):
        notes.append(
            f"The size of {say_count(unsized, 'call')} is unknown. Before PyTorch 2.2, and for "
            "gloo and custom kernels, sizes need record_shapes=True; a CUDA graph records none."
        )
    return notes
