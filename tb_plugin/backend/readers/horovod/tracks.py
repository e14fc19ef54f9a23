"""Lays tensors out: a track for each, and above those each fused operation once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from tb_plugin.backend.model.args import DTYPE, FUSED_TENSORS, MESSAGE_BYTES, TENSOR_NAMES
from tb_plugin.backend.model.phases import ACTIVITIES, Phase, collective_of
from tb_plugin.backend.model.trace import NO_STRING, Kind, Process
from tb_plugin.backend.readers.assembly import Assembly, Track
from tb_plugin.backend.readers.horovod.groups import group_names, heading_of, without_handle
from tb_plugin.backend.readers.horovod.phases import Phases, find_fusions
from tb_plugin.sampler.arrays import NO_ROW, Array, Ints, group_offsets
from tb_plugin.sampler.sweeps import Intervals, Role, pack_lanes

_SUMMARY_ORDER, _TENSORS_ORDER = 2, 3  # below the host's and the GPUs' processes
_NAMES_LISTED = 3


@dataclass(frozen=True)
class HorovodProcess:
    """The process whose tensors these are."""

    order: int
    counts_transfers: bool  # as the trace's collectives, where no other events stand for those
    label: str | None = None
    member: int = 0
    rank: int | None = None

    def summary_track(self, order: int, name: str) -> Track:
        return self.track((_SUMMARY_ORDER, self.order), "Horovod", order, name)

    def track(self, process_order: tuple[int, ...], heading: str, order: int, name: str) -> Track:
        process = Process(heading, f"{self.label} · {heading}" if self.label else heading)
        return Track(process_order, process, (order,), name, name, self.member, self.rank)


def list_tensors(names: list[str]) -> str:
    more = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def add_tensors(
    assembly: Assembly, phases: Phases, owner: HorovodProcess, ranks: int | None
) -> None:
    phase = phases.classify(assembly.strings)
    holder = phases.holders(phase)
    fusions = _Fusions(assembly, phases, phase, holder)
    parent = np.full(len(phase), NO_ROW)
    parent[fusions.operations] = fusions.add(owner, ranks)[fusions.number]
    first_row = assembly.rows
    parent[holder != NO_ROW] = first_row + holder[holder != NO_ROW]
    assembly.add(
        phases.start_ns,
        end_ns=phases.end_ns,
        # What never ended is drawn, and counts in no total.
        kind=np.where(phases.is_open, Kind.OTHER, Kind.TENSOR_PHASE),
        track=_add_tensor_tracks(assembly, phases.tensor_names, owner)[phases.tensor],
        name=phases.name,
        category=assembly.string("Horovod"),
        collective=np.where(phase == Phase.TRANSFER, phases.name, NO_STRING),
        record=phases.record,
        parent=parent,
    )


def _add_tensor_tracks(assembly: Assembly, tensor_names: list[str], owner: HorovodProcess) -> Ints:
    names = list(map(without_handle, tensor_names))
    track_of_name = {}
    for position, (beginning, group) in enumerate(group_names(list(dict.fromkeys(names)))):
        heading = heading_of(beginning, group)
        for order, name in enumerate(group):
            track = owner.track((_TENSORS_ORDER, owner.order, position), heading, order, name)
            track.name = name.removeprefix(beginning) or name  # the `tid` keeps the whole
            track_of_name[name] = assembly.add_track(track)
    return np.array([track_of_name[name] for name in names], np.int32)


class _Fusions:
    """Each lasts from its first tensor's start to its last one's end, as do its activities."""

    def __init__(self, assembly: Assembly, phases: Phases, phase: Array, holder: Ints) -> None:
        self._assembly, self._phases, self._phase, self._holder = assembly, phases, phase, holder
        self.operations, self.number = find_fusions(phases, phase, holder)

    def add(self, owner: HorovodProcess, ranks: int | None) -> Ints:
        """Returns each fusion's row."""
        assembly, phases = self._assembly, self._phases
        if not len(self.operations):
            return np.empty(0, np.int64)
        offsets = group_offsets(self.number)
        first, start_ns, end_ns = self._hulls(self.operations, offsets[:-1])
        track = self._add_tracks(start_ns, end_ns, owner)
        args = [self._args(self.operations[a:b], ranks) for a, b in pairwise(offsets.tolist())]
        fusion, (activity, activity_start_ns, activity_end_ns) = self._activities()

        # The collective is the transfer. One in several stages, or in none, is the whole operation.
        is_transfer = self._phase[activity] == Phase.TRANSFER
        is_single = np.bincount(fusion[is_transfer], minlength=len(first)) == 1
        is_transfer &= is_single[fusion]
        counted = Kind.HOST_COLLECTIVE if owner.counts_transfers else Kind.OPERATOR
        category = assembly.string("Horovod, fused")
        rows = assembly.add(
            start_ns,
            end_ns=end_ns,
            kind=np.where(is_single, Kind.OPERATOR, counted),
            track=track,
            name=phases.name[first],
            category=category,
            record=assembly.args.add(args),
            parent=NO_ROW,
        )
        texts = zip(fusion.tolist(), is_transfer.tolist(), strict=True)
        assembly.add(
            activity_start_ns,
            end_ns=activity_end_ns,
            kind=np.where(is_transfer, counted, Kind.OPERATOR),
            track=track[fusion],
            name=phases.name[activity],
            category=category,
            record=assembly.args.add([args[at] if has_args else b"" for at, has_args in texts]),
            parent=rows[fusion],
        )
        return rows

    def _hulls(self, rows: Ints, firsts: Ints) -> tuple[Ints, Ints, Ints]:
        """For each stretch of `rows`: its first, its earliest start and its latest end."""
        start_ns = np.minimum.reduceat(self._phases.start_ns[rows], firsts)
        return rows[firsts], start_ns, np.maximum.reduceat(self._phases.end_ns[rows], firsts)

    def _activities(self) -> tuple[Ints, tuple[Ints, Ints, Ints]]:
        """The fusion and the hull of each activity. A name that comes twice makes two."""
        phases, holder = self._phases, self._holder
        fusion_of = np.full(len(holder) + 1, NO_ROW)
        fusion_of[self.operations] = self.number
        is_activity = np.isin(self._phase, ACTIVITIES) & ~phases.is_open
        rows = np.flatnonzero(is_activity & (fusion_of[holder] != NO_ROW))
        rows = rows[np.lexsort((phases.start_ns[rows], phases.name[rows], holder[rows]))]
        firsts = _changes(holder[rows], phases.name[rows])
        turn = np.arange(len(rows)) - np.repeat(firsts, np.diff(firsts, append=len(rows)))
        keys = turn, phases.name[rows], fusion_of[holder[rows]]
        order = np.lexsort(keys)
        firsts = _changes(*(key[order] for key in keys))
        return keys[-1][order][firsts], self._hulls(rows[order], firsts)

    def _add_tracks(self, start_ns: Ints, end_ns: Ints, owner: HorovodProcess) -> Ints:
        """One operation queues while another transfers, so a track each keeps their parts apart."""
        together = Intervals(np.zeros(len(start_ns), np.int32), start_ns, end_ns - start_ns)
        lane = pack_lanes(together, np.full(len(start_ns), Role.IGNORED), together.group)
        names = ["Operations", *(f"Operations {n + 1}" for n in range(1, int(lane.max()) + 1))]
        tracks = [self._assembly.add_track(owner.summary_track(*at)) for at in enumerate(names)]
        return np.array(tracks)[lane]

    def _args(self, rows: Ints, ranks: int | None) -> bytes:
        phases, strings = self._phases, self._assembly.strings
        collective = collective_of(strings[phases.name[rows[0]]])
        names = [without_handle(phases.tensor_names[at]) for at in phases.tensor[rows].tolist()]
        args: dict[str, Any] = {
            "Collective name": collective,
            "Group size": ranks,
            FUSED_TENSORS.keys[0]: len(rows),
            TENSOR_NAMES.keys[0]: list_tensors(names),
        }
        if (dtype := phases.dtype[rows].max()) != NO_STRING:
            args[DTYPE.keys[0]] = strings[dtype]
        # Each rank's output of a reduce-scatter is its share of the whole buffer.
        shares = ranks if collective == "reduce_scatter" and dtype != NO_STRING else 1
        if shares and phases.size_bytes[rows].min() >= 0:
            args[MESSAGE_BYTES.keys[0]] = shares * int(phases.size_bytes[rows].sum())
        return orjson.dumps({key: value for key, value in args.items() if value is not None})


def _changes(*columns: Ints) -> Ints:
    """The first position of each run of equal rows."""
    return np.flatnonzero(np.any([np.diff(column, prepend=-2) != 0 for column in columns], axis=0))
