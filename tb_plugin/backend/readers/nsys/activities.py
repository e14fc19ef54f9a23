"""Streams the tables of activities. SQLite joins each batch into text, so Python sees no row."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from tb_plugin.backend.model import GPU_WORK, Kind
from tb_plugin.backend.readers.assembly import OPEN_END, Assembly
from tb_plugin.backend.readers.chrome.batch import MAX_TIME_NS
from tb_plugin.backend.readers.chrome.times import MAX_DURATION_NS
from tb_plugin.backend.readers.nsys.database import Export
from tb_plugin.backend.readers.nsys.places import Places
from tb_plugin.backend.readers.nsys.tables import ACTIVITIES, GRAPHS, NVTX, Activity
from tb_plugin.sampler.arrays import Bools, Ints

BATCH_ROWS = 1 << 13

_COLUMN = re.compile(r"\{(\w+)\}")
_SENTENCES = {
    "impossible": "Left {count} event{s} out of the time range and all totals, for a start that is "
    "missing, or a duration that is negative or over 30 days.",
    "open": "Extended {count} range{s} with no end to the end of the trace.",
    "unknown": "Left out {count} NVTX event{s} of a type other than range, mark or name.",
    "payload": "Kept the binary payload of {count} NVTX event{s} as hexadecimal text, for want of "
    "a schema that fits.",
    "graphs": "Counted {count} CUDA graph launch(es) as one compute kernel each, so communication "
    "in them is missed. Record with `--cuda-graph-trace=node` to see their kernels.",
}


class Tally:
    """Counts what was read and what was odd, and reports the progress."""

    def __init__(self, export: Export, on_progress: Callable[[float], None]) -> None:
        self._export, self._on_progress = export, on_progress
        self._tables = [NVTX, *(activity.table for activity in ACTIVITIES)]
        self._total, self._done = sum(map(export.count, self._tables)), 0
        self.slices = self.instants = 0
        self.oddities = Counter(graphs=export.count(GRAPHS))

    def advance(self, rows: int) -> None:
        self._done += rows
        self._on_progress(self._done / max(1, self._total))

    def keep(self, start_ns: Ints, end_ns: Ints, is_instant: Bools | bool = False) -> Bools:
        """Which of these events have possible times. A missing start comes as OPEN_END."""
        instants = int(np.count_nonzero(is_instant))
        self.slices += len(start_ns) - instants
        self.instants += instants
        is_kept = (start_ns > -MAX_TIME_NS) & (start_ns < MAX_TIME_NS)
        is_open = is_kept & (end_ns == OPEN_END)
        is_kept &= is_open | ((end_ns >= start_ns) & (end_ns - MAX_DURATION_NS <= start_ns))
        self.oddities["open"] += int(is_open.sum())
        self.oddities["impossible"] += int((~is_kept).sum())
        return is_kept

    def warnings(self) -> list[str]:
        warnings = [
            sentence.format(count=f"{count:,}", s="s" * (count != 1)).replace(
                "(es)", "es" * (count != 1)
            )
            for oddity, sentence in _SENTENCES.items()
            if (count := self.oddities[oddity])
        ]
        export = self._export
        unread = [
            f"{table} ({count:,})"
            for table in export.tables
            if table not in (*self._tables, "DIAGNOSTIC_EVENT")
            and export.columns(table) & {"start", "timestamp"}
            and (count := export.count(table))
        ]
        if unread:
            warnings.append(f"The events in these tables are not shown: {', '.join(unread)}.")
        return warnings


def read_activities(export: Export, assembly: Assembly, places: Places, tally: Tally) -> None:
    for activity in ACTIVITIES:
        is_on_device = activity.kind in (*GPU_WORK, Kind.GPU_SYNC)
        for numbers, texts in _batches(export, activity):
            records = assembly.add_args(texts)
            is_kept = tally.keep(numbers[:, 0], numbers[:, 1])
            start_ns, end_ns, owner, device, context, stream, correlation, code = numbers[is_kept].T
            codes, position = np.unique(code, return_inverse=True)
            names = [assembly.string(name) for name in activity.names(export, codes.tolist())]
            if activity.kind in GPU_WORK:
                places.note_work(owner, context, device)
            elif is_on_device:
                device = places.devices_of(owner, context, device)
            track = places.streams(owner, device, stream) if is_on_device else places.threads(owner)
            assembly.add(
                start_ns,
                end_ns=end_ns,
                kind=activity.kind,
                track=track,
                name=np.array(names, np.int32)[position],
                category=assembly.string(activity.category),
                record=records[is_kept],
                correlation=places.correlations(owner, correlation),
            )
            tally.advance(len(texts))


def _batches(export: Export, activity: Activity) -> Iterator[tuple[Ints, list[bytes]]]:
    """Eight integers for each row, and its args."""
    table = activity.table
    if table not in export.tables:
        return
    integers = (
        f"coalesce({{start}}, {OPEN_END}), coalesce({{end}}, {OPEN_END}), "
        "coalesce({globalTid}, {globalPid}), {deviceId}, {contextId}, {streamId}, {correlationId}, "
        f"{activity.name_sql}"
    )
    pairs = [f"""coalesce(',"{key}":' || ({sql}), '')""" for key, sql in activity.args.items()]
    args = f"'{{' || substr({' || '.join(pairs)}, 2) || '}}'" if pairs else "''"
    query = _COLUMN.sub(
        lambda column: export.first_of(table, column[1]),
        f"""SELECT max(place), group_concat(integers), group_concat(args, char(30)) FROM (
            SELECT rowid AS place, printf('%d,%d,%d,%d,%d,%d,%d,%d', {integers}) AS integers,
                {args} AS args
            FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?)""",
    )
    place = -(2**63)
    while True:
        place, numbers, texts = export.connection.execute(query, (place, BATCH_ROWS)).fetchone()
        if place is None:
            return
        rows = np.fromstring(numbers, np.int64, sep=",").reshape(-1, 8)
        yield rows, (texts or b"").split(b"\x1e")
