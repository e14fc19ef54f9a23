"""NVTX ranges and marks, with their domains, registered strings and payloads."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import orjson

from tb_plugin.backend.args import INPUT_SHAPES, SEQUENCE_NUMBER
from tb_plugin.backend.model import Kind
from tb_plugin.backend.readers.assembly import OPEN_END, Assembly
from tb_plugin.backend.readers.nsys import activities
from tb_plugin.backend.readers.nsys.database import Export, decode
from tb_plugin.backend.readers.nsys.horovod_ranges import DOMAINS, HorovodRanges, guess_domain
from tb_plugin.backend.readers.nsys.payloads import Payloads
from tb_plugin.backend.readers.nsys.places import Places
from tb_plugin.backend.readers.nsys.session import TID_BITS
from tb_plugin.backend.readers.nsys.tables import NVTX

# Each second type is that of an imported NVTXT file.
_MARKS, _PUSH_POP, _START_END = (34, 65), (59, 70), (60, 71)
_CATEGORY_NAME, _THREAD_NAME, _DOMAIN_NAME = 33, 39, 75
_OTHER_NAMES = (64, 72, 73, 74, 76, 97, 98, 99)
_NUMBER_COLUMNS = (
    *("int64Value", "uint64Value", "int32Value", "uint32Value", "doubleValue", "floatValue"),
)
# What torch.autograd.profiler.emit_nvtx appends to an operator's name.
_TORCH_TAIL = re.compile(
    rb", (?=(?:seq|op_id|sizes) = )(?:seq = (0|[1-9][0-9]*))?(?:(?:, )?op_id = ([1-9][0-9]*))?"
    rb"(?:(?:, )?sizes = (\[[][0-9, -]*\]))?(?:, input_op_ids = (\[[0-9(), -]*\]))?$"
)
_TORCH_ARGS = tuple(
    form.encode()
    for form in (
        f'"{SEQUENCE_NUMBER.keys[0]}":%b',
        '"op_id":%b',
        f'"{INPUT_SHAPES.keys[-1]}":%b',
        '"input_op_ids":"%b"',
    )
)


class _Row(NamedTuple):
    start_ns: int
    end_ns: int
    type: int
    global_tid: int
    is_off_thread: int
    domain: int
    text: bytes
    category: int | None
    number: int | float | None
    json: bytes | None
    blob: bytes | None


class NvtxReader:
    def __init__(
        self, export: Export, assembly: Assembly, places: Places, tally: activities.Tally
    ) -> None:
        self._export, self._assembly, self._places, self._tally = export, assembly, places, tally
        self._payloads = Payloads(export)
        self._horovod = HorovodRanges()
        self._domains: dict[tuple[int, int], str] = {}
        self._categories: dict[tuple[int, int, int | None], str] = {}
        self._names: dict[bytes, int] = {}

    def horovod_ranges(self) -> HorovodRanges:
        """Kept back, to be laid out by tensor."""
        return self._horovod

    def read(self) -> None:
        if NVTX not in self._export.tables:
            return
        naming = (_CATEGORY_NAME, _THREAD_NAME, _DOMAIN_NAME, *_OTHER_NAMES)
        for rows in self._batches(f"IN {naming}"):
            for row in rows:
                self._note_name(row)
        for rows in self._batches(f"NOT IN {naming}"):
            known = [row for row in rows if row.type in (*_MARKS, *_PUSH_POP, *_START_END)]
            self._tally.oddities["unknown"] += len(rows) - len(known)
            if known:
                self._add(known)

    def _note_name(self, row: _Row) -> None:
        process, name = row.global_tid >> TID_BITS, decode(row.text)
        if row.type == _DOMAIN_NAME and name:
            self._domains[process, row.domain] = name
        elif row.type == _CATEGORY_NAME:
            self._categories[process, row.domain, row.category] = name
        elif row.type == _THREAD_NAME:
            self._places.thread_names[row.global_tid] = name

    def _add(self, rows: list[_Row]) -> None:
        start_ns, end_ns, types = np.array([row[:3] for row in rows], np.int64).T
        is_mark = np.isin(types, _MARKS)
        end_ns = np.where(is_mark, start_ns, end_ns)
        is_kept = self._tally.keep(start_ns, end_ns, is_mark)
        kept, placed, texts = [], [], []
        for position in np.flatnonzero(is_kept).tolist():
            row = rows[position]
            process, domain = row.global_tid >> TID_BITS, self._domain(row)
            if domain in DOMAINS and row.type not in _MARKS:
                self._horovod.add(process, domain, row.start_ns, row.end_ns, row.text, row.number)
                continue
            tail = _TORCH_TAIL.search(row.text)
            name = self._name(row.text[: tail.start()] if tail else row.text)
            kind, track = Kind.ANNOTATION, self._places.thread(row.global_tid)
            if row.type in _MARKS:
                kind = Kind.INSTANT
            elif row.is_off_thread:  # so it holds nothing that its first thread goes on to do
                kind, track = Kind.OTHER, self._places.domain(process, f"{domain} ranges")
            elif tail:
                kind = Kind.OPERATOR
            kept.append(position)
            placed.append((kind, track, name, self._assembly.string(domain)))
            texts.append(self._args(row, tail, name))
        kinds, tracks, names, categories = np.array(placed, np.int32).reshape(-1, 4).T
        self._assembly.add(
            start_ns[kept],
            end_ns=end_ns[kept],
            kind=kinds,
            track=tracks,
            name=names,
            category=categories,
            record=self._assembly.add_args(texts),
        )

    def _domain(self, row: _Row) -> str:
        """The row that names a domain is missing from a report that was cut to a time range."""
        if not row.domain:
            return "NVTX"
        if name := self._domains.get((row.global_tid >> TID_BITS, row.domain)):
            return name
        guess = guess_domain(row.text) if row.type in _START_END else None
        return guess or f"NVTX domain {row.domain}"

    def _name(self, text: bytes) -> int:
        if (name := self._names.get(text)) is None:
            name = self._names[text] = self._assembly.string(decode(text) or "unnamed")
        return name

    def _args(self, row: _Row, tail: re.Match[bytes] | None, name: int) -> bytes:
        found = zip(_TORCH_ARGS, tail.groups(), strict=True) if tail else ()
        parts = [form % value for form, value in found if value]
        if row.category or row.number is not None or row.json or row.blob:
            parts.append(orjson.dumps(self._payload(row, self._assembly.strings[name]))[1:-1])
        return b"{%b}" % b",".join(parts) if parts else b""

    def _payload(self, row: _Row, name: str) -> dict[str, Any]:
        args: dict[str, Any] = {}
        if row.category:
            key = row.global_tid >> TID_BITS, row.domain, row.category
            args["category"] = self._categories.get(key, row.category)
        if row.number is not None:
            args["payload"] = row.number
        if row.json:
            try:
                args["json"] = orjson.loads(row.json)
            except orjson.JSONDecodeError:
                args["json"] = decode(row.json)
        if row.blob:
            fields = self._payloads.decode(row.blob, name)
            self._tally.oddities["payload"] += fields is None
            args |= fields or {"binary": decode(row.blob) if row.blob.isalnum() else row.blob.hex()}
        return args

    def _batches(self, of_types: str) -> Iterator[list[_Row]]:
        export = self._export

        def column(name: str, as_type: str = "INTEGER") -> str:
            found = export.first_of(NVTX, name)
            return found if found == "NULL" else f"CAST(event.{found} AS {as_type})"

        strings = "StringIds" if "StringIds" in export.tables else "(SELECT 0 id, NULL value)"
        kind = f"coalesce({column('eventType')}, {_PUSH_POP[0]})"
        numbers = ", ".join(column(name, "NUMERIC") for name in _NUMBER_COLUMNS)
        cursor = export.connection.execute(
            f"""SELECT coalesce({column("start")}, {OPEN_END}),
                coalesce({column("end")}, {OPEN_END}), {kind}, coalesce({column("globalTid")}, 0),
                {kind} IN {_START_END} AND {column("endGlobalTid")} != {column("globalTid")},
                coalesce({column("domainId")}, 0),
                CAST(coalesce({column("text", "BLOB")}, message.value, '') AS BLOB),
                {column("category")}, coalesce({numbers}),
                CAST(coalesce({column("jsonText", "BLOB")}, json.value) AS BLOB),
                {column("binaryData", "BLOB")}
            FROM {NVTX} event
            LEFT JOIN {strings} message ON message.id = {column("textId")}
            LEFT JOIN {strings} json ON json.id = {column("jsonTextId")}
            WHERE {kind} {of_types}"""
        )
        while rows := cursor.fetchmany(activities.BATCH_ROWS):
            yield list(map(_Row._make, rows))
            self._tally.advance(len(rows))
